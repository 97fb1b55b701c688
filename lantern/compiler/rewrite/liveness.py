"""Has each loop forget its temporaries at the end of an iteration.

A loop is staged again whenever its body has changed a variable in a new way. Without this, a nest of loops would be
staged twice at every level just to carry values that nothing reads.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from lantern.compiler.rewrite.jumps import RESULT, Loop, Statements, StoppableFor
from lantern.compiler.rewrite.syntax import at, in_scope


class Forget(ast.Pass):
    """Unbinds variables that are always assigned before they are next read."""

    names: list[str]


def private_variables(body: Statements, variables: frozenset[str]) -> frozenset[str]:
    """Those that only the function's own statements read: not a nested function, nor `locals`."""
    if any(isinstance(node, ast.Name) and node.id == "locals" for node in in_scope(body)):
        return frozenset()
    deferred = (node for node in in_scope(body) if isinstance(node, ast.FunctionDef | ast.Lambda | ast.GeneratorExp))
    captured = {name.id for node in deferred for name in ast.walk(node) if isinstance(name, ast.Name)}
    return variables - captured


def forget_temporaries(body: Statements, private: frozenset[str]) -> None:
    """Jumps have been lowered."""
    _live_before(body, {RESULT}, private)


def _live_before(body: Statements, live: set[str], forgettable: frozenset[str] | None) -> set[str]:
    """The variables whose present values may yet be read. With no `forgettable`, nothing is changed."""
    for node in reversed(body):
        if isinstance(node, ast.If):
            arms = (_live_before(arm, live, forgettable) for arm in (node.body, node.orelse))
            live = _read_by(node.test).union(*arms)
        elif isinstance(node, Loop):
            live = _live_before_loop(node, live, forgettable)
        else:
            live = live.difference(_assigned(node.targets) if isinstance(node, ast.Assign) else ()) | _read_by(node)
    return live


def _live_before_loop(node: Loop, live: set[str], forgettable: frozenset[str] | None) -> set[str]:
    needed = _live_before(node.body, set(), None)
    if isinstance(node, ast.While):
        between, first = live | needed | _read_by(node.test), set()
    else:
        flags = {node.flag} if isinstance(node, StoppableFor) else set()
        between = live | needed.difference(_assigned([node.target])) | _read_by(node.target) | flags
        first = _read_by(node.iter)
    if forgettable is not None:
        _live_before(node.body, between, forgettable)
        names = (each for each in in_scope([node]) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store))
        if dead := sorted(forgettable.intersection(name.id for name in names) - between):
            node.body.append(forget := at(node, Forget()))
            forget.names = dead
    return between | first


def _read_by(node: ast.AST) -> set[str]:
    names = {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and not isinstance(each.ctx, ast.Store)}
    return names.union(_assigned([node.target])) if isinstance(node, ast.AugAssign) else names


def _assigned(targets: Iterable[ast.expr]) -> Iterator[str]:
    for target in targets:
        if isinstance(target, ast.Name):
            yield target.id
        elif isinstance(target, ast.Tuple | ast.List):
            yield from _assigned(target.elts)
