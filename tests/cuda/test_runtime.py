"""The pool, the queue and its graphs, and streams. Few functions are compiled, since each costs a second."""

import gc
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lantern
from lantern import arrays
from lantern.compiler.codegen.cuda import nvidia
from tests.cuda import twins
from tests.cuda.shim import machine
from tests.cuda.twins import assert_close, to_gpu

SIZE = 5000


def smooth(x, rate, rounds, positions):
    for _ in range(rounds):
        x = np.tanh(x + rate * x[::-1])
    return x[positions]


def fill(x, count):
    made = np.empty(count)
    made[: len(x)] = x
    return made


compiled_smooth, compiled_fill = lantern.diff(smooth), lantern.diff(fill)


def arguments(seed=0, rounds=10):
    rng = np.random.default_rng(seed)
    return rng.standard_normal(SIZE), rng.random(), rounds, rng.integers(SIZE, size=SIZE // 2)


def check(given):
    assert_close(compiled_smooth(*to_gpu(given)), smooth(*given))


def counts(*names):
    return [nvidia.module().counts()[name] for name in names]


@pytest.fixture(autouse=True)
def fresh_gpu():
    check(arguments(rounds=1))
    gc.collect()
    nvidia.module().free_caches()


def test_a_step_is_recorded_at_its_second_run_and_replayed_with_new_arguments():
    for seed in range(4):
        check(arguments(seed))
    assert counts("recordings", "replays", "waits") == [1, 3, 4]


def test_each_path_through_a_step_has_a_graph_of_its_own():
    for seed, rounds in enumerate([10, 11, 10, 11, 12, 10]):
        check(arguments(seed, rounds))
    assert counts("recordings", "replays") == [2, 3]


def test_a_short_step_is_not_recorded():
    for seed in range(3):
        check(arguments(seed, rounds=2))
    assert counts("recordings", "replays") == [0, 0]


def test_a_check_fails_inside_a_graph_and_the_next_call_works():
    for seed in range(2):
        check(arguments(seed))
    given = arguments()
    given[3][700] = SIZE + 1
    with pytest.raises(IndexError, match=f"index {SIZE + 1} is out of bounds"):
        compiled_smooth(*to_gpu(given))
    check(arguments())
    assert counts("replays") == [3]


def test_a_result_holds_its_memory_until_it_and_its_views_are_dropped():
    first, second = to_gpu(np.ones(4)), to_gpu(np.zeros(4))
    view = compiled_fill(first, 4)[1:]
    start = arrays.address(view) - view.itemsize
    assert arrays.address(compiled_fill(second, 4)) != start
    assert_close(view, np.ones(3))
    del view
    assert arrays.address(compiled_fill(second, 4)) == start


def test_pieces_that_are_freed_merge():
    x, count = to_gpu(np.ones(4)), 1 << 17  # too many for the gaps between the arrays that other tests still hold
    start = arrays.address(compiled_fill(x, 3 * count))
    pieces = [compiled_fill(x, count) for _ in range(3)]
    assert arrays.address(pieces[0]) == start
    for n in 0, 2, 1:
        pieces[n] = None
    assert arrays.address(compiled_fill(x, 3 * count)) == start


@twins.only_on_the_shim
def test_exact_allocations_are_no_larger_than_their_arrays():
    x = to_gpu(np.ones(4))
    with twins.exact_allocations():
        first, before = compiled_fill(x, 5), machine.census()["device_bytes"]
        start = arrays.address(first)
        del first
        assert arrays.address(compiled_fill(x, 5)) != start
        assert machine.census()["device_bytes"] == before + 5 * 8


def test_exhausted_memory_is_an_error_that_leaves_the_gpu_usable():
    with pytest.raises(MemoryError, match=f"the GPU is out of memory: the call needs {8 << 40} more bytes"):
        compiled_fill(to_gpu(np.ones(4)), 1 << 40)
    check(arguments())


@twins.only_on_the_shim
def test_the_pool_gives_back_what_is_idle_before_it_gives_up():
    x = to_gpu(np.ones(4))
    with machine.spare_memory(64 << 20), machine.races_allowed():
        held = compiled_fill(x, 4 << 20)
        with pytest.raises(MemoryError, match="the GPU is out of memory"):
            compiled_fill(x, 5 << 20)
        del held
        assert_close(compiled_fill(x, 5 << 20)[:4], np.ones(4))


@twins.only_on_the_shim
def test_everything_is_freed():
    before = machine.census()
    for seed in range(3):
        check(arguments(seed))
    compiled_product = lantern.diff(np.matmul)
    assert_close(compiled_product(*to_gpu([np.ones((130, 130))] * 2)), np.full((130, 130), 130.0))
    during = machine.census()
    assert counts("routines") == [1]
    nvidia.module().free_caches()
    assert machine.census() == before
    assert [name for name in before if during[name] == before[name]] == ["events"]


def test_a_call_waits_for_the_callers_stream():
    """The shim runs no copy until something waits for it."""
    x = to_gpu(np.zeros(4))
    with arrays.cupy().cuda.Stream(non_blocking=True):
        for value in 1.0, 2.0:  # the first call on another stream waits for the whole device
            x.set(np.full(4, value))
            assert_close(compiled_fill(x, 4), np.full(4, value))


def test_a_dropped_result_is_not_overwritten_while_another_stream_reads_it():
    ones, zeros = to_gpu(np.ones(4)), to_gpu(np.zeros(4))
    with arrays.cupy().cuda.Stream(non_blocking=True) as stream:
        copied = compiled_fill(ones, 4).copy()
    compiled_fill(zeros, 4)
    stream.synchronize()
    assert_close(copied, np.ones(4))


def test_threads_take_turns():
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, [arguments(seed, rounds=2) for seed in range(6)]))


@pytest.mark.filterwarnings("ignore:.*fork.*")
@twins.only_on_the_shim
def test_a_forked_process_is_refused():
    def call(x):
        with pytest.raises(RuntimeError, match="cannot be used after a fork"):
            compiled_fill(x, 4)

    child = multiprocessing.get_context("fork").Process(target=call, args=[to_gpu(np.ones(4))])
    child.start()
    child.join()
    assert child.exitcode == 0
