"""Turns each statement and expression into calls of staging's operators, `lt.*`. Variables live in the scope `v`."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from lantern.compiler.rewrite.jumps import StoppableFor
from lantern.compiler.rewrite.liveness import Forget
from lantern.compiler.rewrite.sugar import Comprehension, comprehension_function
from lantern.compiler.rewrite.syntax import (
    INTRINSIC,
    FunctionNode,
    Managed,
    Unsupported,
    assign,
    at,
    function,
    load,
    parameters,
)

Statements = list[ast.stmt]

_SYMBOLS: dict[type, str] = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"}
_SYMBOLS |= {ast.Pow: "**", ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>"}
_SYMBOLS |= {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^"}
_SYMBOLS |= {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_SYMBOLS |= {ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"}
_SYMBOLS |= {ast.USub: "-", ast.UAdd: "+", ast.Invert: "~", ast.Not: "not"}
_REFUSED = {
    ast.Yield: ("using the value of `yield`", "pass what the generator needs as an argument"),
    ast.YieldFrom: ("using the value of `yield from`", "yield that value too"),
    ast.Raise: ("`raise` with no exception, outside `except`,", "name the exception"),
    ast.TryStar: ("`except*`", "use `except`"),
    ast.AsyncFunctionDef: ("`async def`", "use a plain function"),
    ast.ClassDef: ("defining a class", "define it outside the function"),
}


def lt(name: str, *arguments: Any) -> ast.Call:
    wrapped = [x if isinstance(x, ast.expr) else ast.Constant(x) for x in arguments]
    return ast.Call(ast.Attribute(load("lt"), name, ast.Load()), wrapped, [])


def variable(name: str, context: ast.expr_context) -> ast.Subscript:
    return ast.Subscript(load("v"), ast.Constant(name), context)


def _tuple(items: Sequence[ast.expr]) -> ast.Tuple:
    return ast.Tuple(list(items), ast.Load())


def _later(value: ast.expr) -> ast.Lambda:
    return ast.Lambda(parameters(), value)


def _unsupported(node: ast.stmt | ast.expr) -> Unsupported:
    what, remedy = _REFUSED.get(
        type(node), (f"the syntax `{type(node).__name__}`", "move it out of the compiled function")
    )
    return Unsupported(node.lineno, f"{what} is not supported in compiled code", remedy)


def _reads_only_sizes(expression: ast.expr, name: str) -> bool:
    nodes = list(ast.walk(expression))
    measured = [each.value for each in nodes if isinstance(each, ast.Attribute) and each.attr in ("shape", "size")]
    return all(each in measured for each in nodes if isinstance(each, ast.Name) and each.id == name)


class OperatorCalls:
    """`hoist` rewrites a nested function and returns the global name of its definition."""

    def __init__(self, hoist: Callable[[FunctionNode], str], class_name: str, private: frozenset[str]) -> None:
        self.hoist, self.class_name, self.private = hoist, class_name, private
        self.numbers = itertools.count(1)
        self.handled: list[str] = []  # the names of the exceptions of the enclosing handlers

    def block(self, body: Statements) -> Statements:
        found: Statements = []
        pending = body[::-1]
        while pending:
            node = pending.pop()
            if pending and (pair := self.made_and_shaped(node, pending[-1])):
                found += pair
                pending.pop()
            else:
                found += [at(node, each) for each in self.statement(node)]
        return found

    def made_and_shaped(self, first: ast.stmt, second: ast.stmt) -> Statements:
        """In `x = f(...)` and then `x.shape = ...`, a new array has no other name, so only `x` has to change."""
        match first, second:
            case (
                ast.Assign([ast.Name(name) as target], ast.Call() as made),
                ast.Assign([ast.Attribute(ast.Name(owner), "shape")], shape),
            ) if name == owner and name in self.private and _reads_only_sizes(shape, name):
                held, pair = self.hold(at(made, self.call(made, "call_noting_novelty")), first)
                value, is_new = (ast.Subscript(pair, ast.Constant(n), ast.Load()) for n in range(2))
                shaped = ast.Expr(lt("set_shape", load("v"), name, is_new, self.expression(shape)))
                return [*(at(first, each) for each in [held, *self.store(target, value)]), at(second, shaped)]
        return []

    def statement(self, node: ast.stmt) -> Statements:
        match node:
            case ast.Expr():
                return [] if isinstance(node.value, ast.Constant) else [ast.Expr(self.expression(node.value))]
            case ast.Assign([ast.Name(name)], ast.BinOp(ast.Name(first), ast.Add() | ast.Sub() as op, term)) if (
                first == name
            ):
                return [ast.Expr(lt("accumulate", load("v"), name, _SYMBOLS[type(op)], _later(self.expression(term))))]
            case ast.AugAssign(ast.Name(name), ast.Add() | ast.Sub() as op, term):
                symbol = _SYMBOLS[type(op)] + "="
                return [ast.Expr(lt("accumulate", load("v"), name, symbol, _later(self.expression(term))))]
            case ast.Assign([target], value) | ast.AnnAssign(target=target, value=ast.expr() as value):
                return self.store(target, self.expression(value))
            case ast.Assign():
                held, value = self.hold(self.expression(node.value), node)
                return [held, *(each for target in node.targets for each in self.store(target, value))]
            case ast.AugAssign():
                return self.update(node)
            case ast.Delete():
                return [each for target in node.targets for each in self.delete(target)]
            case ast.If():
                arms = [self.body("then", node.body), *([self.body("otherwise", node.orelse)] if node.orelse else [])]
                return [*arms, ast.Expr(lt("if_", self.test(node.test), *(load(arm.name) for arm in arms)))]
            case ast.While():
                body = self.body("body", node.body)
                return [body, ast.Expr(lt("while_", _later(self.test(node.test)), load(body.name)))]
            case ast.For():
                body = self.body("body", node.body, "item")
                body.body[:0] = [at(node, each) for each in self.store(node.target, load("item"))]
                stopped = [_later(variable(node.flag, ast.Load()))] if isinstance(node, StoppableFor) else []
                return [body, ast.Expr(lt("for_", self.expression(node.iter), load(body.name), *stopped))]
            case ast.Raise(exc=ast.expr() as error):
                return [ast.Expr(lt("raise_", *map(self.expression, filter(None, [error, node.cause]))))]
            case ast.Raise() if self.handled:
                return [ast.Expr(lt("raise_", load(self.handled[-1])))]
            case Managed():
                body, suppressed = (
                    self.body("body", node.body, "entered"),
                    self.body("suppressed", node.handlers[0].body),
                )
                if node.item.optional_vars:
                    body.body[:0] = [at(node, each) for each in self.store(node.item.optional_vars, load("entered"))]
                manager = self.expression(node.item.context_expr)
                return [body, suppressed, ast.Expr(lt("with_", manager, load(body.name), load(suppressed.name)))]
            case ast.Try(handlers=[]):
                arms = [self.body("body", node.body), self.body("final", node.finalbody)]
                return [*arms, ast.Expr(lt("finally_", *(load(arm.name) for arm in arms)))]
            case ast.Try():
                return self.try_except(node)
            case ast.FunctionDef():
                value = self.closure(node)
                for decorator in reversed(node.decorator_list):
                    value = lt("call", self.expression(decorator), value)
                return [ast.Assign([variable(node.name, ast.Store())], value)]
            case ast.Import() | ast.ImportFrom():
                module: Any = getattr(node, "module", None)
                if level := getattr(node, "level", 0):
                    module = lt("absolute_name", variable("__package__", ast.Load()), "." * level + (module or ""))
                return [
                    ast.Assign(
                        [variable(imported_name(each), ast.Store())],
                        lt("import_", module, each.name, bool(each.asname)),
                    )
                    for each in node.names
                ]
            case Forget():
                return [ast.Expr(lt("forget", load("v"), *node.names))]
            case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign():
                return []
        raise _unsupported(node)

    def body(self, purpose: str, statements: Statements, *names: str) -> ast.FunctionDef:
        return function(f"{purpose}{next(self.numbers)}", parameters(*names), self.block(statements))

    def try_except(self, node: ast.Try) -> Statements:
        arms = [self.body("body", node.body), self.body("otherwise", node.orelse)]
        operands: list[ast.expr] = [load(arm.name) for arm in arms]
        for clause in node.handlers:
            self.handled.append(f"error{next(self.numbers)}")
            arms.append(handler := self.body("handler", clause.body, self.handled[-1]))
            error = load(self.handled.pop())
            if clause.name:
                handler.body.insert(0, ast.Assign([variable(clause.name, ast.Store())], error))
                handler.body.append(ast.Expr(lt("forget", load("v"), clause.name)))
            named = self.expression(clause.type) if clause.type else lt("builtin", "BaseException")
            operands.append(_tuple([named, load(handler.name)]))
        return [*arms, ast.Expr(lt("try_", *operands))]

    def hold(self, value: ast.expr, like: ast.AST) -> tuple[ast.stmt, ast.expr]:
        """Evaluate an expression now, to use it later."""
        name = f"t{next(self.numbers)}"
        return assign(name, value, like), load(name)

    def store(self, target: ast.expr, value: ast.expr) -> Statements:
        if isinstance(target, ast.Name):
            return [ast.Assign([variable(target.id, ast.Store())], value)]
        if isinstance(target, ast.Starred):
            return self.store(target.value, value)
        if isinstance(target, ast.Tuple | ast.List):
            star = next((n for n, each in enumerate(target.elts) if isinstance(each, ast.Starred)), None)
            first, items = self.hold(lt("unpack", value, len(target.elts), star), target)
            parts = [
                self.store(each, ast.Subscript(items, ast.Constant(n), ast.Load()))
                for n, each in enumerate(target.elts)
            ]
            return [first, *itertools.chain(*parts)]
        first, value = self.hold(value, target)
        kind, owner, key = self.place(target)
        return [first, ast.Expr(lt(f"set_{kind}", owner, key, value))]

    def place(self, node: ast.expr) -> tuple[str, ast.expr, ast.expr]:
        if isinstance(node, ast.Subscript):
            return "item", self.expression(node.value), self.expression(node.slice)
        assert isinstance(node, ast.Attribute)
        private = self.class_name and node.attr.startswith("__") and not node.attr.endswith("__")
        name = f"_{self.class_name.lstrip('_')}{node.attr}" if private else node.attr
        return "attribute", self.expression(node.value), ast.Constant(name)

    def update(self, node: ast.AugAssign) -> Statements:
        symbol, value = _SYMBOLS[type(node.op)], self.expression(node.value)
        if isinstance(node.target, ast.Name):
            return self.store(node.target, lt("update", symbol, variable(node.target.id, ast.Load()), value))
        kind, owner, key = self.place(node.target)
        (first, owner), (second, key) = self.hold(owner, node), self.hold(key, node)
        return [
            first,
            second,
            ast.Expr(lt(f"set_{kind}", owner, key, lt("update", symbol, lt(f"get_{kind}", owner, key), value))),
        ]

    def delete(self, target: ast.expr) -> Statements:
        if isinstance(target, ast.Name):
            return [ast.Delete([variable(target.id, ast.Del())])]
        if isinstance(target, ast.Tuple | ast.List):
            return [each for item in target.elts for each in self.delete(item)]
        kind, owner, key = self.place(target)
        return [ast.Expr(lt(f"delete_{kind}", owner, key))]

    def test(self, node: ast.expr) -> ast.expr:
        """Where only the truth of `a and b` matters, operands of unlike types need not meet."""
        if isinstance(node, ast.BoolOp):
            return at(node, self.chain(node, lambda operand: lt("truth", self.test(operand))))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return at(node, lt("unary", "not", self.test(node.operand)))
        return self.expression(node)

    def chain(self, node: ast.BoolOp, rewrite: Callable[[ast.expr], ast.expr]) -> ast.expr:
        *operands, result = map(rewrite, node.values)
        for operand in reversed(operands):
            result = lt("and_" if isinstance(node.op, ast.And) else "or_", operand, _later(result))
        return result

    def expression(self, node: ast.expr) -> ast.expr:
        return at(node, self.rewritten(node))

    def rewritten(self, node: ast.expr) -> ast.expr:
        each = self.expression
        match node:
            case ast.Constant():
                return node
            case ast.Name():
                return variable(node.id, ast.Load())
            case ast.NamedExpr():
                return lt("assign", load("v"), node.target.id, each(node.value))
            case ast.BinOp():
                return lt("binary", _SYMBOLS[type(node.op)], each(node.left), each(node.right))
            case ast.UnaryOp():
                return (
                    self.test(node)
                    if isinstance(node.op, ast.Not)
                    else lt("unary", _SYMBOLS[type(node.op)], each(node.operand))
                )
            case ast.Compare():
                return self.comparison(node)
            case ast.BoolOp():
                return self.chain(node, each)
            case ast.IfExp():
                return lt("if_", self.test(node.test), _later(each(node.body)), _later(each(node.orelse)))
            case ast.Attribute() | ast.Subscript():
                kind, owner, key = self.place(node)
                return lt(f"get_{kind}", owner, key)
            case ast.Slice():
                return lt("slice_", *(each(part) if part else None for part in (node.lower, node.upper, node.step)))
            case ast.Starred():
                return ast.Starred(lt("items", each(node.value)), ast.Load())
            case ast.Tuple():
                return _tuple([each(item) for item in node.elts])
            case ast.List():
                return lt("list_", *map(each, node.elts))
            case ast.Set():
                return lt("call", lt("builtin", "set"), _tuple([each(item) for item in node.elts]))
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                entries = [_tuple([each(k), each(x)]) if k else lt("unpacked", each(x)) for k, x in pairs]
                return lt("dict_", *entries)
            case ast.Call():
                return self.call(node)
            case ast.JoinedStr():
                return lt("join", *map(each, node.values))
            case ast.FormattedValue():
                return lt(
                    "format_", each(node.value), node.conversion, each(node.format_spec) if node.format_spec else ""
                )
            case ast.Lambda():
                return self.closure(node)
            case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
                return self.comprehension(node)
        raise _unsupported(node)

    def comparison(self, node: ast.Compare) -> ast.expr:
        each, symbols = self.expression, [_SYMBOLS[type(op)] for op in node.ops]
        match symbols, node.comparators:
            case ["in" | "not in" as symbol], [ast.Set(members)]:  # nothing can change this set or see its type
                return lt("compare", symbol, each(node.left), lt("members", *map(each, members)))
            case [symbol], [right]:
                return lt("compare", symbol, each(node.left), each(right))
        pairs = zip(symbols, node.comparators, strict=True)
        links = [_tuple([ast.Constant(symbol), _later(each(x))]) for symbol, x in pairs]
        return lt("compare_chain", each(node.left), *links)

    def call(self, node: ast.Call, operator: str = "call") -> ast.expr:
        arguments = [self.expression(each) for each in node.args]
        if isinstance(node.func, ast.Name) and node.func.id.startswith(INTRINSIC):
            return lt(node.func.id.removeprefix(INTRINSIC), *arguments)
        call = lt(operator, self.expression(node.func), *arguments)
        for keyword in node.keywords:
            value = self.expression(keyword.value)
            call.keywords.append(ast.keyword(keyword.arg, value if keyword.arg else lt("keywords", value)))
        return call

    def closure(self, node: FunctionNode) -> ast.expr:
        signature = node.args
        positional = (signature.posonlyargs + signature.args)[::-1]
        defaults = [*zip(positional, signature.defaults[::-1], strict=False)][::-1]
        defaults += [
            (name, value) for name, value in zip(signature.kwonlyargs, signature.kw_defaults, strict=True) if value
        ]
        pairs = [_tuple([ast.Constant(name.arg), self.expression(value)]) for name, value in defaults]
        return lt("function", load(self.hoist(node)), load("v"), *pairs)

    def comprehension(self, node: Comprehension) -> ast.expr:
        operator = "generator" if isinstance(node, ast.GeneratorExp) else "call"
        iterable = self.expression(node.generators[0].iter)
        return lt(operator, self.closure(comprehension_function(node)), iterable)


def imported_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
