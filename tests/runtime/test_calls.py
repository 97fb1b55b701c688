"""Depth, interruption, threads, processes and the disk cache."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest

import lantern
from lantern import nn


@pytest.mark.deep
def test_the_gradient_of_ten_million_iterations():
    def compound(rate, steps):
        total, step = 1.0, 0
        while step < steps:
            total *= 1 + rate / steps
            step += 1
        return total

    assert lantern.grad(compound)(0.5, 10**7) == pytest.approx(np.exp(0.5), rel=1e-6)


@dataclass
class Link:
    value: float
    rest: Link | None


def horner(link, x):
    return 0.0 if link is None else link.value + x * horner(link.rest, x)


@pytest.mark.deep
def test_recursion_over_a_list_of_a_hundred_thousand_links():
    chain, count, x = None, 10**5, 0.9999
    for _ in range(count):
        chain = Link(1.0, chain)
    by_link, by_x = lantern.grad(horner, (0, 1))(chain, x)
    powers = x ** np.arange(count)
    assert by_x == pytest.approx(np.sum(np.arange(count) * powers / x))
    found = []
    while by_link:
        found.append(by_link.value)
        by_link = by_link.rest
    np.testing.assert_allclose(found, powers)


def countdown(x, n):
    return x if n == 0 else np.sin(countdown(x, n - 1))


def forever(x):
    return forever(x)


@pytest.mark.deep
@pytest.mark.parametrize("transform", [lantern.diff, lantern.grad])
def test_runaway_recursion_raises_and_the_next_call_works(transform, monkeypatch):
    monkeypatch.setenv("LANTERN_STACK_LIMIT", str(100 << 20))
    f = transform(countdown)
    for _ in range(2):
        with pytest.raises(RecursionError, match="LANTERN_STACK_LIMIT"):
            f(0.0, -1)
        assert f(0.0, 3) == (transform is lantern.grad)
    with pytest.raises(RecursionError):
        transform(forever)(1.0)


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("LANTERN_STACK_LIMIT", "lots")
    with pytest.raises(ValueError, match="LANTERN_STACK_LIMIT"):
        lantern.diff(countdown)(1.0, 1)


def spin(counter, steps):
    while steps:
        counter[0] = np.cos(counter[0]) + 1
        steps -= 1


def test_ctrl_c_stops_a_call_while_other_threads_run():
    f, counter = lantern.diff(spin), np.zeros(1)
    f(counter, 1)
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        f(counter, -1)
    assert counter[0] == pytest.approx(np.cos(counter[0]) + 1)
    assert f(counter, 1) is None


def summed(a, out):
    return np.sin(a[:, None] - a[None, :]).sum()


def shared_among_threads(a, out):
    out[:] = np.sin(out[:, None, None] + a[:, None] - a).sum((1, 2))


def in_one_long_row(a, out):
    return np.sin(np.broadcast_to(out[0], len(a) ** 2)).sum()


@pytest.mark.parametrize("backend", ["cpp", "llvm"])
@pytest.mark.parametrize("endless", [summed, shared_among_threads, in_one_long_row])
def test_ctrl_c_stops_one_array_expression(endless, backend):
    """The interrupted call would take hours."""
    f = lantern.diff(endless, backend=backend)
    for size in 5, 7:
        assert f(np.ones(size), np.zeros(2)) == endless(np.ones(size), np.zeros(2))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        f(np.ones(10**6), np.zeros(2))
    assert f(np.ones(7), np.zeros(2)) == endless(np.ones(7), np.zeros(2))


def test_ctrl_c_stops_one_matrix_product():
    f, row = lantern.diff(lambda a: a @ a.T), np.ones(10**7)
    for size in 30, 40:
        f(np.broadcast_to(row[:size], (size + 1, size)))
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        f(np.broadcast_to(row, (1000, len(row))))


def convolution(channels):
    return lambda taps: nn.Conv2d(channels, channels, taps, padding=taps // 2, groups=channels)


@pytest.mark.parametrize(
    ("layer_with", "channels"),
    [
        (lambda taps: nn.AvgPool2d(taps, 1, taps // 2), 1),
        (lambda taps: nn.MaxPool2d(taps, 1, taps // 2), 1),
        (convolution(1), 1),
        (convolution(8), 8),
    ],
    ids=["average", "maximum", "convolution", "depthwise"],
)
def test_ctrl_c_stops_a_layer_with_a_large_window(layer_with, channels):
    """The interrupted call would take many minutes."""
    layer, small = layer_with(1001), np.ones((1, channels, 2, 2), np.float32)
    for size in 3, 2:
        expected = layer(np.ones((1, channels, size, size), np.float32))
    large = np.ones((1, channels, 1500, 1500), np.float32)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        layer(large)
    np.testing.assert_array_equal(layer(small), expected)


def test_a_loop_that_is_cut_into_strips_misses_no_element():
    f = lantern.diff(lambda x: (np.sin(x), np.cos(x).sum()))
    for size in 3, 0, 2**14 - 1, 2**14, 2**14 + 1, 10**6:
        x = np.linspace(0, 1, size)
        for got, want in zip(f(x), (np.sin(x), np.cos(x).sum()), strict=True):
            np.testing.assert_allclose(got, want, 1e-12)


def test_many_threads_share_first_calls():
    f, start = lantern.grad(lambda x, n: np.sum(countdown(x, n))), threading.Barrier(8)

    def work(n):
        start.wait()
        return [f(np.full(3, 0.5), n * 1000) for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(work, range(8)))
    assert f.cache_info().compiles == 1
    for n, repeats in enumerate(results):
        np.testing.assert_array_equal(repeats, [f(np.full(3, 0.5), n * 1000)] * 20)


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_calls_and_compiles_work_after_fork():
    square, matrix = lantern.diff(lambda a: a @ a), np.ones((200, 200))
    square(matrix)

    def child():
        sys.exit(square(matrix)[0, 0] != 200 or lantern.grad(countdown)(0.0, 2) != 1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(120)
    assert process.exitcode == 0


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_ctrl_c_stops_a_call_after_fork():
    f = lantern.diff(spin)
    f(np.zeros(1), 1)

    def child():
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            f(np.zeros(1), -1)

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join(60)
    process.kill()
    assert process.exitcode == 0


PROGRAM = """
import lantern, numpy as np
def f(p, n):
    return sum(np.sum(p["a"] * p["b"] ** k) for k in range(n))
print(lantern.grad(f)({"a": np.ones(2), "b": 2.0}, 3)["b"])
"""


@pytest.fixture
def run(tmp_path):
    """Starts PROGRAM with a compiler that logs its runs, and a cache of its own."""
    (tmp_path / "program.py").write_text(PROGRAM)
    compiler = tmp_path / "logging-c++"
    compiler.write_text(f'#!/bin/sh\necho run >> "{tmp_path}/log"\nexec c++ "$@"\n')
    compiler.chmod(0o755)

    def start(**settings):
        environment = os.environ | {"CXX": str(compiler), "LANTERN_CACHE_DIR": str(tmp_path / "a cache")} | settings
        command = [sys.executable, tmp_path / "program.py"]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    return start


def test_a_second_process_compiles_nothing(run, tmp_path):
    for seed in "12":
        assert run(PYTHONHASHSEED=seed).communicate()[0] == "10.0\n"
        (plan,) = (tmp_path / "a cache").glob("*.plan")
        plan.unlink()  # so that the next one has to generate the same code
    assert (tmp_path / "log").read_text() == "run\n"


def test_processes_share_a_cache_and_a_damaged_entry_is_rebuilt(run, tmp_path):
    assert [process.communicate()[0] for process in [run(), run()]] == ["10.0\n"] * 2
    (entry,) = (tmp_path / "a cache").glob("*.so")
    entry.write_bytes(entry.read_bytes()[:5000])
    assert run().communicate()[0] == "10.0\n"


def test_a_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with pytest.raises(FileNotFoundError, match="needs a C.. compiler and cannot find 'no-such-compiler'"):
        lantern.diff(countdown)(1.0, 1)


def test_a_full_disk_is_named_and_leaves_nothing_behind(monkeypatch, tmp_path):
    compiler = tmp_path / "c++-on-a-full-disk"
    compiler.write_text('#!/bin/sh\nfor output; do :; done\nln -s /dev/full "$output"\nexec cat > "$output"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("LANTERN_CACHE_DIR", str(tmp_path / "cache"))
    with pytest.raises(OSError, match="No space left on device"):
        lantern.diff(countdown)(1.0, 1)
    assert not list((tmp_path / "cache").iterdir())


def test_calls_leave_reference_counts_as_they_were():
    f, x, link = lantern.diff(lambda x, link, i: (x, x[i] * link.value)), np.ones(3), Link(1.0, None)
    f(x, link, 0)
    gc.collect()  # what compiling has left
    counts = sys.getrefcount(x), sys.getrefcount(link), sys.getrefcount(x.dtype)
    for _ in range(100):
        f(x, link, 0)
        with pytest.raises(IndexError, match="index 7 is out of bounds for axis 0 with size 3"):
            f(x, link, 7)
    assert (sys.getrefcount(x), sys.getrefcount(link), sys.getrefcount(x.dtype)) == counts


def test_the_stack_fits_in_what_a_ulimit_leaves(monkeypatch):
    monkeypatch.setattr(lantern.settings, "num_threads", lambda: 2)
    for left, wanted in (4 << 30, 512 << 20), (600 << 20, 64 << 20), (0, 8 << 20):
        monkeypatch.setattr(lantern.settings, "memory_caps", lambda left=left: [(4 << 30, left)])
        assert lantern.settings.stack_limit() == wanted
