"""NumPy's arrays and CuPy's, outside compiled code. CuPy is imported only to put something on a GPU."""

from __future__ import annotations

import sys
from types import SimpleNamespace
from typing import Any, TypeVar

import numpy as np

K = TypeVar("K")
_DLPACK_CUDA, _DLPACK_CUDA_MANAGED = 2, 13


def cupy() -> Any:
    try:
        import cupy
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError('the GPU needs CuPy, which `pip install "lantern-ad[cuda]"` adds') from error
    return cupy


def require_gpu() -> None:
    try:
        cupy().cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        needs = "it needs one of NVIDIA's, and a driver for CUDA 13"
        raise RuntimeError(f"Lantern cannot use a GPU: {needs} ({error})") from None


def is_on_gpu(x: Any) -> bool:
    return type(x) is getattr(sys.modules.get("cupy"), "ndarray", None)


def is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray) or is_on_gpu(x)


def is_plain(x: Any) -> bool:
    """Whether it is an array, and not of a subclass."""
    return type(x) is np.ndarray or is_on_gpu(x)


def library_of(array: Any) -> Any:
    return cupy() if is_on_gpu(array) else np


def is_writeable(array: Any) -> bool:
    """What a write does to elements that overlap depends on its order, so it is not allowed."""
    return not may_overlap_itself(array) and (is_on_gpu(array) or array.flags.writeable)


def may_overlap_itself(array: Any) -> bool:
    """Not so if each axis steps over all that those with shorter strides reach, as in csrc/python/layout.h."""
    axes = [] if array.flags.c_contiguous else zip(map(abs, array.strides), array.shape, strict=True)
    reach = array.itemsize
    for stride, size in sorted(axes):
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False


def is_aligned(array: Any) -> bool:
    if not is_on_gpu(array):
        # NumPy lets complex numbers lie any number of floats apart.
        return array.flags.aligned and not (array.dtype.kind == "c" and any(n % array.itemsize for n in array.strides))
    return not any(offset % array.itemsize for offset in (array.data.ptr, *array.strides))


def address(array: Any) -> int:
    return array.data.ptr if is_on_gpu(array) else array.ctypes.data


def byte_bounds(array: Any) -> tuple[int, int]:
    """Where the memory of an array that is not empty starts and ends."""
    return bounds_at(address(array), array.shape, array.strides, array.itemsize)


def bounds_at(start: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> tuple[int, int]:
    reaches = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    low, high = (start + sum(side(reach, 0) for reach in reaches) for side in (min, max))
    return low, high + itemsize


def overlapping(by_key: dict[K, Any]) -> list[list[K]]:
    """The keys in groups, such that the bounds of an array meet those of no array in another group."""
    groups, end = [[key] for key, x in by_key.items() if not x.size], 0
    bounds = {key: byte_bounds(x) for key, x in by_key.items() if x.size}
    for key, (low, high) in sorted(bounds.items(), key=lambda entry: entry[1]):
        if low >= end:
            groups.append([])
        groups[-1].append(key)
        end = max(end, high)
    return groups


def share_elements(a: Any, b: Any) -> bool:
    """NumPy decides this from the addresses alone, so they may be a GPU's."""
    one, other = (_described(x, address(x), x.shape, x.dtype, x.strides) if is_on_gpu(x) else x for x in (a, b))
    return np.shares_memory(one, other)


def view_at(owner: Any, start: int, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]) -> Any:
    """An array at an address in the allocation of another. It may reach beyond that array."""
    if is_on_gpu(owner):
        return cupy().ndarray(shape, dtype, owner.data + (start - owner.data.ptr), strides)
    return _described(owner, start, shape, dtype, strides)


def _described(owner: Any, start: int, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]) -> np.ndarray:
    described = {"version": 3, "data": (start, False), "shape": shape, "typestr": dtype.str, "strides": strides}
    return np.asarray(SimpleNamespace(__array_interface__=described, owner=owner))


def lends_from_gpu(x: Any) -> bool:
    return x.__dlpack_device__()[0] in (_DLPACK_CUDA, _DLPACK_CUDA_MANAGED)


def from_dlpack(x: Any) -> Any:
    """The same memory, as an array of the library for its device."""
    return (cupy() if lends_from_gpu(x) else np).from_dlpack(x)


def adopted(x: Any) -> Any:
    """Anything that is like an array, as an array on the device where it is."""
    if is_on_gpu(x):
        return x
    return from_dlpack(x) if hasattr(type(x), "__dlpack_device__") and lends_from_gpu(x) else np.asarray(x)


def on_cpu(array: Any) -> np.ndarray:
    return cupy().asnumpy(array) if is_on_gpu(array) else array


def on_gpu(array: Any) -> Any:
    return cupy().asarray(array, blocking=True)


def beside(other: Any, array: Any) -> Any:
    """An array on the device of another."""
    return on_gpu(array) if is_on_gpu(other) else on_cpu(array)
