"""Cuts text files into pieces of whole lines, as Hadoop does. Each line of a piece ends with a line feed."""

from __future__ import annotations

import codecs
import functools
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from lantern.queries.readers.cursors import Cursor
from lantern.queries.readers.listings import File, Split, require_intact

PIECE_BYTES = 8 << 20
_USUAL_RATIO = 8  # of gzip
_GZIP = 16 + zlib.MAX_WBITS
_LINE_END = re.compile(rb"[\r\n]")
_OTHER_COMPRESSIONS = ".gz", ".gzip", ".bz2", ".deflate", ".lz4", ".snappy", ".zst", ".zstd", ".lzo"


def is_gzip(file: File) -> bool:
    return file.path.endswith(".gz")


def is_readable(file: File) -> bool:
    return is_gzip(file) or not file.path.lower().endswith(_OTHER_COMPRESSIONS)


def text_size(file: File) -> int:
    return file.size * (_USUAL_RATIO if is_gzip(file) else 1)


class Piece(NamedTuple):
    """The lines that follow a line end among these bytes of a file. At its start, also the first."""

    file: File
    partition: int
    start: int
    stop: int
    cursor: Cursor[bytes] | None = None  # over the pieces of a compressed file
    number: int = 0

    @property
    def size(self) -> int:
        return (self.stop - self.start) * text_size(self.file) // self.file.size

    def read(self) -> bytes:
        """A line that ends with CR and LF is followed by an empty one."""
        require_intact(self.file)
        text = self.cursor.item(self.number) if self.cursor else self._stored()
        text = (text if self.start else text.removeprefix(codecs.BOM_UTF8)).replace(b"\r", b"\n")
        return text if text.endswith(b"\n") else text + b"\n"

    def _stored(self) -> bytes:
        with open(self.file.path, "rb") as stream:

            def after_line_end(place: int) -> int:
                stream.seek(place)
                while chunk := stream.read(4096):
                    if found := _LINE_END.search(chunk):
                        return place + found.end()
                    place += len(chunk)
                return place

            start, stop = self.start and after_line_end(self.start), after_line_end(self.stop)
            stream.seek(start)
            return stream.read(stop - start)


def pieces_of(split: Split) -> list[Piece]:
    file, partition, start, stop = split
    step = PIECE_BYTES // _USUAL_RATIO if is_gzip(file) else PIECE_BYTES
    starts = range(start, stop, step)
    cursor = Cursor(functools.partial(_inflated, file, step), len(starts)) if is_gzip(file) else None
    return [Piece(file, partition, x, min(x + step, stop), cursor, n) for n, x in enumerate(starts)]


def _inflated(file: File, step: int) -> Iterator[bytes]:
    """The lines that each `step` bytes complete, so that the number of pieces is known beforehand."""
    inflater, text = zlib.decompressobj(_GZIP), b""
    with open(file.path, "rb") as stream:
        for start in range(0, file.size, step):
            data = stream.read(step)
            while data:
                inflater = zlib.decompressobj(_GZIP) if inflater.eof else inflater
                text += inflater.decompress(data)
                data = inflater.unused_data
            is_last = start + step >= file.size
            if is_last and not inflater.eof:
                raise EOFError("it ends too soon")
            end = len(text) if is_last else max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
            yield text[:end]
            text = text[end:]
