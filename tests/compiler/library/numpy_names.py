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
from lantern.compiler.library.numpy import complex_functions
from lantern.compiler.rewrite.source import find_function
from lantern.compiler.stage import rules
from tests.compiler.library.numpy_gaps import REFUSED, USABLE
from tests.compiler.library.numpy_table import table

MANUAL = Path(__file__).parents[3] / "docs" / "numpy.md"
NAMESPACES = {"np": np, "np.linalg": np.linalg, "np.fft": np.fft, "np.random": np.random}
NAMESPACES |= {"np.testing": np.testing, "np.emath": np.emath, "np.lib.stride_tricks": np.lib.stride_tricks}
OWNERS = {"ndarray": np.ndarray, "ufunc": np.ufunc}
OWNERS |= {"Generator": np.random.Generator, "RandomState": np.random.RandomState}
# Each of their names is on the page.
SURVEYED = "np", "np.linalg", "np.fft", "np.random", "ndarray", "Generator", "RandomState"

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


def uses(function):
    """The identities of the objects that a function names, and the names of the members that it uses."""
    scope = function.__builtins__ | function.__globals__ | captured_by(function)
    for node in ast.walk(syntax_of(function)):
        if (found := _resolve(node, scope)) is not None:
            for each in found if isinstance(found, tuple) else [found]:
                yield id(each)
                if getattr(each, "__module__", None) in ("builtins", operator.add.__module__):
                    yield f"__{each.__name__.strip('_')}__"
                elif isinstance(each, FunctionType) and each.__module__ == function.__module__ and each is not function:
                    yield from uses(each)
        elif isinstance(node, ast.Attribute):
            yield node.attr if isinstance(node.ctx, ast.Load) else f"__set_{node.attr}__"
        elif isinstance(node, ast.AugAssign):
            yield f"__i{_OPERATORS[type(node.op)]}__"
        elif isinstance(node, ast.Subscript):
            yield "__getitem__" if isinstance(node.ctx, ast.Load) else "__setitem__"
        elif type(node) in _OPERATORS:
            yield f"__{_OPERATORS[type(node)]}__"


def _is_known(x):
    return rules.find(x) or (not callable(x) and rules.importer_of(type(x)))


def _use_of(x):
    """A method's row stands for the function of `np.random` that is bound to the global generator."""
    return x.__name__ if isinstance(getattr(x, "__self__", None), np.random.RandomState) else id(x)


def registered():
    """By namespace or class: each name that the compiler knows, with what `uses` gives for it."""
    library.register()
    functions = {
        prefix: {name: _use_of(x) for name, x in vars(module).items() if name[0] != "_" and _is_known(x)}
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
            declared = rules.find(theirs)
            ours = rules.method_of(OWNERS[prefix], name) if prefix in OWNERS else declared and declared.implementation
            if theirs and ours:
                yield f"{prefix}.{name}", theirs, ours


def covered():
    """By namespace or class: the names that the compiler knows and that a row uses."""
    rows = [row for rows in table().values() for row in rows if row.expects in ("gradient", "value")]
    used = {use for row in rows for use in uses(row.function)}
    return {prefix: {name for name, use in names.items() if use in used} for prefix, names in registered().items()}


def public_names(prefix):
    names = dir(OWNERS[prefix]) if prefix in OWNERS else NAMESPACES[prefix].__all__
    return [name for name in names if name[0] != "_"]


def _listing(names):
    return ", ".join(f"`{name}`" for name in sorted(names, key=lambda name: (name.lower(), name)))


def _table_of(gaps, heading):
    rows = [
        f"| {'' if position else reason} | `{prefix}` | {_listing(names.split())} |".replace("|  |", "| |")
        for reason, group in gaps.items()
        for position, (prefix, names) in enumerate(group.items())
    ]
    return "\n".join([f"| {heading} | In | Names |", "| --- | --- | --- |", *rows, ""])


def current_manual():
    """docs/numpy.md, with the lists of names as the table and `numpy_gaps` have them."""
    parts = []
    for prefix, names in covered().items():
        if public := [name for name in names if name[0] != "_"]:
            parts.append(f"### `{prefix}` ({len(public)})\n\n{textwrap.fill(_listing(public), 120)}\n")
    admitted = textwrap.fill(_listing(complex_functions.FUNCTIONS), 120)
    parts += ["### Functions of `np` that take complex numbers\n", f"{admitted}\n"]
    parts += ["### Names that are not called\n", _table_of(USABLE, "Kind")]
    parts += ["## Names that are refused\n", _table_of(REFUSED, "Reason")]
    before, marker, _ = MANUAL.read_text().partition(" -->\n")
    return "\n".join([before + marker, *parts])


if __name__ == "__main__":
    MANUAL.write_text(current_manual())
