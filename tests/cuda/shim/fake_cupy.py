"""The little of CuPy that Lantern and its tests use, on the shim's memory and streams.

NumPy does the arithmetic. As in CuPy, nothing converts to NumPy implicitly, and a reduction gives an array.
"""

import contextlib
import ctypes
import threading
from types import SimpleNamespace

import numpy as np

from tests.cuda.shim import build

_HOST_TO_DEVICE, _DEVICE_TO_DEVICE, _OUT_OF_MEMORY, _NON_BLOCKING = 1, 3, 2, 1
_DLPACK_CUDA, _DLPACK_MANAGED = 2, 13


def _call(name, *arguments):
    runtime = build.runtime()
    status = getattr(runtime, name)(*(ctypes.c_size_t(x) if isinstance(x, int) else x for x in arguments))
    if status:
        runtime.cudaGetErrorString.restype = ctypes.c_char_p
        raise (MemoryError if status == _OUT_OF_MEMORY else RuntimeError)(runtime.cudaGetErrorString(status).decode())


def _create(name, *arguments):
    made = ctypes.c_size_t()
    _call(name, ctypes.byref(made), *arguments)
    return made.value


class _Stack(threading.local):
    def __init__(self):
        self.streams = [Stream(null=True)]


class Stream:
    def __init__(self, null=False, non_blocking=False):
        self.ptr = 0 if null else _create("cudaStreamCreateWithFlags", _NON_BLOCKING * non_blocking)

    def __enter__(self):
        _current.streams.append(self)
        return self

    def __exit__(self, *error):
        _current.streams.pop()

    def __del__(self, call=_call):
        if self.ptr:
            call("cudaStreamDestroy", self.ptr)

    def synchronize(self):
        _call("cudaStreamSynchronize", self.ptr)


_current = _Stack()


def get_current_stream(device_id=-1):
    return _current.streams[-1]


class Device(contextlib.nullcontext):
    def __init__(self, device=0):
        super().__init__(self)
        self.id = device

    def use(self):
        Device.current = self.id

    def synchronize(self):
        _call("cudaDeviceSynchronize")


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.size, self.owner, self.device_id = ptr, size, owner, device_id


class _Memory:
    device_id, ptr = 0, 0

    def __init__(self, size):
        self.free = build.runtime().cudaFree
        self.ptr, self.size = _create("cudaMalloc", size), size

    def __del__(self, pointer=ctypes.c_void_p):
        self.free(pointer(self.ptr))


class _ManagedMemory(_Memory):
    pass


class MemoryPointer:
    def __init__(self, mem, offset):
        self.mem, self.ptr, self.device_id = mem, mem.ptr + offset, mem.device_id

    def __add__(self, offset):
        return MemoryPointer(self.mem, self.ptr - self.mem.ptr + offset)


@contextlib.contextmanager
def _access():
    """NumPy may touch device memory inside, once the current stream's work is done."""
    get_current_stream().synchronize()
    build.runtime().shim_change_access(1)
    try:
        yield
    finally:
        build.runtime().shim_change_access(-1)


def _each(function, x):
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(_each(function, item) for item in x)
    return {key: _each(function, item) for key, item in x.items()} if isinstance(x, dict) else function(x)


def _operand(x):
    if isinstance(x, np.ndarray) and x.ndim:
        raise TypeError(f"Unsupported type {type(x)}")
    return x.get(order="K") if isinstance(x, ndarray) else x


def _compute(function, *args, out=None, **kwargs):
    result = function(*_each(_operand, args), **_each(_operand, kwargs))
    result = _each(lambda x: asarray(x) if isinstance(x, np.ndarray | np.generic) else x, result)
    if out is None:
        return result
    out = out[0] if isinstance(out, tuple) else out
    out[...] = result
    return out


def _computed(name):
    return lambda self, *args, **kwargs: _compute(getattr(np.ndarray, name), self, *args, **kwargs)


def _viewed(name):
    return lambda self, *args, **kwargs: self._derive(lambda view: getattr(view, name)(*args, **kwargs))


def _of_view(name):
    return property(lambda self: getattr(self._view, name))


class ndarray(np.lib.mixins.NDArrayOperatorsMixin):
    def __new__(cls, *arguments, **options):
        """Without this, Lantern would take it for a record."""
        return super().__new__(cls)

    def __init__(self, shape, dtype=float, memptr=None, strides=None):
        shape, dtype = (shape,) if isinstance(shape, int) else tuple(shape), np.dtype(dtype)
        if dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {dtype}")
        self.data = memptr or MemoryPointer(_Memory(int(np.prod(shape)) * dtype.itemsize), 0)
        described = {"version": 3, "shape": shape, "typestr": dtype.str, "strides": strides}
        self._view = np.asarray(
            SimpleNamespace(__array_interface__={**described, "data": (self.data.ptr or 256, False)})
        )
        low, high = np.lib.array_utils.byte_bounds(self._view)
        if self.size and not self.data.mem.ptr <= low <= high <= self.data.mem.ptr + self.data.mem.size:
            raise ValueError("ndarray() with strides that leave its memory")

    shape, strides, dtype, ndim, size, itemsize, nbytes = map(
        _of_view, ("shape", "strides", "dtype", "ndim", "size", "itemsize", "nbytes")
    )
    astype, sum, mean, max, min, all, any, argmax = map(
        _computed, ("astype", "sum", "mean", "max", "min", "all", "any", "argmax")
    )
    reshape, ravel, transpose, view = map(_viewed, ("reshape", "ravel", "transpose", "view"))
    T = property(transpose)
    device = property(lambda self: Device(self.data.device_id))

    @property
    def flags(self):
        return SimpleNamespace(c_contiguous=self._view.flags.c_contiguous, f_contiguous=self._view.flags.f_contiguous)

    def _derive(self, function):
        with _access():
            result = function(self._view)
        if not np.may_share_memory(result, self._view):
            return asarray(result)
        return ndarray(result.shape, result.dtype, self.data + (result.ctypes.data - self.data.ptr), result.strides)

    def get(self, order="C"):
        with _access():
            return self._view.copy(order)

    def set(self, array):
        """Like `copy`, it returns before the work is done."""
        assert self.flags.c_contiguous and (array.shape, array.dtype) == (self.shape, self.dtype)
        self._copy_from(array.tobytes(), _HOST_TO_DEVICE)

    def _copy_from(self, source, kind):
        _call("cudaMemcpyAsync", self.data.ptr, source, self.nbytes, kind, get_current_stream().ptr)

    def copy(self, order="C"):
        if not self.flags.c_contiguous:
            return asarray(self.get(order))
        made = ndarray(self.shape, self.dtype)
        made._copy_from(self.data.ptr, _DEVICE_TO_DEVICE)
        return made

    def fill(self, value):
        self[...] = value

    def item(self):
        return self.get().item()

    def tolist(self):
        return self.get().tolist()

    def __getitem__(self, index):
        index = _each(_fetched, index if isinstance(index, tuple) else (index,))
        return self._derive(lambda view: view[index if any(x is ... for x in index) else (*index, ...)])

    def __setitem__(self, index, value):
        index, value = _each(_fetched, index), _operand(value)
        with _access():
            self._view[index] = value

    def __len__(self):
        return len(self._view)

    def __iter__(self):
        return (self[n] for n in range(len(self)))

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __format__(self, specification):
        return format(self.get(), specification)

    def __repr__(self):
        return repr(self.get())

    def __reduce__(self):
        return asarray, (self.get(),)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *args, **kwargs):
        return _compute(getattr(ufunc, method), *args, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        if function is np.copyto:
            return args[0].fill(args[1])
        return _compute(function, *args, **kwargs)

    def __dlpack_device__(self):
        return _DLPACK_MANAGED if isinstance(self.data.mem, _ManagedMemory) else _DLPACK_CUDA, self.data.device_id

    def __dlpack__(self, *, stream=None, **versions):
        """The consumer's stream waits for the current one. An array stands in for the capsule."""
        event = _create("cudaEventCreateWithFlags", 0)
        _call("cudaEventRecord", event, get_current_stream().ptr)
        _call("cudaStreamWaitEvent", stream or 0, event, 0)
        _call("cudaEventDestroy", event)
        return ndarray(self.shape, self.dtype, self.data, self.strides)


def _fetched(x):
    return x.get() if isinstance(x, ndarray) else x


def asnumpy(x):
    return np.asarray(_fetched(x))


def asarray(x, dtype=None, blocking=False):
    if isinstance(x, ndarray):
        return x if dtype in (None, x.dtype) else x.astype(dtype)
    x = np.asarray(x, dtype)
    if x.flags.f_contiguous and not x.flags.c_contiguous:
        return asarray(x.T, blocking=blocking).T
    made = ndarray(x.shape, x.dtype)
    made.set(x)
    if blocking:
        get_current_stream().synchronize()
    return made


def from_dlpack(x):
    return x.__dlpack__(stream=get_current_stream().ptr or 1)


def zeros(shape, dtype=float):
    return asarray(np.zeros(shape, dtype))


def full(shape, value, dtype=None):
    return asarray(np.full(shape, value, dtype))


def broadcast_to(x, shape):
    return x._derive(lambda view: np.broadcast_to(view, shape))


empty = ndarray
cuda = SimpleNamespace(
    Device=Device,
    MemoryPointer=MemoryPointer,
    Stream=Stream,
    UnownedMemory=UnownedMemory,
    get_current_stream=get_current_stream,
    malloc_managed=lambda size: MemoryPointer(_ManagedMemory(size), 0),
    runtime=SimpleNamespace(getDeviceCount=lambda: 1),
)
