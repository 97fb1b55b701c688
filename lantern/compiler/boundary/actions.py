"""What Python does for compiled code at run time.

A plan can be stored only if each function in it has a name, so staging hands over these, or a `partial` of one, and
never a closure. They are apart from staging so that a process which finds its plans in the cache need not import it.
"""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lantern import trees
from lantern._runtime import MISSING, Miss
from lantern.errors import CompileError

Function = Callable[..., Any]
ITEMS, KEYS = "items", "keys"  # the parts of a list and of a dict that change as a whole
_ENCODING = "utf-8", "surrogatepass"


def spread(function: Function, values: tuple[Any, ...]) -> Any:
    return function(*values)


def with_keywords(function: Function, names: tuple[str, ...], *values: Any) -> Any:
    """The last values are those of the names."""
    count = len(values) - len(names)
    return function(*values[:count], **dict(zip(names, values[count:], strict=True)))


def call_method(name: str, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(receiver, name)(*arguments, **keywords)


def itself(x: Any) -> Any:
    return x


def make_object(cls: Any, names: Sequence[str], *values: Any) -> Any:
    return trees.new_record(cls, {name: x for name, x in zip(names, values, strict=True) if x is not MISSING})


def make_keyed_matrix(cls: Any, shape: tuple[int, int], dtype: Any, cells: dict[int, tuple[Any, bool]]) -> Any:
    """A sparse matrix of the format "lil" or "dok"."""
    from scipy import sparse

    stored = {key: value for key, (value, is_stored) in cells.items() if is_stored}
    places = np.divmod(np.array(list(stored), np.int64), max(shape[1], 1))
    return cls(sparse.coo_array((np.array(list(stored.values()), dtype), places), shape))


def kind_of_cache(cached: Any) -> str:
    settings = cached.cache_parameters()
    return "none" if settings["maxsize"] == 0 else "typed" if settings["typed"] else "plain"


def print_values(sep: Any, end: Any, file: Any, flush: Any, *values: Any) -> None:
    print(*values, sep=sep, end=end, file=file, flush=flush)


# Exceptions.


def met_nan(_: None) -> Miss:
    return Miss.MET_NAN


def formatted_error(kind: type[BaseException], template: str, *values: Any) -> BaseException:
    return kind(template.format(*values))


def copy_of(error: BaseException) -> BaseException:
    return copy.copy(error)


def with_cause(error: BaseException, cause: Any) -> BaseException:
    error.__cause__ = cause() if isinstance(cause, type) else cause
    return error


def out_of_reach(make: Callable[..., BaseException], *values: Any) -> CompileError:
    problem = (
        f"`try` or `with` cannot handle {make(*values)!r} outside the transformation or parallel loop that raises it"
    )
    return CompileError(problem, "move that statement inside, or out of the compiled function")


def too_large_to_gather(size: int, most: int) -> CompileError:
    problem = (
        f"this needs the rows of all the workers in one place, but they take {size / 1e6:,.1f} MB ({size:,} bytes),"
        f" and at most {most:,} bytes are gathered"
    )
    return CompileError(problem, "work row by row and with sums over rows, or raise `spark.lantern.maxGatherSize`")


def not_held(position: int) -> CompileError:
    problem = f"a loop over split rows reaches the position {position}, which another worker holds"
    return CompileError(problem, "index by the loop's own row, or take the rows that it needs before the loop")


def unless_caught(caught: tuple[type[BaseException], ...], receive: Function, *values: Any) -> None:
    """For an exception that staging has not foreseen."""
    try:
        receive(*values)
    except Exception as error:
        if not isinstance(error, caught) or isinstance(error, CompileError):
            raise
        problem = f"`try` or `with` cannot handle {error!r}, which Python raised for compiled code"
        raise CompileError(
            problem, "test for the condition first, or catch it outside the compiled function"
        ) from error


def attempt(mailbox: Mailbox, foreseen: tuple[type[BaseException], ...], receive: Function, *values: Any) -> None:
    """Leaves the exception's position among those foreseen, counted from one, for `fill`."""
    try:
        receive(*values)
    except foreseen as error:
        if type(error) not in foreseen:
            raise
        mailbox[threading.get_ident()] = [foreseen.index(type(error)) + 1, error.with_traceback(None)]
    else:
        mailbox[threading.get_ident()] = [0, mailbox.get(threading.get_ident(), [None])[-1]]


def latest_failure(mailbox: Mailbox) -> BaseException:
    return copy.copy(mailbox[threading.get_ident()][1])


# Changes to objects from outside. Each takes the key, the object and the value.


def replace_items(key: str, target: list[Any], items: tuple[Any, ...]) -> None:
    assert key == ITEMS
    target[:] = items


def update_entry(key: Any, target: dict[Any, Any], value: Any) -> None:
    if key != KEYS:
        update_global(key[0], target, value)


def update_global(name: str, variables: dict[str, Any], value: Any) -> None:
    if value is MISSING:
        variables.pop(name, None)
    else:
        variables[name] = value


def update_attribute(name: str, target: Any, value: Any) -> None:
    if value is not MISSING:
        object.__setattr__(target, name, value)
    elif hasattr(target, name):
        object.__delattr__(target, name)


def update_cell(name: str, cell: Any, value: Any) -> None:
    if value is MISSING:
        del cell.cell_contents
    else:
        cell.cell_contents = value


# Arrays that Python computes for the program.


class Mailbox(dict[int, Any]):
    """What one message leaves for the next ones, by thread.

    A `threading.local` would not do: on the runtime's threads, it lasts for one message only.
    """


def compute(mailbox: Mailbox, function: Function, *inputs: Any) -> None:
    mailbox[threading.get_ident()] = list(function(*inputs))


def fill(mailbox: Mailbox, position: int, target: np.ndarray) -> None:
    target[...] = mailbox[threading.get_ident()][position]


def only_result(function: Function, *inputs: Any) -> list[Any]:
    return [function(*inputs)]


def measure_text(mailbox: Mailbox, make: Callable[..., str], *values: Any) -> list[int]:
    encoded = mailbox[threading.get_ident()] = make(*values).encode(*_ENCODING)
    return [len(encoded)]


def hand_over_text(mailbox: Mailbox) -> list[np.ndarray]:
    return [np.frombuffer(mailbox.pop(threading.get_ident()), np.uint8)]


# What makes strings, beside Python's own functions. An exported program has a twin of each.


def decode(contents: np.ndarray) -> str:
    return contents.tobytes().decode(*_ENCODING)


def concatenate(*parts: str) -> str:
    return "".join(parts)


def formatted(x: Any, conversion: int, specification: str) -> str:
    converters: dict[int, Callable[[Any], str]] = {ord("r"): repr, ord("s"): str, ord("a"): ascii}
    return format(converters[conversion](x) if conversion in converters else x, specification)


def filled(template: str, names: tuple[str, ...], *values: Any) -> str:
    """The last values are those of the names."""
    return with_keywords(template.format, names, *values)
