"""Reads and writes safetensors files."""

from __future__ import annotations

import json
import os
import re
import secrets
import stat
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

MAX_HEADER = 100_000_000  # bytes; no safetensors reader accepts more
TOO_MANY_PARTS = (
    f"the structure needs more than the {MAX_HEADER // 10**6} MB that the header of a safetensors file can have;"
    " hold long lists of numbers as arrays, or save it in several files"
)
METADATA_KEY = "__metadata__"
_LENGTH_BYTES = 8
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "C64": "complex64",
} | {
    f"{kind[0].upper()}{bits}": f"{kind}{bits}"
    for kind, widths in (("int", (8, 16, 32, 64)), ("uint", (8, 16, 32, 64)), ("float", (16, 32, 64)))
    for bits in widths
}
_HELD_AS_BITS = {"bfloat16": "uint16", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}  # NumPy has no such floats
_FROM_PYTORCH = "convert it where you trust it, with `safetensors.torch.save_file(torch.load(path), new_path)`"
_OTHER_FORMATS = {
    rb"PK\x03\x04": f"a zip archive, as `torch.save` and `np.savez` write; {_FROM_PYTORCH}",
    rb"\x80[\x02-\x05]": f"a pickle, which could run code; {_FROM_PYTORCH}",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
    rb"\x93NUMPY": "a .npy file; read it with `np.load`",
    rb"\x1f\x8b": "compressed with gzip; unpack it first",
    rb"(?i)\s*<(!doctype|html)": "a web page, as a failed download leaves",
}


class BadFile(Exception):
    """The file is damaged, or does not fit. `load` adds its name."""


class Tensor(NamedTuple):
    dtype: str
    stored: np.ndarray

    @property
    def widened_dtype(self) -> str:
        return "float32" if self.dtype in _HELD_AS_BITS else self.dtype

    def widened(self) -> np.ndarray:
        if self.dtype not in _HELD_AS_BITS:
            return self.stored
        if self.dtype != "bfloat16":
            return np.asarray(_all_floats_of_a_byte(self.dtype)[self.stored])
        bits = self.stored.astype(np.uint32)
        bits <<= 16
        return bits.view(np.float32)

    def __str__(self) -> str:
        return f"{self.dtype} of shape {self.stored.shape}"


def _all_floats_of_a_byte(dtype: str) -> np.ndarray:
    """In the order of their bits. Both kinds are the leading bits of a float16, but for the width of the exponent."""
    bits = np.arange(256, dtype=np.uint16)
    if dtype == "float8_e5m2":
        return (bits << 8).view(np.float16).astype(np.float32)
    sign, rest = bits & 0x80, bits & 0x7F
    values = (sign << 8 | rest << 7).view(np.float16).astype(np.float32) * 2 ** (15 - 7)  # the exponents' biases
    return np.where(rest == 0x7F, np.nan, values)


def packed(array: np.ndarray) -> np.ndarray:
    """With its bytes as a file has them. Safetensors has no complex128, so complex numbers are pairs of floats."""
    array = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
    return array[..., None].view(array.real.dtype) if array.dtype.kind == "c" else array


def write(path: str | os.PathLike[str], tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise (IsADirectoryError if target.is_dir() else OSError)(f"cannot save to {path}: it is not a regular file")
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.tmp")
    try:
        draft.touch(exist_ok=False)
        # The library makes its files private. The empty draft shows what the umask allows.
        mode = stat.S_IMODE((target if target.exists() else draft).stat().st_mode)
        _write_draft(draft, tensors, metadata)
        draft.chmod(mode)
        _flush(draft)
        os.replace(draft, target)
        _flush(target.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()


def _write_draft(draft: Path, tensors: dict[str, np.ndarray], metadata: dict[str, str]) -> None:
    try:
        safetensors.numpy.save_file({key: packed(array) for key, array in tensors.items()}, draft, metadata)
    except safetensors.SafetensorError as error:
        if code := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from None
        raise ValueError(TOO_MANY_PARTS if "too large" in str(error) else str(error)) from None


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Tensor], dict[str, str]]:
    # It is opened once, since another process may replace it at any time, and not mapped, since bfloat16 needs bytes.
    with open(os.fspath(path), "rb", buffering=0) as file:
        header_end = _header_end(file.read(64), os.fstat(file.fileno()).st_size)
        file.seek(0)
        contents = file.read()
    try:
        entries = dict(safetensors.deserialize(contents))
    except safetensors.SafetensorError as error:
        if re.search("(?i)incomplete", str(error)):
            raise BadFile(
                f"it is truncated or damaged: its {len(contents)} bytes are not what its header lists"
            ) from None
        raise BadFile(f"its header is damaged ({error})") from None
    metadata = json.loads(contents[_LENGTH_BYTES:header_end]).get(METADATA_KEY) or {}
    del contents
    return {key: _tensor(key, **entries.pop(key)) for key in sorted(entries)}, metadata


def _header_end(start: bytes, size: int) -> int:
    if not size:
        raise BadFile("it is empty")
    length = int.from_bytes(start[:_LENGTH_BYTES], "little")
    if length > MAX_HEADER or start[_LENGTH_BYTES:].lstrip()[:1] not in (b"{", b""):
        found = [f": it is {name}" for signature, name in _OTHER_FORMATS.items() if re.match(signature, start)]
        raise BadFile(f"it is not a safetensors file{''.join(found)}")
    if _LENGTH_BYTES + length > size:
        raise BadFile(f"it is truncated: it ends inside its header, after {size} bytes")
    return _LENGTH_BYTES + length


def _tensor(key: str, dtype: str, shape: list[int], data: bytearray) -> Tensor:
    if dtype not in _DTYPES:
        raise BadFile(f"{key!r} has the dtype {dtype}, which Lantern does not read")
    flat = np.frombuffer(data, "uint8" if dtype == "BOOL" else _HELD_AS_BITS.get(_DTYPES[dtype], _DTYPES[dtype]))
    try:
        return Tensor(_DTYPES[dtype], flat.reshape(shape).astype(bool if dtype == "BOOL" else flat.dtype))
    except ValueError as error:
        raise BadFile(f"{key!r} has a shape that NumPy cannot hold ({error})") from None
