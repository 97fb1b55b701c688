"""Small helpers for making and searching syntax trees."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TypeVar

Node = TypeVar("Node", bound=ast.AST)
FunctionNode = ast.FunctionDef | ast.Lambda
INTRINSIC = ".lt."  # no name of the user's starts with a dot, so the rewriter's own all do


class Unsupported(Exception):
    def __init__(self, line: int, problem: str, remedy: str) -> None:
        self.line, self.problem, self.remedy = line, problem, remedy


class Managed(ast.Try):
    """A `with` that has one manager. Its one handler runs if the manager swallows an exception."""

    _fields = (*ast.Try._fields, "item")
    item: ast.withitem


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def assign(name: str, value: ast.expr | bool | None, like: ast.AST) -> ast.stmt:
    expression = value if isinstance(value, ast.expr) else ast.Constant(value)
    return at(like, ast.Assign([ast.Name(name, ast.Store())], expression))


def intrinsic(name: str, *arguments: ast.expr) -> ast.Call:
    """A direct call of one of staging's operators."""
    return ast.Call(load(INTRINSIC + name), list(arguments), [])


def builtin(name: str) -> ast.Call:
    """The real one, whatever the user's code has under that name."""
    return intrinsic("builtin", ast.Constant(name))


def negate(test: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), test)


def at(like: ast.AST, node: Node) -> Node:
    """Give a new node, and the new nodes in it, the line of an old one."""
    node.lineno = like.lineno  # type: ignore[attr-defined]
    pending: list[ast.AST] = [node]
    while pending:
        for child in ast.iter_child_nodes(pending.pop()):
            if not hasattr(child, "lineno"):
                pending.append(child)
                if "lineno" in child._attributes:
                    child.lineno = like.lineno  # type: ignore[attr-defined]
    return node


def parameters(*names: str) -> ast.arguments:
    return ast.arguments([ast.arg(name) for name in names], [], None, [], [], None, [])


def function(name: str, arguments: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    template = ast.parse("def f(): pass").body[0]  # its fields differ between versions of Python
    assert isinstance(template, ast.FunctionDef)
    template.name, template.args, template.body = name, arguments, body or [ast.Pass()]
    return template


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """All nodes but those in the bodies of nested functions."""
    for node in nodes:
        yield node
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            yield from in_scope([*node.args.defaults, *filter(None, node.args.kw_defaults)])
        else:
            yield from in_scope(ast.iter_child_nodes(node))
