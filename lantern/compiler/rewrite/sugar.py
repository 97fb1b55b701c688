"""Spells `match`, `assert`, `with` and `finally` with simpler syntax, and comprehensions as functions."""

from __future__ import annotations

import ast
import itertools

from lantern.compiler.rewrite.generators import CONSUMER, hand_over
from lantern.compiler.rewrite.syntax import (
    Managed,
    Unsupported,
    assign,
    at,
    builtin,
    function,
    intrinsic,
    load,
    negate,
    parameters,
)

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Desugar(ast.NodeTransformer):
    """Nested functions are left for their own turn."""

    def __init__(self) -> None:
        self.numbers = itertools.count(1)

    def temporary(self, purpose: str) -> str:
        return f".{purpose}{next(self.numbers)}"

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_Lambda = visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = visit_FunctionDef

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        error = ast.Call(builtin("AssertionError"), [node.msg] if node.msg else [], [])
        return self.visit(
            at(node, ast.If(negate(node.test), [ast.Raise(error, None)], []) if __debug__ else ast.Pass())
        )

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """Each then has handlers or a `finally`, and not both."""
        if node.handlers and node.finalbody:
            node = at(
                node, ast.Try([at(node, ast.Try(node.body, node.handlers, node.orelse, []))], [], [], node.finalbody)
            )
        return self.generic_visit(node)

    def visit_With(self, node: ast.With) -> ast.AST:
        body = node.body
        for item in reversed(node.items):
            managed = Managed(body, [ast.ExceptHandler(None, None, [])], [], [])
            managed.item = item
            body = [at(node, managed)]
        return self.generic_visit(body[0])

    def visit_Match(self, node: ast.Match) -> list[ast.AST]:
        subject = self.temporary("subject")
        chain: list[ast.stmt] = []
        for case in reversed(node.cases):
            bindings: list[ast.expr] = []
            tests = [self.pattern(case.pattern, load(subject), bindings), *bindings, *filter(None, [case.guard])]
            chain = [at(case.pattern, ast.If(_all(tests), case.body, chain))]
        return [self.visit(each) for each in [assign(subject, node.subject, node), *chain]]

    def pattern(self, node: ast.pattern, subject: ast.expr, bindings: list[ast.expr]) -> ast.expr:
        """The test for a pattern. Names are bound only once all of it has matched."""

        def each(patterns: list[ast.pattern], subjects: list[ast.expr]) -> list[ast.expr]:
            return [self.pattern(*pair, bindings) for pair in zip(patterns, subjects, strict=True)]

        def bind(name: str | None, value: ast.expr) -> None:
            if name:
                bindings.append(intrinsic("matched", ast.NamedExpr(ast.Name(name, ast.Store()), value)))

        match node:
            case ast.MatchValue():
                return ast.Compare(subject, [ast.Eq()], [node.value])
            case ast.MatchSingleton():
                return ast.Compare(subject, [ast.Is()], [ast.Constant(node.value)])
            case ast.MatchAs():
                bind(node.name, subject)
                return self.pattern(node.pattern, subject, bindings) if node.pattern else ast.Constant(True)
            case ast.MatchOr():
                options = []
                for option in node.patterns:
                    own: list[ast.expr] = []
                    options.append(_all([self.pattern(option, subject, own), *own]))
                return ast.BoolOp(ast.Or(), options)
            case ast.MatchSequence():
                count = len(node.patterns)
                star = next((n for n, item in enumerate(node.patterns) if isinstance(item, ast.MatchStar)), count)
                tests: list[ast.expr] = [
                    intrinsic("is_sequence", subject, ast.Constant(count - (star < count)), ast.Constant(star < count))
                ]
                for n, item in enumerate(node.patterns):
                    if isinstance(item, ast.MatchStar):
                        rest = ast.Subscript(
                            subject, ast.Slice(ast.Constant(n), ast.Constant(n + 1 - count or None)), ast.Load()
                        )
                        bind(item.name, ast.List([ast.Starred(rest, ast.Load())], ast.Load()))
                    else:
                        tests += each(
                            [item], [ast.Subscript(subject, ast.Constant(n if n < star else n - count), ast.Load())]
                        )
                return _all(tests)
            case ast.MatchClass():
                fields: list[ast.expr] = [
                    intrinsic("match_field", subject, node.cls, ast.Constant(n)) for n in range(len(node.patterns))
                ]
                fields += [ast.Attribute(subject, name, ast.Load()) for name in node.kwd_attrs]
                return _all(
                    [intrinsic("is_instance", subject, node.cls), *each(node.patterns + node.kwd_patterns, fields)]
                )
        raise Unsupported(node.lineno, "a mapping pattern is not supported", "test the keys with `in`")


def _all(tests: list[ast.expr]) -> ast.expr:
    return tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)


def comprehension_function(node: Comprehension) -> ast.FunctionDef:
    """A function of the first iterable. A generator's also takes a consumer."""
    collected = load(".collected")
    innermost: ast.stmt
    start: ast.expr | None
    if isinstance(node, ast.GeneratorExp):
        name, start = "<genexpr>", None
        innermost = hand_over("yield_", node.elt)
    elif isinstance(node, ast.ListComp):
        name, start = "<listcomp>", ast.List([], ast.Load())
        innermost = ast.Expr(ast.Call(ast.Attribute(collected, "append", ast.Load()), [node.elt], []))
    elif isinstance(node, ast.SetComp):
        name, start = "<setcomp>", ast.Call(builtin("set"), [], [])
        innermost = ast.Expr(ast.Call(ast.Attribute(collected, "add", ast.Load()), [node.elt], []))
    else:
        name, start = "<dictcomp>", ast.Dict([], [])
        innermost = ast.Expr(intrinsic("set_item", collected, node.key, node.value))
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            innermost = ast.If(test, [innermost], [])
        innermost = ast.For(
            clause.target, load(".iterable") if clause is node.generators[0] else clause.iter, [innermost], []
        )
    body: list[ast.stmt] = [innermost, ast.Return(ast.Constant(False))]
    if start is not None:
        body = [assign(".collected", start, node), innermost, ast.Return(collected)]
    if outer := [each.target.id for each in ast.walk(node) if isinstance(each, ast.NamedExpr)]:
        body.insert(0, ast.Nonlocal(outer))
    arguments = parameters(".iterable", *[CONSUMER] * (start is None))
    return at(node, function(name, arguments, [at(node, statement) for statement in body]))
