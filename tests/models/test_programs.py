"""Each program learns on its generated data, resumes to the same losses, and writes logs."""

import dataclasses
import math
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import lantern
from lantern import zoo
from models import char_gpt, char_rnn, characters, cifar10, deepspeech2, finetune, mnist, runs, sentiment, treelstm
from models.files import DataError

pytestmark = pytest.mark.optimised
LESS_OPTIMISED = pytest.mark.optimised("-O1")  # for programs that take longer to optimise than they then save

# The size of the generated data, the options, and a score with the range that shows learning.
TINY = {
    treelstm: ((200, 100), "--epochs 2", "root accuracy", (0.35, 1)),
    char_rnn: (400, "--epochs 2 --hidden-size 32 --length 16 --batch-size 8 --lr 0.03", "accuracy", (0.7, 1)),
    char_gpt: (400, "--epochs 3 --width 32 --layers 1 --length 16 --batch-size 8 --lr 0.02", "accuracy", (0.7, 1)),
    sentiment: (200, "--epochs 3 --batch-size 8 --lr 0.01 --pretrained bert", "accuracy", (0.9, 1)),
    mnist: (400, "--epochs 3 --batch-size 16", "accuracy", (0.8, 1)),
    cifar10: (300, "--epochs 3 --batch-size 10", "accuracy", (0.3, 1)),
    finetune: (100, "--epochs 2 --batch-size 8 --size 16 --pretrained body.safetensors", "accuracy", (0.3, 1)),
    deepspeech2: (
        200,
        "--epochs 2 --batch-size 6 --hidden-size 32 --layers 1 --cell rnn --sample-rate 2000 --lr 0.01",
        "character error rate",
        (0, 0.4),
    ),
}


def train(program, *more, killed_after=math.inf):
    """The loss of each step, and the scores. A run that is killed last saved two steps earlier."""
    options, losses = program.parse([*TINY[program][1].split(), *more]), []

    def step(*arguments):
        if len(losses) == killed_after:
            raise KeyboardInterrupt
        losses.append(program.step(*arguments))
        options.save_every = 0 if len(losses) == killed_after - 2 else math.inf
        return losses[-1]

    return losses, runs.run(lambda options: dataclasses.replace(program.prepare(options), step=step), options)


def logged(folder):
    """The scalars by tag and step. Each record is a length, a checksum, an event and a checksum."""
    found = {}
    for path in sorted(Path(folder).glob("events.out.tfevents.*")):
        contents, start = path.read_bytes(), 0
        while start < len(contents):
            (size,) = struct.unpack_from("<Q", contents, start)
            event, start = Event.FromString(contents[start + 12 : start + 12 + size]), start + size + 16
            found |= {(value.tag, event.step): value.simple_value for value in event.summary.value}
    return found


def save_a_small_bert(folder):
    import tokenizers
    import torch
    import transformers

    words = sorted({word for text, _ in sentiment.generate_sentences(200) for word in text.split()})
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(words), **sizes)).save_pretrained(folder)
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: n for n, word in enumerate(words)}))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))


@pytest.fixture(autouse=True)
def little_data(monkeypatch):
    for program, (size, *_) in TINY.items():
        monkeypatch.setattr(characters if program in (char_rnn, char_gpt) else program, "GENERATED", size)


@pytest.mark.parametrize(
    "program",
    [pytest.param(each, marks=[LESS_OPTIMISED] * (each in (finetune, deepspeech2, sentiment))) for each in TINY],
    ids=lambda program: program.__name__,
)
def test_learns_resumes_and_logs(program):
    if program is finetune:
        lantern.manual_seed(1)
        lantern.save("body.safetensors", zoo.resnet18(2))
    if program is sentiment:
        save_a_small_bert(Path("bert"))
    _, _, name, (least, most) = TINY[program]
    compiles = program.step.cache_info().compiles
    losses, scores = train(program, "--out=whole")
    assert least <= scores[name] <= most
    logs = logged("whole")
    assert logs[f"held_out/{name.replace(' ', '_')}", len(losses)] == pytest.approx(scores[name])
    assert ("training/loss", len(losses)) in logs

    killed_after = len(losses) // 2 + 4
    with pytest.raises(SystemExit, match="130"):
        train(program, killed_after=killed_after)
    assert train(program, "--resume") == (losses[killed_after - 2 :], scores)
    assert logged(program.parse([]).out) == logs
    varies_in_length = program is treelstm
    assert program.step.cache_info().compiles - compiles <= 1 + varies_in_length

    options = program.parse(TINY[program][1].split())
    lantern.manual_seed(options.seed)
    training = program.prepare(options)
    assert math.isfinite(training.step(*training.example_arguments()))
    assert (training.loader.epoch, training.loader.batches_done) == (0, 0)

    if program is finetune:
        before, after = lantern.load("body.safetensors"), lantern.load("whole/checkpoint.safetensors")
        changed = {key for key in before if not np.array_equal(before[key], after[f"model.{key}"])}
        assert changed == {"fc.weight", "fc.bias"}


def refusal(program, *arguments):
    with pytest.raises(SystemExit) as stop:
        train(program, *arguments)
    assert "\n" not in stop.value.code
    return stop.value.code


def test_a_checkpoint_that_cannot_be_resumed_is_named_and_kept():
    path = Path("runs/char_rnn/checkpoint.safetensors")
    assert refusal(char_rnn, "--resume") == f"{path}: there is no checkpoint to resume from"
    train(char_rnn)
    saved = path.read_bytes()
    Path("other.txt").write_text(characters.generate_text(400).replace("one", "eno"))
    assert refusal(char_rnn, "--resume", "--cell=rnn") == f"{path}: saved with --cell lstm, not rnn"
    assert refusal(char_rnn, "--resume", "--data=other.txt") == f"{path}: saved with other --data"
    assert "saved by models.char_rnn, not by models.mnist" in refusal(mnist, "--resume", f"--out={path.parent}")
    assert path.read_bytes() == saved
    for damaged in saved[:-100], saved[:-1] + bytes([saved[-1] ^ 1]), b"":
        path.write_bytes(damaged)
        assert refusal(char_rnn, "--resume").startswith(f"cannot load {path}: ")
    lantern.save(path, np.zeros(3))
    assert refusal(char_rnn, "--resume") == f"{path}: not a checkpoint of these programs"


def test_a_new_run_sets_the_earlier_one_aside_where_it_can_be_resumed():
    first, scores = train(char_rnn)
    assert train(char_rnn, "--seed=1")[0] != first
    assert train(char_rnn, "--resume", "--out=runs/char_rnn/earlier-1") == ([], scores)


def test_a_finished_run_goes_on_for_more_epochs():
    whole, scores = train(treelstm)
    train(treelstm, "--epochs=1")
    assert train(treelstm, "--resume") == (whole[len(whole) // 2 :], scores)


def test_a_finished_run_continues_a_prompt():
    train(char_rnn)
    _, scores = train(char_rnn, "--resume", "--prompt=Two pl", "--temperature=0", "--sample=3")
    assert scores["sample"] == "Two plus "
    assert refusal(char_rnn, "--prompt=é") == "the generated text: has no 'é', so --prompt cannot hold it"


def test_two_runs_cannot_share_a_folder():
    with runs._reserved(Path("taken")):
        assert refusal(char_rnn, "--out=taken") == "taken: another run is using it; choose another --out"


def test_a_run_that_diverges_stops():
    assert refusal(char_rnn, "--lr=1e30").endswith("start again with a lower --lr")


def test_a_short_text_is_named():
    Path("short.txt").write_text("To be.")
    assert refusal(char_rnn, "--data=short.txt") == "short.txt: --length 16 needs 170 characters or more"


def test_the_treebanks_sentences_are_read_without_the_neutral_ones():
    Path("dev.txt").write_text("(4 (2 -LRB-) (3 (2 so) (4 good)))\n(2 (2 a) (2 film))\n(1 (2 and\\/or) (0 bad))\n")
    assert sentiment.read_sentences(Path("dev.txt")) == [("( so good", 1), ("and/or bad", 0)]
    Path("dev.txt").write_text("(4 (2 so) (4 good))\n(4 (2 so) (4 good)\n")
    with pytest.raises(DataError, match="2: expected one tree"):
        sentiment.read_sentences(Path("dev.txt"))


def test_missing_weights_are_named():
    with pytest.raises(DataError, match="cannot load body.safetensors as a resnet18: .*No such file"):
        finetune.network("resnet18", "body.safetensors", 2)


def test_each_held_out_item_counts_once():
    batches = list(runs.held_out_batches(np.arange(7), 3))
    assert [len(batch) for batch, _ in batches] == [3, 3, 3]
    assert [item for batch, count in batches for item in batch[:count]] == list(range(7))


@pytest.mark.parametrize("program", [treelstm, char_rnn], ids=lambda program: program.__name__)
@LESS_OPTIMISED
def test_an_exported_trainer_has_the_losses_of_the_run(program):
    losses, _ = train(program)
    runs.run(program.prepare, program.parse([*TINY[program][1].split(), "--export=trainer"]))
    subprocess.run(["trainer/bin/train", "trainer/inputs.safetensors", "outputs.safetensors"], check=True)
    found = lantern.load("outputs.safetensors")["result"]
    np.testing.assert_allclose(found[:20], losses[:20], 1e-3)
    assert "-fsanitize" in os.environ["CXX"] or Path("trainer/bin/train").stat().st_size < 2e6
