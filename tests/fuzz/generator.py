"""Writes a module that holds one random program and its inputs.

The module has `program`, which returns a float and then other values; `CALLS`, a list of argument tuples; and `ORDER`,
the highest derivative to check. At order 3, `MODES` gives the mode of each differentiation, innermost first.
"""

import itertools
import random

from tests.fuzz.expressions import Callee, Scope, expression, fill
from tests.fuzz.kernels import MATRIX_PRODUCTS
from tests.fuzz.statements import block, call_statement, declare, declare_read_only, indented, kernel, returning

PRELUDE = """\
from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from dataclasses import dataclass

import numpy as np


@dataclass
class Box:
    value: float
    data: np.ndarray


@dataclass
class Tree:
    value: float
    left: Tree | None
    right: Tree | None


@contextlib.contextmanager
def shifted(v):
    v[0] += 0.3
    try:
        yield v
    finally:
        v[1] *= 0.9


@dataclass
class Forgiving:
    v: np.ndarray

    def __enter__(self):
        return self.v

    def __exit__(self, kind, error, traceback):
        self.v[2] -= 0.1 if kind is None else 0.4
        return kind is IndexError
"""
# Every function has these, so that any expression can be written in it.
BASIC_KINDS = ("number", "vector", "int")
CONTAINER_KINDS = ("numbers", "vectors", "pair", "table", "box", "tree")
# The vectors' length in each call: tiny or past a SIMD register, and constant or not. A new length compiles again.
LENGTHS = [(3, 3, 3), (18, 18), (4, 3, 5, 4), (9, 21, 18)]
# The opposite modes run with checkpoints, which need a reverse mode to have any effect.
MODES = [each for each in itertools.product(("forward", "reverse"), repeat=3) if "forward" in each]


def generate(seed, composed=False, idioms=False):
    rng = random.Random(seed)
    order = 3 if composed else rng.choices([0, 1, 2], [25, 57, 18])[0]
    kinds = [*BASIC_KINDS, "vector"] + ["matrix"] * (rng.random() < 0.45)
    if order < 2 or (composed and rng.random() < 0.3):
        kinds += rng.sample(CONTAINER_KINDS[:-1], rng.choice([0, 0, 1, 1, 2])) + ["tree"] * (rng.random() < 0.2)
    helpers = rng.choices([0, 1, 2], [55, 40, 5] if composed else [40, 40, 20])[0]
    writers = rng.choices([plain_helper, recursive_helper], k=helpers)
    callees, definitions = [], []
    for number, write in enumerate(writers + [tree_helper] * ("tree" in kinds)):
        result = rng.choice(["number", "number", "vector"])
        scope = Scope(rng, {}, list(callees), (result,), has_idioms=idioms)
        extra = rng.choice([(), (), ("vector",), (rng.choice(CONTAINER_KINDS[:-1]),)])
        extra += ("matrix",) * ("matrix" in kinds and rng.random() < 0.7)
        callee, lines = write(scope, f"helper{number}", (*BASIC_KINDS, *extra))
        callees.append(callee)
        definitions.append(lines)
    definitions.append(main_function(rng, kinds, callees, is_short=composed, has_idioms=idioms))
    (lengths,) = rng.choices(LENGTHS, [60, 28, 6, 6] if composed else [35, 20, 30, 15])
    calls = [arguments(rng, kinds, length, may_alias=order == 0) for length in lengths]
    if composed:
        definitions.append([f"MODES = {rng.choice(MODES)}"])
    definitions.append([f"ORDER = {order}", "CALLS = [", *indented(f"{each}," for each in calls), "]"])
    return "\n\n".join([PRELUDE, *("\n".join(lines) + "\n" for lines in definitions)])


def header(scope, name, kinds):
    names = [(declare_read_only if kind in ("depth", "tree") else declare)(scope, kind) for kind in kinds]
    return f"def {name}({', '.join(names)}):"


def main_function(rng, kinds, callees, is_short, has_idioms):
    """A third derivative is some thirty times the size of its function, so that one is kept short."""
    others = rng.choices(["number", "number", "int", "vector", "numbers"], k=2)
    scope = Scope(rng, {}, callees, ("loss", *others), has_idioms=has_idioms)
    first_line = header(scope, "program", kinds)
    body = block(scope, rng.randint(1, 2) if is_short else rng.randint(2, 6))
    for callee in list(callees[-2:]):
        body += call_statement(scope, callee) or []
    body += block(scope, rng.randint(0, 1) if is_short else rng.randint(1, 4))
    return [first_line, *indented([*body, returning(scope, summarise=True)])]


def plain_helper(scope, name, kinds):
    first_line = header(scope, name, kinds)
    body = [*block(scope, scope.random.randint(1, 4)), returning(scope, summarise=True)]
    return Callee(name, kinds, scope.result[0]), [first_line, *indented(body)]


def recursive_helper(scope, name, kinds):
    first_line = header(scope, name, ("depth", *kinds))
    depth = next(iter(scope.kinds))
    body = recursion(
        scope, name, kinds, f"{depth} <= 0", [f"{depth} - 1", f"{depth} - 2"][: scope.random.randint(1, 2)]
    )
    return Callee(name, ("depth", *kinds), scope.result[0]), [first_line, *indented(body)]


def tree_helper(scope, name, kinds):
    first_line = header(scope, name, ("tree", *kinds))
    tree = next(iter(scope.kinds))
    body = recursion(scope, name, kinds, f"{tree}.left is None", [f"{tree}.left", f"{tree}.right"])
    return Callee(name, ("tree", *kinds), scope.result[0]), [first_line, *indented(body)]


def recursion(scope, name, kinds, base_case, smaller_problems):
    lines = [f"if {base_case}:", f"    {returning(scope)}", *block(scope, scope.random.randint(0, 2))]
    if "matrix" in kinds:
        lines += kernel(scope, MATRIX_PRODUCTS)
    for smaller in smaller_problems:
        rest = ", ".join(expression(scope, kind, scope.random.randint(0, 1)) for kind in kinds)
        if scope.chance(0.2):
            loop = fill(scope, ["for _ in range({int} % 3):", "if {condition}:"], 0)
            lines += [loop, f"    {name}({smaller}, {rest})"]
        else:
            lines.append(f"{declare(scope, scope.result[0])} = {name}({smaller}, {rest})")
    return [*lines, *block(scope, scope.random.randint(0, 2)), returning(scope, summarise=True)]


def arguments(rng, kinds, length, may_alias):
    texts = [argument(rng, kind, length) for kind in kinds]
    if may_alias and rng.random() < 0.25:
        texts[1], texts[3] = f"(same := {texts[1]})", "same"
    return f"({', '.join(texts)})"


def argument(rng, kind, length, depth=3):
    def some(item_kind, count):
        return ", ".join(argument(rng, item_kind, length, depth - 1) for _ in range(count))

    match kind:
        case "number":
            return f"{rng.uniform(-1.5, 1.5):.4f}"
        case "int":
            return str(rng.randint(0, 4))
        case "vector":
            return f"np.array([{some('number', length)}])"
        case "matrix":
            return f"np.array([{some('vector', length)}])"
        case "numbers" | "vectors":
            return f"[{some(kind.removesuffix('s'), rng.randint(1, 3))}]"
        case "pair":
            return f"({some('number', 1)}, {some('vector', 1)})"
        case "table":
            return f"{{'scale': {some('number', 1)}, 'row': {some('vector', 1)}}}"
        case "box":
            return f"Box({some('number', 1)}, {some('vector', 1)})"
    is_leaf = depth == 0 or rng.random() < 0.25
    return f"Tree({some('number', 1)}, {'None, None' if is_leaf else some('tree', 2)})"
