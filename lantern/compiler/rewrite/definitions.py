"""Rewrites a function, with those nested in it, and compiles the result."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from inspect import Parameter, Signature
from types import CodeType
from typing import Any

from lantern.compiler.rewrite.generators import is_generator, pushing_function
from lantern.compiler.rewrite.jumps import RESULT, lower_jumps
from lantern.compiler.rewrite.liveness import forget_temporaries, private_variables
from lantern.compiler.rewrite.operators import OperatorCalls, imported_name, lt, variable
from lantern.compiler.rewrite.source import find_function
from lantern.compiler.rewrite.sugar import Comprehension, Desugar
from lantern.compiler.rewrite.syntax import FunctionNode, at, function, in_scope, load, parameters

MARK = "__rewritten_by_lantern__"  # in the globals of rewritten code, whose frames have the user's line numbers
HAS_DEFAULT = object()


@dataclass(eq=False)
class Definition:
    name: str
    filename: str
    line: int
    signature: Signature
    local_names: frozenset[str]
    global_names: frozenset[str]
    tree: ast.Module
    body: Callable[[Any], Any] = lambda scope: None  # takes a scope in which the parameters are bound
    variables: tuple[str, ...] | None = None  # in the order of `locals()`, for an outermost function that names that

    @cached_property
    def positional_names(self) -> list[str]:
        return [name for name, each in self.signature.parameters.items() if each.kind <= each.POSITIONAL_OR_KEYWORD]


def rewrite(code: CodeType, namespace: dict[str, Any], operators: object) -> Definition:
    """Rewritten code calls the attributes of `operators`. Raises `Unsupported`."""
    root, class_name = find_function(code, namespace)
    module = ast.Module([], [])
    definitions: dict[str, Definition] = {}

    def define(node: FunctionNode, local_names: Iterable[str], global_names: Iterable[str]) -> str:
        name = node.name if isinstance(node, ast.FunctionDef) else "<lambda>"
        label = f"{re.sub(r'[<>]', '', name)}_{len(definitions)}"
        names = frozenset(local_names), frozenset(global_names)
        definitions[label] = Definition(name, code.co_filename, node.lineno, _signature(node.args), *names, module)
        return label

    def hoist(node: FunctionNode) -> str:
        given = list(_signature(node.args).parameters)
        if isinstance(node, ast.FunctionDef) and is_generator(node):
            label = define(node, given, ())
            start = lt("start_generator", load(hoist_plain(pushing_function(node, given))), load("v"))
            module.body.append(at(node, function(label, parameters("v"), [ast.Return(start)])))
            return label
        return hoist_plain(node)

    def hoist_plain(node: FunctionNode) -> str:
        body: list[ast.stmt] = (
            node.body if isinstance(node, ast.FunctionDef) else [at(node.body, ast.Return(node.body))]
        )
        body = lower_jumps(Desugar().visit(ast.Module(body, [])).body)
        declared = {
            kind: {n for x in in_scope(body) if isinstance(x, kind) for n in x.names}
            for kind in (ast.Global, ast.Nonlocal)
        }
        given = _signature(node.args).parameters
        local_names = frozenset([*given, *_bound_names(body)]).difference(*declared.values())
        private = private_variables(body, local_names)
        forget_temporaries(body, private.difference(given))  # `super()` reads one unseen
        label = define(node, local_names, declared[ast.Global])
        statements = [
            *OperatorCalls(hoist, class_name, private).block(body),
            at(body[-1], ast.Return(variable(RESULT, ast.Load()))),
        ]
        module.body.append(at(node, function(label, parameters("v"), statements)))
        return label

    outermost = hoist(root)
    for node in ast.walk(module):
        # Made-up nodes borrow positions, which need not nest as `compile` demands.
        if isinstance(node, ast.stmt | ast.expr | ast.arg | ast.keyword):
            node.end_lineno, node.col_offset, node.end_col_offset = node.lineno, 0, 0
    scope: dict[str, Any] = {"lt": operators, MARK: True}
    exec(compile(module, code.co_filename, "exec", dont_inherit=True), scope)
    for label, definition in definitions.items():
        definition.body, scope[label] = scope[label], definition
    if "locals" in code.co_names:
        definitions[outermost].variables = (*dict.fromkeys(code.co_varnames + code.co_cellvars + code.co_freevars),)
    return definitions[outermost]


class _Parameter(Parameter):
    """Allows the rewriter's own names, which are not identifiers."""

    def __init__(self, name: str, kind: Any, has_default: object = False) -> None:
        super().__init__("placeholder", kind, default=HAS_DEFAULT if has_default else Parameter.empty)
        self._name = name


def _signature(node: ast.arguments) -> Signature:
    kinds = [Parameter.POSITIONAL_ONLY] * len(node.posonlyargs) + [Parameter.POSITIONAL_OR_KEYWORD] * len(node.args)
    required = len(kinds) - len(node.defaults)
    found = [_Parameter(x.arg, kinds[n], n >= required) for n, x in enumerate(node.posonlyargs + node.args)]
    found += [_Parameter(x.arg, Parameter.VAR_POSITIONAL) for x in filter(None, [node.vararg])]
    found += [
        _Parameter(x.arg, Parameter.KEYWORD_ONLY, value)
        for x, value in zip(node.kwonlyargs, node.kw_defaults, strict=True)
    ]
    found += [_Parameter(x.arg, Parameter.VAR_KEYWORD) for x in filter(None, [node.kwarg])]
    return Signature(found)


def _bound_names(body: list[ast.stmt]) -> Iterator[str]:
    nodes = list(in_scope(body))
    private = {
        name
        for x in nodes
        if isinstance(x, Comprehension)
        for clause in x.generators
        for name in ast.walk(clause.target)
    }
    for node in nodes:
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load) and node not in private:
            yield node.id
        elif isinstance(node, ast.FunctionDef | ast.ExceptHandler) and node.name:
            yield node.name
        elif isinstance(node, ast.alias):
            yield imported_name(node)
