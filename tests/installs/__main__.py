"""Installs the last commit as a user would, and runs the docs' first examples outside the checkout.

For each Python it builds a wheel from the sdist and checks its contents. Then it installs the wheel, the sdist, a git
URL, and the wheel with each extra alone, each in a fresh environment. That compiles the C++ three times for each
Python, so pytest does not collect it.
"""

import argparse
import shutil
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path

from tests.installs import contents, examples
from tests.installs.environments import Environment, Failure, run, uv

ROOT = Path(__file__).parents[2]
CHECKS = ["contents", "wheel", "sdist", "git", *examples.EXTRAS]


class Release:
    """A clone, and what is built from it. Whatever `folder` already holds is used again."""

    def __init__(self, folder):
        self.folder, self.source = folder, folder / "source"
        if not self.source.exists():
            run("git", "clone", ROOT, self.source)

    def unchecked_extras(self):
        declared = tomllib.loads((self.source / "pyproject.toml").read_text())["project"]["optional-dependencies"]
        return declared.keys() - examples.EXTRAS.keys() - examples.LEFT_OUT

    def sdist(self):
        if not any(self.folder.glob("*.tar.gz")):
            uv("build", "--sdist", "--python", sys.executable, "--out-dir", self.folder, self.source)
        return next(self.folder.glob("*.tar.gz"))

    def wheel(self, python):
        wheels = self.folder / run(python, "-c", "import sys; print(sys.implementation.cache_tag, end='')")
        if not any(wheels.glob("*.whl")):
            with self.fresh_environment(python) as environment:
                environment.pip("wheel", "--no-deps", "--wheel-dir", wheels, self.sdist())
        return next(wheels.glob("*.whl"))

    @contextmanager
    def fresh_environment(self, python):
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            environment = Environment(Path(folder))
            environment.create(python)
            yield environment

    def check(self, name, python):
        if name == "contents":
            if faults := list(contents.faults_of(self.wheel(python), self.source)):
                raise Failure("\n".join(faults))
            return None
        with self.fresh_environment(python) as environment:
            if name == "wheel":
                environment.pip("install", self.wheel(python))
            elif name == "sdist":
                environment.pip("install", self.sdist())
            elif name == "git":
                environment.pip("install", f"git+{self.source.as_uri()}")
            else:
                environment.install_quickly(f"{self.wheel(python)}[{name}]")
            reader = examples.Reader(self.source, environment)
            examples.readme(reader)
            return examples.EXTRAS[name](reader) if name in examples.EXTRAS else None


def interpreter(name):
    if not (path := shutil.which(name)):
        raise argparse.ArgumentTypeError(f"{name} is not found")
    return Path(path).absolute()


def parse():
    parser = argparse.ArgumentParser(prog="python -m tests.installs", description=__doc__)
    parser.add_argument("pythons", nargs="+", type=interpreter, metavar="PYTHON", help="such as python3.11 python3.13")
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=CHECKS, metavar="CHECK", help=", ".join(CHECKS))
    parser.add_argument("--folder", type=Path, help="keeps the clone and the wheels there, for a later run to use")
    return parser.parse_args()


def passes(release, name, python):
    label = f"{run(python, '--version').strip():16}{name:12}"
    try:
        remark = release.check(name, python)
    except Failure as failure:
        print(f"{label}FAILED\n{failure}\n", flush=True)
        return False
    print(f"{label}passed{f': {remark}' if remark else ''}", flush=True)
    return True


def main():
    options = parse()
    with tempfile.TemporaryDirectory(prefix="lantern-installs-") as temporary:
        release = Release((options.folder or Path(temporary)).absolute())
        if unchecked := release.unchecked_extras():
            sys.exit(f"tests/installs/examples.py has no example for {', '.join(sorted(unchecked))}")
        results = [passes(release, name, python) for python in options.pythons for name in options.only]
    if not all(results):
        sys.exit(f"{results.count(False)} of {len(results)} checks failed")


if __name__ == "__main__":
    main()
