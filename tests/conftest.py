import gc
import os
import shlex
import signal
import tempfile

import pytest

from lantern import settings
from lantern.compiler import pipeline
from tests.compiler.boundary import round_trip
from tests.compiler.boundary.programs import Programs

pytest.register_assert_rewrite("tests.oracle")
# A shell's background jobs ignore Ctrl-C, and the tests of it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["KERAS_BACKEND"] = "torch"

if "LANTERN_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="lantern-tests-")
    os.environ["LANTERN_CACHE_DIR"] = _cache.name

COMPILER = settings.compiler_command()
# The longest files start first, so that no process is left with one at the end.
FIRST = (
    "tests/spark/test_cluster",
    "tests/compiler/library/test_numpy",
    "tests/test_fuzz",
    "tests/models",
    "tests/test_conformance",
    "tests/cuda",
)
# Elsewhere, without --thorough, only the finished IR is checked.
CHECKED_AFTER_EVERY_PASS = (
    *(f"tests/compiler/{part}" for part in ("ad", "optimise", "lower", "codegen")),
    *("tests/api", "tests/test_conformance", "tests/cuda", "tests/distributed/test_programs"),
)


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the slow variations on each test")
    parser.addoption("--optimised", nargs=1, default=[], help="the level for `optimised` tests whose mark names none")


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    if not config.getoption("thorough"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("thorough")])
        items[:] = [item for item in items if not item.get_closest_marker("thorough")]
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in FIRST])
    for item in items:
        if not item.get_closest_marker("xdist_group"):  # a file's tests share what they build
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0].removeprefix("tests/")))


@pytest.fixture
def programs(tmp_path, monkeypatch):
    return Programs(tmp_path, monkeypatch)


def _compile_with(patch, *flags):
    """A level that CXX already names takes precedence."""
    if not any(word.startswith("-O") for word in COMPILER):
        patch.setenv("CXX", shlex.join([*COMPILER, *flags]))


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    """Most tests run their code once, so optimising it would be most of their time."""
    gc.freeze()  # or each full collection would walk all of PyTorch, SciPy and Spark
    with pytest.MonkeyPatch.context() as patch:
        _compile_with(patch, "-O0")
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    pipeline.check_every_pass = item.config.getoption("thorough") or item.nodeid.startswith(CHECKED_AFTER_EVERY_PASS)
    with pytest.MonkeyPatch.context() as patch:
        if mark := item.get_closest_marker("optimised"):
            _compile_with(patch, *(mark.args or item.config.getoption("optimised")))
        if not item.get_closest_marker("warm"):
            round_trip.stage_everything(patch)
        return (yield)
