"""Keeps plans beside the compiled code, so that a later process need not stage a function to find that code."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
import sys
from collections.abc import Iterator
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lantern import _runtime, settings
from lantern.api.history import StoredDecisions, write_decisions
from lantern.compiler.boundary.encoding import Encoder
from lantern.compiler.boundary.linking import Linker, Writer
from lantern.compiler.boundary.literals import NotStorable
from lantern.compiler.boundary.plans import Plan, Recall
from lantern.compiler.boundary.symbols import digest
from lantern.compiler.codegen import cache, choice
from lantern.compiler.rewrite.meaning import meaning_of
from lantern.model import Code

if TYPE_CHECKING:
    from lantern.api.versioned import Versioned
    from lantern.compiler.stage.decisions import Decisions

MOST_CANDIDATES = 32
_HALF_NAME = 20  # hex digits: a plan's name is its key, and then the digest of its script


class Built(NamedTuple):
    plan: Plan
    binary: choice.Binary
    gpu: _runtime.Gpu | None
    decisions: Decisions | StoredDecisions


class PlanCache:
    """The plans that may fit one call. The key only narrows the search, and each plan's guards decide."""

    def __init__(
        self, function: Versioned, given: tuple[Any, Any], recall: Recall | None, inputs_overlap: bool, backend: str
    ) -> None:
        self._function, self._given, self._recall = function, given, recall
        self._backend, self._key = backend, None
        self.name = ""  # of the plan that has been loaded or saved
        with contextlib.suppress(OSError, ImportError, NotStorable):  # compiling will report what it needs and lacks
            kinds = [_kind_of(x) for x in (inspect.unwrap(function), *given[0], *given[1].values())]
            call = kinds, function._derivative, inputs_overlap, function._history.digest, function._history.has_met_nan
            if not function._checks_nans:  # such a version's messages hold line numbers
                self._key = digest(_installation(), self._toolchain(None).fingerprint(), call)[:_HALF_NAME]

    def load(self) -> Built | None:
        names = cache.newest_first(self._key, ".plan") if self._key else []
        return next(filter(None, map(self._load_named, names[:MOST_CANDIDATES])), None)

    def _load_named(self, name: str) -> Built | None:
        if (contents := cache.read(name)) is None:
            return None
        stored = json.loads(contents)
        try:
            linked = Linker(stored["plan"], self._function, self._given, self._recall)
            gpu = _gpu() if stored["on_gpu"] else None
        except Exception:  # if the call itself is at fault, staging will say how
            return None
        toolchain = self._toolchain(gpu)
        if (
            stored["toolchain"] != digest(toolchain.fingerprint())
            or linked.plan.try_on(self._given, self._recall, gpu) == _runtime.Miss.NONE_FITS
            or None in map(cache.read, stored["files"])
        ):
            return None
        files = tuple(map(cache.use, stored["files"]))
        try:
            binary = choice.Binary(toolchain.load_entry(*files), files)
        except OSError:  # another process has just evicted it
            return None
        self.name = cache.use(name).name
        return Built(linked.plan, binary, gpu, StoredDecisions(stored["decisions"], linked.decoder))

    def save(self, built: Built) -> None:
        """Raises `NotStorable`, or OSError."""
        if self._key is None:
            raise NotStorable("the installation cannot be described")
        _require_sources_unchanged()
        try:
            writer = Writer(built.plan, self._function)
            decisions = write_decisions(self._function._history.decisions(), Encoder(writer.symbols, None))
        except Exception as error:  # describing looks into objects that the program may never have touched
            raise NotStorable(error) from error
        toolchain = digest(self._toolchain(built.gpu).fingerprint())
        stored = {
            "plan": writer.data,
            "decisions": decisions,
            "files": [file.name for file in built.binary.files],
            "on_gpu": built.gpu is not None,
            "toolchain": toolchain,  # the key has only the CPU's, since it takes staging to tell the device
        }
        self.name = f"{self._key}{digest(writer.script, toolchain)[:_HALF_NAME]}.plan"
        cache.write(self.name, json.dumps(stored, separators=(",", ":")).encode())

    def _toolchain(self, gpu: _runtime.Gpu | None) -> Any:
        return choice.toolchain_of("cuda" if gpu else self._backend)


def _gpu() -> _runtime.Gpu:
    from lantern.compiler.codegen.cuda import nvidia

    return nvidia.gpu()


def _kind_of(x: Any) -> str:
    if isinstance(x, Code):
        return x.outline()
    return meaning_of(x.__code__) if inspect.isfunction(x) else type(x).__qualname__


def _installation() -> tuple[Any, ...]:
    """All that staging and the passes depend on, beside what a plan guards."""
    python = sys.version, sys.flags.optimize
    return _digest_of_sources(), python, np.__version__, np.get_printoptions()["legacy"]


@functools.cache
def _digest_of_sources() -> str:
    """A version number would not do, since an editable install can change at any time."""
    hashed = sha256()
    for path in _source_files():
        with open(path, "rb") as file:
            hashed.update(os.fsencode(path.removeprefix(settings.PACKAGE_FOLDER)) + b"\0" + file.read())
    _require_sources_unchanged()
    return hashed.hexdigest()


def _require_sources_unchanged() -> None:
    """Otherwise this process may be running other code than the files hold."""
    if any(os.stat(path).st_ctime_ns >= settings.IMPORTED_AT for path in _source_files()):
        raise NotStorable("Lantern has been changed since it was imported")


def _source_files() -> Iterator[str]:
    yield _runtime.__file__
    for folder, folders, files in os.walk(settings.PACKAGE_FOLDER):
        folders[:] = sorted(name for name in folders if name != "__pycache__")
        yield from (os.path.join(folder, name) for name in sorted(files) if name.endswith((".py", ".pyc")))
