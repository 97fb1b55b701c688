"""Lantern in 300 lines: loops and recursion, differentiated and compiled to C++. from-scratch.md explains it."""

import ast
import builtins
import ctypes
import functools
import inspect
import itertools
import math
import os
import subprocess
import tempfile
import textwrap
from collections.abc import Callable, Iterable, Sequence
from types import FunctionType
from typing import Any, NamedTuple, NoReturn

# 1. The language has floats, the results of comparisons, and binary trees.


class Tree(NamedTuple):
    value: float
    left: "Tree | None" = None
    right: "Tree | None" = None


class Unsupported(Exception):
    """The program is outside the language."""


class Primitive(NamedTuple):
    takes: list[type]
    gives: type
    formula: str  # C++, in which {0} and {1} are the operands and {y} is the result
    slopes: Sequence[str] = ()  # the partial derivative for each operand


PRIMITIVES: dict[object, Primitive] = {
    "Add": Primitive([float, float], float, "{0}.x + {1}.x", ["1", "1"]),
    "Sub": Primitive([float, float], float, "{0}.x - {1}.x", ["1", "-1"]),
    "Mult": Primitive([float, float], float, "{0}.x * {1}.x", ["{1}.x", "{0}.x"]),
    "Div": Primitive([float, float], float, "{0}.x / {1}.x", ["1 / {1}.x", "-{y}.x / {1}.x"]),
    "USub": Primitive([float], float, "-{0}.x", ["-1"]),
    abs: Primitive([float], float, "std::abs({0}.x)", ["(({0}.x > 0) - ({0}.x < 0))"]),
    math.tanh: Primitive([float], float, "std::tanh({0}.x)", ["(1 - {y}.x * {y}.x)"]),
    "Lt": Primitive([float, float], bool, "{0}.x < {1}.x"),
    "Gt": Primitive([float, float], bool, "{0}.x > {1}.x"),
    "Eq": Primitive([float, float], bool, "{0}.x == {1}.x"),
    "is None": Primitive([Tree], bool, "{0} == nullptr"),
    ".value": Primitive([Tree], float, "node({0}).value"),
    ".left": Primitive([Tree], Tree, "node({0}).left"),
    ".right": Primitive([Tree], Tree, "node({0}).right"),
}

# 2. Rewriting cuts a function into blocks, and turns all that they do into calls of `lt`, which staging supplies.


class Scope(dict[str, Any]):
    def __missing__(self, name: str) -> NoReturn:
        raise Unsupported(f"`{name}` may have no value here")


def statement(text: str, origin: ast.AST) -> Any:
    """Parses new code and gives it the position of the user's, so that tracebacks show the user's line."""
    (parsed,) = ast.parse(text).body
    for node in ast.walk(parsed):
        ast.copy_location(node, origin)
    return parsed


def refuse(node: ast.stmt | ast.expr) -> NoReturn:
    raise Unsupported(f"line {node.lineno}: `{ast.unparse(node).splitlines()[0]}` is not supported")


class Rewriter:
    """Each block is a Python function of the scope `v`, and ends in `lt.return_`, `lt.jump` or `lt.if_`."""

    def __init__(self, function: FunctionType) -> None:
        lines, first_line = inspect.getsourcelines(function.__code__)
        (definition,) = ast.increment_lineno(ast.parse(textwrap.dedent("".join(lines))), first_line - 1).body
        self.variables, self.module = function.__code__.co_varnames, ast.Module(body=[], type_ignores=[])
        if not isinstance(definition, ast.FunctionDef) or definition.args.kwonlyargs:
            refuse(definition)
        body = self.block(definition.body, ending=statement("lt.return_(None)", definition.body[-1]))
        self.entry = self.define(definition.name, definition, body)

    def define(self, kind: str, origin: ast.stmt, body: list[ast.stmt]) -> str:
        definition = statement(f"def {kind}_{origin.lineno}(v): ...", origin)
        definition.body = body
        self.module.body.append(definition)
        return definition.name

    def block(self, statements: list[ast.stmt], ending: ast.stmt) -> list[ast.stmt]:
        """`ending` says where to go after the last statement."""
        if not statements:
            return [ending]
        first, *rest = statements
        match first:
            case ast.Pass() | ast.Expr(ast.Constant()):
                return self.block(rest, ending)
            case ast.Assign([ast.Name(name)], value):
                return [statement(f"v[{name!r}] = {self.expression(value)}", first), *self.block(rest, ending)]
            case ast.Return(value) if value:
                return [statement(f"lt.return_({self.expression(value)})", first)]
            case ast.If(test, body, orelse):
                join = statement(f"lt.jump({self.define('after', first, self.block(rest, ending))}, v)", test)
                return [self.branch(first, self.block(body, join), self.block(orelse, join))]
            case ast.While(test, body, orelse=[]):
                repeat = statement(f"lt.jump(loop_{first.lineno}, v)", test)
                self.define("loop", first, [self.branch(first, self.block(body, repeat), self.block(rest, ending))])
                return [repeat]
        refuse(first)

    def branch(self, origin: ast.If | ast.While, then: list[ast.stmt], otherwise: list[ast.stmt]) -> ast.stmt:
        arms = f"{self.define('then', origin, then)}, {self.define('else', origin, otherwise)}"
        return statement(f"lt.if_({self.expression(origin.test)}, {arms}, v)", origin.test)

    def expression(self, node: ast.expr) -> str:
        match node:
            case ast.Constant():
                return ast.unparse(node)
            case ast.Name(name):
                return f"v[{name!r}]" if name in self.variables else f"outside[{name!r}]"
            case ast.Attribute(ast.Name(name) as module, attribute) if name not in self.variables:
                return f"{self.expression(module)}.{attribute}"
            case ast.Attribute(tree, attribute):
                return f"lt.apply('.{attribute}', {self.expression(tree)})"
            case ast.Compare(tree, [ast.Is()], [ast.Constant(None)]):
                return f"lt.apply('is None', {self.expression(tree)})"
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return f"lt.apply({type(operator).__name__!r}, {self.expression(left)}, {self.expression(right)})"
            case ast.UnaryOp(operator, operand):
                return f"lt.apply({type(operator).__name__!r}, {self.expression(operand)})"
            case ast.Call(function, arguments, keywords=[]):
                return f"lt.call({', '.join(map(self.expression, [function, *arguments]))})"
        refuse(node)


# 3. Reverse mode: a step runs forward, then all the rest of the program runs, and then the step runs backward.


def nest(steps: list[tuple[str, str]]) -> str:
    """Each step is the C++ of its forward half and of its backward half, which go around the later steps."""
    text = ""
    for forward, backward in reversed(steps):
        rest = textwrap.indent(text, "    ") if forward.endswith("{") else text
        text = "\n".join(part for part in (forward, rest, backward) if part)
    return text


# 4. Staging runs the blocks on values that have a type but no contents. What is done to those becomes steps.

Block = Callable[[Scope], None]
CPP_TYPES = {float: "Num", bool: "bool", Tree: "Tree"}


class Value(NamedTuple):
    name: str
    type: type


def signature(name: str, parameters: Iterable[Value], last: str = "K k") -> str:
    return f"{name}({''.join(f'{CPP_TYPES[x.type]}& {x.name}, ' for x in parameters)}{last})"


class Stager:
    """The `lt` of rewritten code. Its methods add to `steps`, which are those of the block that is being staged."""

    def __init__(self) -> None:
        self.steps: list[tuple[str, str]] = []
        self.numbers = itertools.count()
        self.entries: dict[FunctionType, Block] = {}
        self.names: dict[tuple[object, ...], str] = {}
        self.functions: dict[str, str] = {}  # each body, by its signature

    def fresh(self, hint: str, kind: type) -> Value:
        return Value(f"{hint}_{next(self.numbers)}", kind)

    def staged(self, x: object) -> Value:
        if isinstance(x, Value):
            return x
        if type(x) is not float or not math.isfinite(x):
            raise Unsupported(f"{x!r} is not a finite float, such as 1.0")
        constant = self.fresh("c", float)
        self.steps.append((f"Num {constant.name} = {x!r};", ""))
        return constant

    def apply(self, operation: object, *operands: object) -> Value:
        primitive, values = PRIMITIVES.get(operation), [self.staged(x) for x in operands]
        if primitive is None or primitive.takes != [x.type for x in values]:
            raise Unsupported(f"`{operation}` is not supported on {' and '.join(x.type.__name__ for x in values)}")
        y, names = self.fresh("t", primitive.gives), [x.name for x in values]
        forward = f"{CPP_TYPES[y.type]} {y.name} = {primitive.formula.format(*names)};"
        slopes = [slope.format(*names, y=y.name) for slope in primitive.slopes]
        self.steps.append((forward, "\n".join(f"{names[i]}.d += {s} * {y.name}.d;" for i, s in enumerate(slopes))))
        return y

    def return_(self, result: object) -> None:
        if result is None or (value := self.staged(result)).type is not float:
            raise Unsupported("a function must return a float on every path")
        self.steps.append((f"k({value.name});", ""))

    def if_(self, condition: object, then: Block, otherwise: Block, v: Scope) -> None:
        if not isinstance(condition, Value) or condition.type is not bool:
            raise Unsupported("a condition must be a comparison")
        first, second = self.record(then, Scope(v)), self.record(otherwise, Scope(v))
        self.steps.append((f"if ({condition.name}) {{\n{first}\n}} else {{\n{second}\n}}", ""))

    def jump(self, block: Block, v: Scope) -> None:
        self.steps.append((f"{self.open_call(block, v)}k);", ""))

    def call(self, function: Any, *arguments: object) -> Value:
        if callable(function) and function in PRIMITIVES:
            return self.apply(function, *arguments)
        if not isinstance(function, FunctionType) or function.__name__ == "<lambda>":
            raise Unsupported(f"{function!r} is neither a primitive nor a function made by `def`")
        parameters = function.__code__.co_varnames[: function.__code__.co_argcount]
        if len(arguments) != len(parameters):
            raise Unsupported(f"{function.__name__} must be given exactly these arguments: ({', '.join(parameters)})")
        opening = self.open_call(self.entry_of(function), Scope(zip(parameters, arguments, strict=True)))
        y = self.fresh("t", float)
        self.steps += [(f"{opening}[&](Num& {y.name}) {{", "});"), ("enter();", "")]
        return y

    def entry_of(self, function: FunctionType) -> Block:
        if function not in self.entries:
            outside = vars(builtins) | function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
            rewriter, namespace = Rewriter(function), dict[str, Any](lt=self, outside=Scope(outside))
            exec(compile(rewriter.module, function.__code__.co_filename, "exec"), namespace)
            self.entries[function] = namespace[rewriter.entry]
        return self.entries[function]

    def open_call(self, block: Block, v: Scope) -> str:
        """A call, up to its continuation. The block becomes a C++ function once for each set of variables and types."""
        values = {name: self.staged(x) for name, x in v.items()}
        key = block, *((name, x.type) for name, x in values.items())
        if key not in self.names:
            self.names[key] = f"f{len(self.names)}_{block.__name__}"  # before the body, which may call it
            inner = Scope({name: self.fresh(name, x.type) for name, x in values.items()})
            head = signature(self.names[key], inner.values())
            self.functions[head] = self.record(block, inner)
        return f"{self.names[key]}({''.join(f'{x.name}, ' for x in values.values())}"

    def record(self, block: Block, v: Scope) -> str:
        outer, self.steps = self.steps, []
        block(v)
        inner, self.steps = self.steps, outer
        return textwrap.indent(nest(inner), "    ")


# 5. The C++ compiler makes machine code of the steps, and ctypes calls it.

PRELUDE = """#include <cmath>
#include <functional>
struct Num {
    double x, d = 0;  // a value and its adjoint
    Num(double x) : x(x) { if (!std::isfinite(x)) throw "a number is not finite"; }
};
using K = const std::function<void(Num&)>&;
using Tree = const struct Node*;
struct Node { double value; Tree left, right; };
const Node& node(Tree tree) { return tree ? *tree : throw "None has no attributes"; }
thread_local char* stack_base;
char* frame() { return (char*)__builtin_frame_address(0); }
void enter() { if (stack_base - frame() > 4'000'000) throw "the stack is full"; }"""


def source(function: Callable[..., float], *types: type) -> str:
    """The C++ that computes a function's value and gradient, for arguments of these types."""
    lt = Stager()
    arguments = [lt.fresh("argument", each) for each in types]
    main = lt.record(lambda v: lt.return_(lt.call(function, *arguments)), Scope())
    lines = [PRELUDE, *(f"void {head};" for head in lt.functions)]
    lines += [f"void {head} {{\n    enter();\n{body}\n}}" for head, body in reversed(lt.functions.items())]
    lines.append(f'extern "C" const char* {signature("run", arguments, "Num& result")} try {{')
    lines += ["    stack_base = frame();", "    K k = [&](Num& y) { result.x = y.x; y.d += 1; };"]
    return "\n".join([*lines, main, "    return nullptr;", "} catch (const char* error) { return error; }"])


@functools.cache
def load(text: str) -> Callable[..., bytes | None]:
    """With no fused multiply-adds, the C++ rounds as Python does, and so takes the same branches."""
    command = [*os.environ.get("CXX", "c++ -O2").split(), "-std=c++17", "-ffp-contract=off", "-shared", "-fPIC"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "-x", "c++", "-", "-o", f"{folder}/program.so"], input=text.encode(), check=True)
        return ctypes.CFUNCTYPE(ctypes.c_char_p)(("run", ctypes.CDLL(f"{folder}/program.so")))


class Node(ctypes.Structure):
    _fields_ = [("value", ctypes.c_double), ("left", ctypes.c_void_p), ("right", ctypes.c_void_p)]


def to_c(x: object) -> Any:
    if type(x) is float:
        return (ctypes.c_double * 2)(x, 0.0)  # a Num
    if isinstance(x, Tree) and type(x.value) is float:  # the cast keeps the node alive
        return ctypes.cast(ctypes.pointer(Node(x.value, to_c(x.left), to_c(x.right))), ctypes.c_void_p)
    if x is None:
        return ctypes.c_void_p()
    raise Unsupported(f"{x!r} is not a float, a Tree of floats or None")


def value_and_grad(function: Callable[..., float], *arguments: object) -> tuple[float, list[float]]:
    """Calls a function. Gives its value, and its derivative with respect to each argument that is a float."""
    inputs, result = [to_c(x) for x in arguments], to_c(0.0)
    run = load(source(function, *(float if type(x) is float else Tree for x in arguments)))
    if error := run(*map(ctypes.byref, [*inputs, result])):
        raise RuntimeError(error.decode())
    return result[0], [x[1] for x in inputs if isinstance(x, ctypes.Array)]


# 6. Two programs whose paths depend on their data: Newton's method, and a recursive neural network.


def root(a: float) -> float:
    x = a
    while abs(x * x - a) > 1e-12 * a:
        x = (x + a / x) / 2.0
    return x


def network(w: float, tree: Tree | None) -> float:
    if tree is None:
        return 0.0
    return math.tanh(w * (network(w, tree.left) + network(w, tree.right)) + tree.value)


if __name__ == "__main__":
    print(value_and_grad(root, 4.0))
    print(value_and_grad(network, 0.5, Tree(0.1, Tree(0.2), Tree(0.3, Tree(0.4)))))
