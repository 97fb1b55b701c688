"""Fresh virtual environments, and commands that see nothing of the checkout."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.install import settings_for_uv

UV = [sys.executable, "-m", "uv"]
# pip would otherwise serve the wheel that it built from an earlier sdist of the same name.
PIP_OPTIONS = ["--quiet", "--no-cache-dir"]


class Failure(Exception):
    pass


def run(*command, cwd=None, **variables):
    """Gives what the command prints."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("LANTERN_", "PYTHON"))}
    done = subprocess.run(command, cwd=cwd, env=inherited | variables, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))}\n{done.stdout}{done.stderr}".rstrip())
    return done.stdout


def uv(*arguments):
    run(*UV, *arguments, "--index-strategy", "unsafe-best-match", **settings_for_uv())


@dataclass
class Environment:
    """`folder` holds the virtual environment, Lantern's cache and the examples' files."""

    folder: Path

    @property
    def python(self):
        return self.folder / "venv" / "bin" / "python"

    def create(self, interpreter):
        run(interpreter, "-m", "venv", "--without-pip", self.folder / "venv")

    def pip(self, *arguments):
        run(sys.executable, "-m", "pip", "--python", self.python, *arguments, *PIP_OPTIONS, cwd=self.folder)

    def install_quickly(self, requirement):
        uv("pip", "install", "--python", self.python, requirement)

    def run(self, *arguments, **variables):
        own = {
            "PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}",
            "LANTERN_CACHE_DIR": str(self.folder / "cache"),
        }
        return run(self.python, *arguments, cwd=self.folder, **own | variables)

    def run_code(self, code, **variables):
        """From a file, since Lantern reads the source."""
        (self.folder / "example.py").write_text(code)
        return self.run("example.py", **variables)
