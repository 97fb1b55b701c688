"""Switches Lantern over to the shim, and lets tests look into it."""

import contextlib
import ctypes
import sys
from unittest import mock

from lantern.compiler.codegen.cpp import toolchain as cpp
from lantern.compiler.codegen.cuda import nvidia, toolchain
from tests.cuda.shim import build, fake_cupy

COUNTED = ("device_bytes", "host_allocations", "streams", "events", "graphs")


def compile_whole(source):
    return (build.program(source),)


def load_whole(library):
    build.runtime()
    return cpp.load_entry(library)


@contextlib.contextmanager
def in_place_of_a_gpu():
    real_cupy = sys.modules.get("cupy")
    sys.modules["cupy"] = fake_cupy
    try:
        with (
            mock.patch.object(nvidia, "module", build.module),
            mock.patch.multiple(toolchain, build=compile_whole, load_entry=load_whole),
        ):
            yield
    finally:
        del sys.modules["cupy"]
        sys.modules.update({"cupy": real_cupy} if real_cupy else {})


def seed_order(seed):
    """Fixes the orders in which blocks and threads will run."""
    build.runtime().shim_seed_order(ctypes.c_ulong(seed))


def census():
    """How many of each are alive."""
    find = build.runtime().shim_census
    find.restype = ctypes.POINTER(ctypes.c_long)
    return dict(zip(COUNTED, find()[: len(COUNTED)], strict=True))


@contextlib.contextmanager
def spare_memory(count):
    """Only so many more bytes can be allocated."""
    limit = build.runtime().shim_limit_memory
    limit.argtypes, limit.restype = [ctypes.c_long], ctypes.c_long
    usual = limit(census()["device_bytes"] + count)
    try:
        yield
    finally:
        limit(usual)


@contextlib.contextmanager
def races_allowed():
    """For a kernel whose threads may write one element by design. It also makes large kernels quicker."""
    build.runtime().shim_find_races(False)
    try:
        yield
    finally:
        build.runtime().shim_find_races(True)
