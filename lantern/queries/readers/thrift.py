"""Edits the schema in a Parquet footer, which is in Thrift's compact encoding."""

from __future__ import annotations

from collections.abc import Collection

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_SCHEMA = 2  # a field of the footer
_PHYSICAL_TYPE, _CHILDREN, _ANNOTATIONS = 1, 5, (6, 7, 8, 10)  # fields of an element of the schema


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.data, self.place = data, 0

    def byte(self) -> int:
        self.place += 1
        return self.data[self.place - 1]

    def number(self) -> int:
        found = shift = 0
        while (byte := self.byte()) & 0x80:
            found, shift = found | (byte & 0x7F) << shift, shift + 7
        return found | byte << shift

    def field(self, previous: int) -> tuple[int, int]:
        """Its number and kind. The kind is 0 at the end of a struct."""
        step, kind = divmod(self.byte(), 16)
        return (previous + step if step or not kind else self.number() >> 1), kind

    def sequence(self) -> tuple[int, int]:
        """Its length, and the kind of its items."""
        length, kind = divmod(self.byte(), 16)
        return self.number() if length == 15 else length, max(kind, _BYTE)

    def struct(self) -> dict[int, tuple[int, bytes]]:
        """The kind and the bytes of each field."""
        fields = {}
        number, kind = self.field(0)
        while kind:
            start = self.place
            self.skip(kind)
            fields[number] = kind, self.data[start : self.place]
            number, kind = self.field(number)
        return fields

    def skip(self, kind: int) -> None:
        if kind in (_I16, _I32, _I64):
            self.number()
        elif kind in (_BYTE, _DOUBLE, _BINARY):
            length = self.number() if kind == _BINARY else 1 if kind == _BYTE else 8
            self.place += length
        elif kind in (_LIST, _SET):
            length, inner = self.sequence()
            for _ in range(length):
                self.skip(inner)
        elif kind == _STRUCT:
            self.struct()
        elif kind not in (_TRUE, _FALSE):
            raise OSError("its schema has a field of an unknown kind")


def without_annotations(footer: bytes, leaves: Collection[int]) -> bytes:
    """These columns have only their physical types in it."""
    reader = _Reader(footer)
    number, kind = reader.field(0)
    while number != _SCHEMA:
        reader.skip(kind)
        number, kind = reader.field(number)
    length, _ = reader.sequence()
    edited, leaf = bytearray(footer[: reader.place]), -1
    for _ in range(length):
        start, fields = reader.place, reader.struct()
        is_leaf = _PHYSICAL_TYPE in fields and fields.get(_CHILDREN, (_I32, b"\0"))[1] == b"\0"
        leaf += is_leaf
        if is_leaf and leaf in leaves:
            kept = [(n, *field) for n, field in fields.items() if n <= max(_ANNOTATIONS) and n not in _ANNOTATIONS]
            edited += b"".join(bytes([kind, 2 * n]) + value for n, kind, value in kept) + b"\0"
        else:
            edited += footer[start : reader.place]
    return bytes(edited) + footer[reader.place :]
