"""One worker's side of a call on matrices. It knows nothing of Spark."""

from __future__ import annotations

import contextlib
import io
import math
import pickle
import random
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lantern.api.debugging import debug_nans, is_on
from lantern.distributed.matrix import Matrix, Rows
from lantern.distributed.team import Team
from lantern.errors import CompileError
from lantern.nn.randomness import _shared as shared_stream
from lantern.spark._barrier import Relayed, with_traceback
from lantern.spark._group import Group, PeerFailed
from lantern.spark._mirroring import Received, generator_state, set_generator_state
from lantern.spark._ring import PeerLost
from lantern.spark._store import Store, bytes_of, example_of, fingerprint

SAME_FINGERPRINT = 1e-5
LEAST_SPILLED = 1 << 22  # bytes


class Stored(NamedTuple):
    """What the driver knows of a matrix, and what stands for it in a pickle."""

    name: str
    counts: tuple[int, ...]
    axis: int
    example: Any
    source: str | None  # the name of the table whose rows it has
    size: int  # of all its parts together, in bytes, or an estimate


class Surroundings(NamedTuple):
    """What a call may read beside its arguments and globals."""

    randomness: tuple[Any, ...]
    float_errors: Any
    checks_nans: bool

    @staticmethod
    def here() -> Surroundings:
        return Surroundings(randomness(), np.geterr(), is_on.get())


def randomness() -> tuple[Any, ...]:
    return generator_state(np.random), random.getstate(), shared_stream.state.tolist()


def set_randomness(states: tuple[Any, ...]) -> None:
    set_generator_state(np.random, states[0])
    random.setstate(states[1])
    shared_stream.state[...] = states[2]


class Call(NamedTuple):
    name: str  # the matrices that it makes are named after it
    pickled: bytes  # the function, its arguments, its keywords and its `Surroundings`
    inputs: tuple[Stored, ...]
    most_gathered: int
    budget: int  # of a worker's memory
    writes: bool = False  # whether the matrices that stream must be copied first, so that it can change them
    fingerprints: tuple[dict[str, float], ...] = ()  # of what each worker made, once it has run


class Job(NamedTuple):
    call: Call
    repeated: tuple[Call, ...] = ()  # earlier ones, in order, that made matrices which may have been lost
    unused: tuple[str, ...] = ()
    hears_all: bool = False  # whether each worker gives its own result, or only the first


class Missing(NamedTuple):
    """The matrices of which some worker lacks its part."""

    names: list[str]


class Raised(Relayed):
    """Its argument is a reply with an exception's class, arguments and attributes, and with what was printed."""


class Reply(NamedTuple):
    pickled: bytes  # of an `Outcome`
    fingerprints: dict[str, float]


class Outcome(NamedTuple):
    result: Any
    rewritten: list[tuple[str, Matrix]]  # the inputs that were written, by name, as they are now
    printed: str
    warned: list[tuple[type[Warning], str]]
    randomness: tuple[Any, ...]


def serve(job: Job, group: Group) -> Reply | Missing:
    with Store(group.rank) as store:
        for name in job.unused:
            store.delete(name)
        calls = *job.repeated, job.call
        needed = dict.fromkeys(each.name for call in calls for each in call.inputs)
        missing = {name for own in group.gather_json([x for x in needed if x not in store]) for name in own}
        if lost := missing - {name for call in job.repeated for name in call.fingerprints[0]}:
            return Missing(sorted(lost))
        for call in _needed(job, missing):
            _require_same(_run(call, group, store, False).fingerprints, call.fingerprints[group.rank])
        return _run(job.call, group, store, job.hears_all or group.rank == 0)


def _needed(job: Job, missing: set[str]) -> list[Call]:
    wanted, found = {each.name for each in job.call.inputs}, []
    for call in reversed(job.repeated):
        if wanted & missing & call.fingerprints[0].keys():
            found.append(call)
            wanted |= {each.name for each in call.inputs}
    return found[::-1]


def _require_same(found: dict[str, float], expected: dict[str, float]) -> None:
    are_close = (math.isclose(found[name], x, rel_tol=SAME_FINGERPRINT) for name, x in expected.items())
    if found.keys() != expected.keys() or not all(are_close):
        raise RuntimeError(
            "a matrix was lost with its executor, and the call that made it now gives other values, as one does that"
            " draws random numbers without a seed; make that matrix again"
        )


def _run(call: Call, group: Group, store: Store, replies: bool) -> Reply:
    team, streams = Team(group, call.most_gathered), sum(x.size for x in call.inputs) > group.size * call.budget
    if streams:
        store.spill(max(call.budget // 4, LEAST_SPILLED))

    def loaded(x: Stored) -> Matrix:
        is_large = streams and x.size > group.size * call.budget // 4
        own = store.load(x.name, x.example, x.counts[group.rank], x.axis, is_large, call.writes)
        return Matrix(team, Rows(x.counts, x.source), own, x.axis)

    inputs = {each.name: loaded(each) for each in call.inputs}
    received = Received(call.pickled, inputs.__getitem__)
    try:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            result, *heard = _watched(*received.value)
    except (PeerFailed, PeerLost, CompileError):
        raise
    except Exception as error:
        # Only a reply can name the caller's own class. If none can be made, the nearest class will have to do.
        with contextlib.suppress(pickle.PicklingError, TypeError):
            parts = *_parts_of(error, group.rank), printed.getvalue()
            raise Raised(received.pickled((parts, []), lambda x: None)) from None
        raise
    rewritten = [(name, Matrix(team, x._rows, x._own, x._axis)) for name, x in inputs.items() if x._is_written]
    known: dict[int, Any] = {id(x): name for name, x in inputs.items()}
    fingerprints: dict[str, float] = {}

    def refer(x: Any) -> Any:
        if isinstance(x, Matrix) and id(x) not in known:
            name = f"{call.name}.{len(fingerprints)}"
            store.save(name, x._own, x._axis)
            fingerprints[name] = fingerprint(x._own)
            size = sum(team.counts(bytes_of(x._own)))
            known[id(x)] = Stored(name, x._rows.counts, x._axis, example_of(x._own, x._axis), x._rows.source, size)
        return known.get(id(x))

    pickled = received.reply(Outcome(result, rewritten, printed.getvalue(), *heard), refer)
    return Reply(pickled if replies else b"", fingerprints)


def _parts_of(error: Exception, rank: int) -> tuple[type[Exception], tuple[Any, ...], dict[str, Any]]:
    if type(error).__module__ == "builtins" and error.args == (str(error),):
        return type(error), (with_traceback(error, rank),), {}
    return type(error), error.args, vars(error) | {"__notes__": [with_traceback(error, rank)]}


def _watched(function: Callable[..., Any], args: Any, kwargs: Any, around: Surroundings) -> tuple[Any, ...]:
    set_randomness(around.randomness)
    with (
        warnings.catch_warnings(record=True, action="always") as warned,
        np.errstate(**around.float_errors),
        debug_nans() if around.checks_nans else contextlib.nullcontext(),
    ):
        result = function(*args, **kwargs)
    return result, [(each.category, str(each.message)) for each in warned], randomness()
