"""Spells a generator as a function that hands each item to a consumer, and gives whether that has stopped it."""

from __future__ import annotations

import ast
from collections import Counter

from lantern.compiler.rewrite.syntax import at, function, in_scope, intrinsic, load, parameters

CONSUMER = ".consumer"


def is_generator(node: ast.FunctionDef) -> bool:
    return any(isinstance(each, ast.Yield | ast.YieldFrom) for each in in_scope(node.body))


def hand_over(operator: str, value: ast.expr) -> ast.stmt:
    return ast.If(intrinsic(operator, load(CONSUMER), value), [ast.Return(ast.Constant(True))], [])


def pushing_function(node: ast.FunctionDef, names: list[str]) -> ast.FunctionDef:
    """It takes the generator's parameters by position, and then the consumer."""
    mentions = Counter(each.id for each in ast.walk(node) if isinstance(each, ast.Name))
    relays = Counter(filter(None, map(_relayed_name, ast.walk(node))))
    body = (
        _Yields({name for name in relays if mentions[name] == 2 * relays[name]}).visit(ast.Module(node.body, [])).body
    )
    return at(node, function(node.name, parameters(*names, CONSUMER), [*body, ast.Return(ast.Constant(False))]))


class _Yields(ast.NodeTransformer):
    """A `yield` whose value is used is left, to be refused."""

    def __init__(self, only_relayed: set[str]) -> None:
        self.only_relayed = only_relayed

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        if not isinstance(node.value, ast.Yield | ast.YieldFrom):
            return node
        operator = "yield_" if isinstance(node.value, ast.Yield) else "yield_from"
        return at(node, hand_over(operator, node.value.value or ast.Constant(None)))

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        return [at(node, ast.Expr(node.value or ast.Constant(None))), at(node, ast.Return(ast.Constant(False)))]

    def visit_For(self, node: ast.For) -> ast.AST:
        if _relayed_name(node) in self.only_relayed:
            return at(node, hand_over("yield_from", node.iter))
        return self.generic_visit(node)


def _relayed_name(node: ast.AST) -> str | None:
    """The `x` of `for x in items: yield x`. As `yield from items`, that can recurse."""
    match node:
        case ast.For(ast.Name(name), _, [ast.Expr(ast.Yield(ast.Name(yielded)))], []) if yielded == name:
            return name
    return None
