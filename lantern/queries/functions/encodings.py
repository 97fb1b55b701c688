"""Between characters, bytes and their codes, and digests of bytes."""

from __future__ import annotations

import base64
import hashlib
import re
import zlib
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from lantern.queries import kinds
from lantern.queries.by_value import Troubled, by_value, checked, has_literal_rest
from lantern.queries.expressions import Expression
from lantern.queries.functions.casts import conversion
from lantern.queries.lookups import Kernel, Total
from lantern.queries.lowering import host_function

_SHA2 = {0: hashlib.sha256, 224: hashlib.sha224, 256: hashlib.sha256, 384: hashlib.sha384, 512: hashlib.sha512}
_HEX = re.compile("[0-9A-Fa-f]*")
_BASE64 = re.compile("(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}(?:==)?|[A-Za-z0-9+/]{3}=?)?")


def _hex(value: int | str | bytes) -> str:
    if isinstance(value, int):
        return f"{value % 2**64:X}"
    return (value.encode() if isinstance(value, str) else value).hex().upper()


def _base64(data: bytes, has_lines: bool) -> str:
    encoded = base64.encodebytes(data).rstrip().replace(b"\n", b"\r\n") if has_lines else base64.b64encode(data)
    return encoded.decode()


_TOTAL: dict[str, Callable[..., Any]] = {
    "Ascii": lambda text: ord(text[0]) if text else 0,
    "Chr": lambda code: chr(code % 256) if code >= 0 else "",
    "Hex": _hex,
    "Base64.encode": _base64,
    "Md5": lambda data: hashlib.md5(data, usedforsecurity=False).hexdigest(),
    "Sha1": lambda data: hashlib.sha1(data, usedforsecurity=False).hexdigest(),
    "Crc32": zlib.crc32,
}


@host_function(*_TOTAL)
def _total(x: Expression) -> Kernel:
    return Total(by_value(_TOTAL[x.kind], x.type))


@host_function("Sha2")
def _sha2(x: Expression) -> Kernel:
    return by_value(lambda data, bits: _SHA2[bits](data).hexdigest() if bits in _SHA2 else None, x.type)


@host_function("Unhex", options=("failOnError",))
def _unhex(x: Expression) -> Kernel:
    def decoded(text: str) -> bytes | None:
        if _HEX.fullmatch(text):
            return bytes.fromhex("0" * (len(text) % 2) + text)
        if x.option("failOnError") == "true":
            raise Troubled
        return None

    return by_value(decoded, x.type)


def _from_base64(text: str) -> bytes:
    if not _BASE64.fullmatch(text := text.replace("\r\n", "")):
        raise Troubled
    return base64.b64decode(text + "==")


@host_function("UnBase64")
def _unbase64(x: Expression) -> Kernel:
    return by_value(_from_base64, x.type)


def _from_utf8(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeError as error:
        raise Troubled from error


@conversion(pa.types.is_large_binary, kinds.STRING.equals, on_host=True)
def _bytes_to_text(x: Expression) -> Kernel:
    def kernel(data: pa.Array, *_: pa.Scalar) -> Any:
        try:
            return data.cast(x.type)
        except pa.ArrowInvalid:
            return by_value(_from_utf8, x.type)(data)

    return kernel


@conversion(kinds.STRING.equals, pa.types.is_large_binary, on_host=True)
def _text_to_bytes(x: Expression) -> Kernel:
    return Total(lambda texts: texts.cast(x.type))


@host_function("Encode.encode", "StringDecode.decode")
def _in_charset(x: Expression) -> Kernel | None:
    if not has_literal_rest(x) or x.arguments[1].value.upper() != "UTF-8":
        return None
    if x.type == kinds.STRING:
        return _bytes_to_text(x)
    return Total(lambda texts, *_: checked(texts).cast(x.type))
