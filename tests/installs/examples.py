"""The README's example and each extra's first one, as the docs have them."""

import doctest
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.installs.environments import Environment, Failure, run

EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.M | re.S)
SESSION = """\
from pyspark.sql import SparkSession

options = {{"spark.ui.enabled": "false", "spark.sql.shuffle.partitions": "2"}}
spark = SparkSession.builder.master("local[{cores}]").config(map=options).getOrCreate()
"""


@dataclass
class Reader:
    """Follows the docs of `source` in one environment."""

    source: Path
    environment: Environment

    def examples(self, page, heading=""):
        """The code of each example after the heading, and what it prints."""
        text = (self.source / page).read_text()
        return EXAMPLE.findall(text[text.index(heading) :])

    def first(self, page, heading=""):
        return self.examples(page, heading)[0]

    def follow(self, *examples, preamble="", **variables):
        printed = self.environment.run_code("\n".join([preamble, *(code for code, _ in examples)]), **variables)
        shown = "".join(shown or "..." for _, shown in examples)
        if not doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS):
            raise Failure(f"expected:\n{shown}printed:\n{printed}")


def readme(reader):
    reader.follow(reader.first("README.md"))
    reader.environment.run("-m", "lantern")


def algorithms(reader):
    reader.follow(reader.first("docs/algorithms.md"))


def cuda(reader):
    example = reader.first("docs/cuda.md")
    if shutil.which("nvidia-smi"):
        return reader.follow(example)
    try:
        reader.follow(example)
    except Failure as failure:
        if "Lantern cannot use a GPU" not in str(failure).splitlines()[-1]:
            raise
        return "there is no GPU, and the example says so"
    raise Failure("the example ran, though no GPU was found")


def data(reader):
    """The page's first example needs none of the extra's packages, and the docs have none for audio."""
    audio = """\
import soundfile

soundfile.write("silence.flac", np.zeros(8000), 8000)
samples, rate = data.read_audio("silence.flac", 16000)
print(samples.shape, rate)
"""
    reader.follow(reader.first("docs/data.md"), reader.first("docs/data.md", "## Images"), (audio, "(16000,) 16000\n"))


def docs(reader):
    """It builds the site, from a copy without the package's source."""
    copy = reader.environment.folder / "site"
    shutil.copytree(reader.source, copy, ignore=lambda folder, _: ["lantern", ".git"] * (Path(folder) == reader.source))
    reader.environment.run("-m", "mkdocs", "build", "--config-file", copy / "mkdocs.yml")


def hub(reader):
    """The zoo's example downloads nothing, so its network is then fetched from a made-up cache of the hub."""
    fetch = """\
from pathlib import Path

repository, commit = Path("hub/models--made--up"), "0" * 40
(repository / "snapshots" / commit).mkdir(parents=True)
(repository / "refs").mkdir()
(repository / "refs" / "main").write_text(commit)
lantern.save(repository / "snapshots" / commit / "model.safetensors", network.state_dict())
print((lantern.zoo.resnet18(10, pretrained="made/up").fc.weight == network.fc.weight).all())
"""
    zoo = reader.first("docs/training.md", "## The zoo")
    reader.follow(zoo, (fetch, "True\n"), preamble="import lantern", HF_HUB_CACHE="hub", HF_HUB_OFFLINE="1")


def keras(reader):
    """The example makes its file with Keras, which the extra leaves out. So the tests' environment makes it."""
    code, _ = reader.first("docs/keras.md")
    folder = reader.environment.folder
    (folder / "make.py").write_text(f"{code}np.savez('answers', images=images, expected=original.predict(images))\n")
    run(sys.executable, "make.py", cwd=folder, KERAS_BACKEND="torch", LANTERN_CACHE_DIR=str(folder / "other cache"))
    load = """\
import lantern
import numpy as np

answers = np.load("answers.npz")
print(np.allclose(lantern.keras.load("small.keras")(answers["images"]), answers["expected"], atol=1e-5))
"""
    reader.follow((load, "True\n"))
    return "the example's file was made in another environment, which has Keras"


def llvm(reader):
    """No compiler or linker is on the PATH."""
    reader.follow(reader.first("README.md"), PATH=str(reader.environment.python.parent), CXX="c++")


def models(reader):
    """The programs are in the checkout, and not in the wheel."""
    shutil.copytree(reader.source / "models", reader.environment.folder / "models")
    reader.follow(reader.first("docs/models.md"))


def onnx(reader):
    reader.follow(reader.first("docs/onnx.md"))


def spark(reader):
    loopback = {"SPARK_LOCAL_IP": "127.0.0.1"}
    reader.follow(reader.first("docs/spark.md"), preamble=SESSION.format(cores=2), **loopback)  # it has two workers
    reader.follow(*reader.examples("docs/queries.md")[:2], preamble=SESSION.format(cores=1), **loopback)


# Each raises `Failure`, or gives a remark if it could not run the example just as the docs have it.
EXTRAS = {each.__name__: each for each in (algorithms, cuda, data, docs, hub, keras, llvm, models, onnx, spark)}
# These bring PyTorch, and `make test` and `make bench` are their examples.
LEFT_OUT = {"bench", "test"}
