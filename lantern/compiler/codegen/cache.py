"""The disk cache of compiled libraries, and of the plans that lead to them.

A library is named by a hash of its source, compiler, flags and processor, so it cannot go stale. An entry appears by
rename, so processes can share the cache, and it ends with a hash of its own bytes, so damage is noticed. When the
cache nears its limit, the entries that were used longest ago are deleted.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Protocol

from lantern import settings

FORMAT = b"lantern-cache-1"
_SEAL_BYTES = sha256().digest_size
_ENTRY_NAME = re.compile(r"[0-9a-f]{40}\.(s?o|plan)")  # the folder may hold other people's files too
_POSITION = re.compile(r"^ *(//|;) .*:\d+:.*\n", re.MULTILINE)  # a comment that quotes a line of the user's
_LISTINGS_TO_FILL = 64
_room_left: dict[tuple[Path, int], int] = {}  # by folder and limit, the bytes that this process may still add


class Entry(NamedTuple):
    last_used: int
    size: int
    path: str


class Compiler(Protocol):
    SUFFIX: str

    def fingerprint(self) -> str: ...
    def compile_library(self, source: str, library: Path) -> None: ...


class Toolchain(Compiler, Protocol):
    def load_entry(self, library: Path) -> int: ...


def library_for(source: str, toolchain: Compiler) -> Path:
    key = FORMAT + toolchain.fingerprint().encode() + _POSITION.sub("", source).encode()
    name = sha256(key).hexdigest()[:40] + toolchain.SUFFIX
    if read(name) is None:
        try:
            _add(name, lambda library: toolchain.compile_library(source, library))
        except OSError as error:
            if error.errno is not None:
                error.add_note(f"Lantern cannot write its cache in {settings.cache_dir()}; LANTERN_CACHE_DIR moves it.")
            raise
    return use(name)


def read(name: str) -> bytes | None:
    """None if the entry is missing or damaged."""
    try:
        sealed = (settings.cache_dir() / name).read_bytes()
    except OSError:
        return None
    contents = sealed[:-_SEAL_BYTES]
    return contents if sealed[-_SEAL_BYTES:] == _seal(contents, name) else None


def write(name: str, contents: bytes) -> None:
    _add(name, lambda file: file.write_bytes(contents))


def use(name: str) -> Path:
    """Where an entry is. It is now the last to be evicted."""
    entry = settings.cache_dir() / name
    with contextlib.suppress(OSError):  # a cache may be read-only
        os.utime(entry)
    return entry


def newest_first(prefix: str, suffix: str) -> list[str]:
    """The names of such entries, by their last use."""
    with contextlib.suppress(OSError):
        return [Path(each.path).name for each in sorted(entries(prefix), reverse=True) if each.path.endswith(suffix)]
    return []


def entries(prefix: str = "") -> list[Entry]:
    found = []
    for each in os.scandir(settings.cache_dir()) if settings.cache_dir().is_dir() else ():
        with contextlib.suppress(FileNotFoundError):  # another process has deleted it
            if each.name.startswith(prefix) and _ENTRY_NAME.fullmatch(each.name):
                found.append(Entry(each.stat().st_mtime_ns, each.stat().st_size, each.path))
    return found


def shrink_to(limit: int, sparing: Path | None = None) -> None:
    """A process that has loaded an entry keeps it, so any may go."""
    oldest_first = sorted(entries())
    excess = sum(entry.size for entry in oldest_first) - limit
    for entry in oldest_first:
        if excess > 0 and entry.path != str(sparing):
            Path(entry.path).unlink(missing_ok=True)
            excess -= entry.size


def _seal(contents: bytes, name: str) -> bytes:
    return sha256(name.encode() + contents).digest()


def _add(name: str, make: Callable[[Path], object]) -> None:
    entry = settings.cache_dir() / name
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix="building-") as folder:
        make(file := Path(folder, name))
        contents = file.read_bytes()
        file.write_bytes(contents + _seal(contents, name))
        file.replace(entry)
    _make_room(entry, len(contents) + _SEAL_BYTES)


def _make_room(added: Path, size: int) -> None:
    """To list a full cache takes as long as to compile a small function, so each listing leaves room for many."""
    key = added.parent, (limit := settings.cache_limit())
    _room_left[key] = _room_left.get(key, 0) - size
    if _room_left[key] < 0:
        _room_left[key] = limit // _LISTINGS_TO_FILL
        shrink_to(limit - _room_left[key], sparing=added)
