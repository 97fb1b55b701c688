"""Which of NumPy's names the table's rows use, and which the compiler knows. Run it to update docs/numpy.md."""

import ast
import functools
import inspect
import operator
import re
import textwrap
from pathlib import Path
from types import FunctionType, ModuleType

import numpy as np

from lantern.compiler import library
from lantern.compiler.rewrite.source import find_function
from lantern.compiler.stage import rules
from tests.compiler.library.numpy_table import table

MANUAL = Path(__file__).parents[3] / "docs" / "numpy.md"
NAMESPACES = {"np": np, "np.linalg": np.linalg, "np.random": np.random}
OWNERS = {"ndarray": np.ndarray, "ufunc": np.ufunc, "Generator": np.random.Generator}

_OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod"},
    **{ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and"},
    **{ast.BitOr: "or", ast.BitXor: "xor", ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Eq: "eq"},
    **{ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.In: "contains"},
    **{ast.comprehension: "iter", ast.For: "iter"},
}


@functools.cache
def syntax_of(function):
    return find_function(function.__code__, function.__globals__)[0]


def captured_by(function):
    return inspect.getclosurevars(function).nonlocals


def source_of(function):
    """A short name for a row."""
    node = syntax_of(function)
    captures = [f"{name}={getattr(x, '__name__', x)}" for name, x in captured_by(function).items()]
    return ", ".join([ast.unparse(node.body) if isinstance(node, ast.Lambda) else node.name, *captures])


def _resolve(node, scope):
    if isinstance(node, ast.Attribute) and isinstance(owner := _resolve(node.value, scope), ModuleType):
        return getattr(owner, node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def _uses(function):
    """The identities of the objects that a function names, and the names of the members that it uses."""
    scope = function.__builtins__ | function.__globals__ | captured_by(function)
    for node in ast.walk(syntax_of(function)):
        if (found := _resolve(node, scope)) is not None:
            for each in found if isinstance(found, tuple) else [found]:
                yield id(each)
                if getattr(each, "__module__", None) in ("builtins", operator.add.__module__):
                    yield f"__{each.__name__.strip('_')}__"
                elif isinstance(each, FunctionType) and each.__module__ == function.__module__ and each is not function:
                    yield from _uses(each)
        elif isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.AugAssign):
            yield f"__i{_OPERATORS[type(node.op)]}__"
        elif isinstance(node, ast.Subscript):
            yield "__getitem__" if isinstance(node.ctx, ast.Load) else "__setitem__"
        elif type(node) in _OPERATORS:
            yield f"__{_OPERATORS[type(node)]}__"


def registered():
    """By namespace or class: each name that the compiler knows, with what `_uses` gives for it."""
    library.register()
    functions = {
        prefix: {name: id(x) for name, x in vars(module).items() if name[0] != "_" and rules.find(x)}
        for prefix, module in NAMESPACES.items()
    }
    # An operator's row stands for its reflection too.
    members = {
        prefix: {
            name: re.sub("^__r(?!shift|ound)", "__", name)
            for _, owner, name in (key for key in rules._declarations if isinstance(key, tuple) and len(key) == 3)
            if issubclass(cls, owner) and owner is not object
        }
        for prefix, cls in OWNERS.items()
    }
    return functions | members


def implementations():
    """Each known function and method: its name, NumPy's own, and Lantern's."""
    for prefix, names in registered().items():
        for name in names:
            theirs = getattr((NAMESPACES | OWNERS)[prefix], name, None)
            ours = rules.method_of(OWNERS[prefix], name) if prefix in OWNERS else rules.find(theirs).implementation
            if theirs and ours:
                yield f"{prefix}.{name}", theirs, ours


def covered():
    """By namespace or class: the names that the compiler knows and that a row uses."""
    rows = [row for rows in table().values() for row in rows if row.expects in ("gradient", "value")]
    used = {use for row in rows for use in _uses(row.function)}
    return {prefix: {name for name, use in names.items() if use in used} for prefix, names in registered().items()}


def current_manual():
    """docs/numpy.md, with the list of names as the table has it."""
    parts = []
    for prefix, names in covered().items():
        if public := sorted((name for name in names if name[0] != "_"), key=lambda name: (name.lower(), name)):
            listing = textwrap.fill(", ".join(f"`{name}`" for name in public), 120)
            parts.append(f"### `{prefix}` ({len(public)})\n\n{listing}\n")
    before, marker, _ = MANUAL.read_text().partition(" -->\n")
    return "\n".join([before + marker, *parts])


if __name__ == "__main__":
    MANUAL.write_text(current_manual())
