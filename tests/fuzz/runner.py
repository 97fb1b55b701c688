"""Checks a module's source in a forked process, so that a crash or a hang is a verdict like any other."""

import collections
import dataclasses
import gc
import math
import multiprocessing
import re
import signal
import tempfile
import traceback
from pathlib import Path

import lantern
from lantern.compiler import pipeline
from lantern.compiler.lower import optimistic_products
from lantern.compiler.ops import subroutines
from lantern.compiler.optimise import inlining
from lantern.compiler.stage import sharing
from tests.fuzz.compare import Disagreement, check_module, outcome, unchecked
from tests.fuzz.composed import check_composed
from tests.fuzz.modules import import_file
from tests.fuzz.transformed import check_transformed

SECONDS_A_PROGRAM = 180
SECONDS_IN_CPYTHON = 2


@dataclasses.dataclass
class Verdict:
    status: str  # agreed, skipped, refused, failed, or invalid where the program itself is at fault
    label: str = ""
    details: str = ""
    counts: collections.Counter = dataclasses.field(default_factory=collections.Counter)


def warm_up(check_every_pass):
    """Imports the compiler before the first fork, so that no child pays for it."""
    pipeline.check_every_pass = check_every_pass
    optimistic_products.LEAST_WORK = 0  # random programs are small
    gc.set_threshold(1_000_000)  # children are short-lived, and the IR makes collections slow
    lantern.grad(lambda x: x * x)(1.0)


def share_every_call(patch, keeps=True):
    """Makes a subroutine of every call that can be one, and keeps them as functions or inlines them all."""
    patch.setattr(subroutines, "REPEATS_OUTSIDE_LOOPS", 0)
    patch.setattr(subroutines, "REPEATS_IN_LOOPS", 0)
    patch.setattr(sharing, "WORTH_STARTING_AGAIN", -1)
    patch.setattr(inlining, "LIGHTEST_FUNCTION", 0 if keeps else math.inf)


def check_source(source):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory(prefix="lantern-fuzz-") as folder, receiver:
        path = Path(folder, "generated.py")
        path.write_text(source)
        child = context.Process(target=lambda: sender.send(verdict_on(path)))
        child.start()
        sender.close()
        try:
            return receiver.recv() if receiver.poll(SECONDS_A_PROGRAM) else Verdict("failed", "no end")
        except EOFError:
            child.join()
            return Verdict("failed", f"crash with exit code {child.exitcode}")
        finally:
            child.kill()
            child.join()


def verdict_on(path):
    try:
        module = load(path)
    except (Exception, NeverEnds) as error:
        return Verdict("invalid", repr(error))
    counts = collections.Counter()
    try:
        checker_of(module)(module, counts)
    except lantern.CompileError as error:
        return Verdict("refused", kind_of(error.args[0]), str(error), counts)
    except Disagreement as disagreement:
        label, details = disagreement.args
        if (cause := disagreement.__cause__) is not None:
            label += f": {kind_of(str(cause))}"
            details = "".join([*traceback.format_tb(cause.__traceback__, limit=-4), details[:500]])
        return Verdict("failed", label, details, counts)
    if names := unchecked(counts):
        return Verdict("skipped", f"all its {names[0]} were excused", counts=counts)
    return Verdict("agreed", counts=counts)


def checker_of(module):
    if hasattr(module, "CHECK"):
        return check_transformed
    return check_composed if module.ORDER == 3 else check_module


class NeverEnds(BaseException):
    """Generated programs always end, but one that is being shrunk may not."""


def load(path):
    """Imports the module, and tries it in CPython for mistakes that the generator does not make on purpose."""

    def give_up(*_):
        raise NeverEnds

    module = import_file(path)
    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_IN_CPYTHON)
    for arguments in module.CALLS:
        result, _ = outcome(module.program, arguments)
        if isinstance(result, TypeError | AttributeError | RecursionError):
            raise result
        if not isinstance(result, Exception) and not isinstance(result[0], float):
            raise TypeError("the first result is not a float")
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return module


def kind_of(message):
    """A message's first line, less the names and numbers that differ between programs."""
    return re.sub(r"`[^`]*`|'[^']*'|/\S+|[\w%]*\d\w*", "_", message.partition("\n")[0])[:110]
