"""Removes `return`, `break`, `continue` and loop `else`, leaving only flags and nested `if` statements.

Each pass turns one kind of jump into a simpler kind. Between passes, a `continue` outside any loop skips the rest of
the function.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Iterator, Sequence

from lantern.compiler.rewrite.syntax import Unsupported, assign, at, in_scope, load, negate

RESULT, RETURNED = ".result", ".returned"
Loop = ast.For | ast.While
Statements = list[ast.stmt]


class StoppableFor(ast.For):
    """A `for` that ends early once the variable `flag` is true."""

    flag: str


def lower_jumps(body: Statements) -> Statements:
    """The function's result is left in the variable `RESULT`."""
    numbers = itertools.count(1)
    body = _lower_returns([*body, at(body[-1], ast.Return(None))], in_loop=False)
    return _lower_continues(_lower_breaks(body, "", numbers), [], numbers)


def _lower_returns(body: Statements, in_loop: bool) -> Statements:
    lowered: Statements = []
    for node in body:
        leave = at(node, ast.Break() if in_loop else ast.Continue())
        if isinstance(node, ast.Return):
            return [*lowered, assign(RESULT, node.value, node), *[assign(RETURNED, True, node)] * in_loop, leave]
        if isinstance(node, ast.Try):
            if _returns(node.finalbody) or _jumps(node.finalbody, ast.Break) or _jumps(node.finalbody, ast.Continue):
                problem = "`return`, `break` and `continue` are not supported inside `finally`"
                raise Unsupported(node.finalbody[0].lineno, problem, "move them after the `try` statement")
            _cancel_in_handlers(node, [RETURNED] * (in_loop and _returns(node.body)))
        for arm in _arms(node):
            arm[:] = _lower_returns(arm, in_loop)
        if isinstance(node, Loop):
            returns = _returns(node.body)
            only_returns = _is_endless(node) and not _jumps(node.body, ast.Break)
            node.body, node.orelse = _lower_returns(node.body, True), _lower_returns(node.orelse, in_loop)
            if returns:
                after = leave if only_returns else at(node, ast.If(load(RETURNED), [leave], []))
                lowered += [*[assign(RETURNED, False, node)] * (not in_loop), node, after]
                continue
        lowered.append(node)
    return lowered


def _lower_breaks(body: Statements, flag: str, numbers: Iterator[int]) -> Statements:
    lowered: Statements = []
    for node in body:
        if isinstance(node, ast.Break):
            return [*lowered, assign(flag, True, node), at(node, ast.Continue())]
        if isinstance(node, ast.Try) and _jumps(node.body, ast.Break):
            _cancel_in_handlers(node, [flag])
        for arm in _arms(node):
            arm[:] = _lower_breaks(arm, flag, numbers)
        if not isinstance(node, Loop):
            lowered.append(node)
            continue
        own = f".break{next(numbers)}" if _jumps(node.body, ast.Break) else ""
        otherwise = _lower_breaks(node.orelse, flag, numbers)
        node.body, node.orelse = _lower_breaks(node.body, own, numbers), []
        if own:
            lowered += [assign(own, False, node), _stopped_by(own, node), *_unless(own, otherwise, node)]
        else:
            lowered += [node, *otherwise]
    return lowered


def _stopped_by(flag: str, node: Loop) -> Loop:
    if isinstance(node, ast.While):
        return at(node, ast.While(at(node.test, ast.BoolOp(ast.And(), [negate(load(flag)), node.test])), node.body, []))
    stoppable = at(node, StoppableFor(node.target, node.iter, node.body, []))
    stoppable.flag = flag
    return stoppable


def _lower_continues(body: Statements, flags: Sequence[str], numbers: Iterator[int]) -> Statements:
    """`flags` are those that guard statements which follow this list."""
    for position, node in enumerate(body):
        before, rest = body[:position], body[position + 1 :]
        if isinstance(node, ast.Continue):
            return before + [assign(flag, True, node) for flag in flags]
        if isinstance(node, Loop):
            node.body = _lower_continues(node.body, [], numbers)
        elif isinstance(node, ast.Try):
            own = [f".skip{next(numbers)}"] * _jumps([node], ast.Continue)
            if _jumps(node.body, ast.Continue):
                _cancel_in_handlers(node, [*flags, *own])
                node.orelse = _unless(own[0], node.orelse, node)
            for arm in _arms(node):
                arm[:] = _lower_continues(arm, [*flags, *own], numbers)
            if own:
                after = _unless(own[0], _lower_continues(rest, flags, numbers), node)
                return [*before, assign(own[0], False, node), node, *after]
        elif isinstance(node, ast.If):
            staying = [arm for arm in (node.body, node.orelse) if not _always_leaves(arm)]
            leaves, after, own = _jumps([node], ast.Continue), [], []
            if leaves and len(staying) == 2 and rest:
                own = [f".skip{next(numbers)}"]
                before.append(assign(own[0], False, node))
                after = _unless(own[0], _lower_continues(rest, flags, numbers), node)
            elif leaves and staying:
                staying[0] += rest
            node.body, node.orelse = (
                _lower_continues(arm, [*flags, *own], numbers) for arm in (node.body, node.orelse)
            )
            if leaves:
                return [*before, node, *after]
    return body


def _unless(flag: str, body: Statements, like: ast.stmt) -> Statements:
    return [at(like, ast.If(negate(load(flag)), body, []))] if body else []


def _arms(node: ast.stmt) -> list[Statements]:
    """The lists of statements in one that is no loop."""
    if isinstance(node, ast.Try):
        return [node.body, *(handler.body for handler in node.handlers), node.orelse, node.finalbody]
    return [node.body, node.orelse] if isinstance(node, ast.If) else []


def _cancel_in_handlers(node: ast.Try, flags: Sequence[str]) -> None:
    """A jump is given up if a `finally` or a manager raises on its way out."""
    for handler in node.handlers:
        handler.body[:0] = [assign(flag, False, node) for flag in flags]


def _returns(body: Statements) -> bool:
    return any(isinstance(node, ast.Return) for node in in_scope(body))


def _jumps(body: Statements, kind: type[ast.stmt]) -> bool:
    """Whether some such jump leaves this list of statements."""
    return any(
        isinstance(node, kind)
        or any(_jumps(arm, kind) for arm in _arms(node))
        or (isinstance(node, Loop) and _jumps(node.orelse, kind))
        for node in body
    )


def _always_leaves(body: Statements) -> bool:
    return any(
        isinstance(node, ast.Continue | ast.Raise)
        or (isinstance(node, ast.If) and _always_leaves(node.body) and _always_leaves(node.orelse))
        for node in body
    )


def _is_endless(node: Loop) -> bool:
    return isinstance(node, ast.While) and isinstance(node.test, ast.Constant) and bool(node.test.value)
