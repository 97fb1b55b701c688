"""Random expressions of a wanted kind, as source text.

The kinds keep a program free of accidental errors. Every `vector` has the same length, which is at least 3, and a
`matrix` is square with that side. `numbers` and `vectors` are lists that are never empty. A `number` is an int, a float
or a NumPy float, and may change from one to another.
"""

import dataclasses
import random

ERROR_RATE = 0.012
# Enough to fill a buffer that holds a chunk of iterations.
MANY_TRIPS = 270


@dataclasses.dataclass(frozen=True)
class Callee:
    name: str
    parameters: tuple[str, ...]
    result: str


@dataclasses.dataclass
class Scope:
    """What the code being written may use."""

    random: random.Random
    kinds: dict[str, str]
    callees: list[Callee]
    result: tuple[str, ...]
    in_loop: bool = False
    has_idioms: bool = False  # exceptions, managers, generators and collections that live at run time
    in_generator: bool = False
    # Loop counters and recursion depths: nothing assigns them, so every program ends.
    read_only: frozenset[str] = frozenset()
    assigned: set[str] = dataclasses.field(default_factory=set)

    def inner(self, **changes):
        return dataclasses.replace(self, **{"kinds": dict(self.kinds), "callees": list(self.callees), **changes})

    def names(self, kind):
        return [name for name, its_kind in self.kinds.items() if its_kind == kind]

    def chance(self, probability):
        return self.random.random() < probability


# In a template, `{kind}` is any expression of the kind and `{$kind}` is a variable. Repeats weight the choice.
PLACES = {
    "number": [
        *["{$vector}[{index}]"] * 3,
        "{$matrix}[{index}, {index}]",
        "{$matrix}[{index}][{index}]",
        "{$numbers}[-1]",
        "{$numbers}[0]",
        "{$vectors}[-1][{index}]",
        "{$box}.value",
        "{$box}.data[{index}]",
        "{$table}['scale']",
        "{$tree}.value",
    ],
    "vector": ["{$vectors}[0]", "{$vectors}[-1]", "{$box}.data", "{$table}['row']"],
}
VIEWS = ["{$vector}[::-1]", "{$vector}[:]", "{$matrix}[{index}]", "{$matrix}[:, {index}]", "{$pair}[1]"]
LEAVES = {
    "number": [*["{$number}"] * 10, *PLACES["number"], "{$pair}[0]", "{$int}", "{constant}", "{digit}"],
    "int": [*["{$int}"] * 4, "{digit}", "len({$vector})", "len({$numbers})", "len({$vectors})"],
    "vector": [*["{$vector}"] * 8, *PLACES["vector"], *VIEWS],
    "matrix": ["{$matrix}", "{$matrix}", "{$matrix}.T", "{$matrix}[::-1]"],
    "numbers": ["{$numbers}", "[{number}]", "[{number}, {number}]"],
    "vectors": ["{$vectors}", "[{vector}]", "[{vector}, {vector}]"],
    "pair": ["{$pair}", "({number}, {vector})"],
    "table": ["{$table}", "<'scale': {number}, 'row': {vector}>"],
    "box": ["{$box}", "Box({number}, {vector})"],
    "tree": ["{$tree}"],
    "condition": ["{number} > {constant}", "{number} < {number}", "{$int} % 2 == 0", "{$int} > {digit}"],
}
COMPOUNDS = {
    "number": [
        *["({number} + {number})", "({number} - {number})", "({number} * {constant})"] * 2,
        *["({number} * math.sin({number}))", "({number} * np.tanh({number}))"] * 2,
        "({number} / (2 + math.cos({number})))",
        "np.exp(np.sin({number}))",
        "math.tanh({number}) ** 2",
        "(-{number})",
        "abs({number})",
        "max({number}, {number})",
        "min({number}, {number})",
        "({number} if {condition} else {number})",
        "np.sum({vector})",
        "np.sum({vector}[1:])",
        "np.sum({vector}[:{int}])",
        "np.max({vector})",
        "({vector} @ np.cos({vector}))",
        "{vector}[{index}]",
        "sum({$numbers})",
    ],
    "int": ["({int} + {int}) % 5", "({int} * {int} + 1) % 4", "({int} // 2)", "({int} if {condition} else {int})"],
    "vector": [
        *["({vector} + {vector})", "({vector} - {number})", "({vector} * np.sin({vector}))"] * 2,
        "(np.tanh({number}) * {vector})",
        "({constant} * {vector})",
        "({vector} / (1.5 + np.cos({vector})))",
        "np.tanh({vector})",
        "np.exp(np.sin({vector}))",
        "np.where({vector} > {number}, {vector}, {vector})",
        "({matrix} @ np.tanh({vector}))",
        "(np.sin({vector}) @ {matrix})",
        "np.sum({matrix}, axis=0)",
        "np.max({matrix}, axis=1)",
        "{vector}.copy()",
        "np.zeros(len({$vector}))",
        "({vector} if {condition} else {vector})",
    ],
    "matrix": ["np.tanh({matrix})", "({matrix} + {vector})", "({matrix} @ np.sin({matrix}))", "{matrix}.copy()"],
    "condition": [
        "({condition} and {condition})",
        "({condition} or {condition})",
        "(not {condition})",
        "-0.5 < {number} < 0.7",
    ],
}


def expression(scope, kind, depth=2):
    if kind == "constant":
        return f"{scope.random.choice([-1, 1]) * scope.random.randint(11, 139) / 100}"
    if kind == "digit":
        return str(scope.random.randint(0, 3))
    if kind == "index":
        if scope.chance(ERROR_RATE):
            return expression(scope, "int", 0)
        return fill(scope, ["0", "1", "2", "-1", "-2", *["{$int} % 3"] * 3], 0)
    if kind == "margin":  # 1 reaches the last element, and 0 goes past it
        return "0" if scope.chance(8 * ERROR_RATE) else "1"
    if kind == "trips":
        runs_once = scope.result[0] == "loss" and not scope.in_loop
        return str(MANY_TRIPS) if runs_once and scope.chance(0.1) else fill(scope, ["2", "5", "{$int} % 5"], 0)
    if kind.startswith("$"):
        return scope.random.choice(scope.names(kind[1:]))
    callees = [callee for callee in scope.callees if callee.result == kind and can_call(scope, callee)]
    if depth > 0 and callees and scope.chance(0.15):
        return call(scope, scope.random.choice(callees))
    if depth > 0 and kind in COMPOUNDS and scope.chance(0.7):
        return fill(scope, COMPOUNDS[kind], depth - 1)
    return fill(scope, LEAVES[kind], 0)


def can_call(scope, callee):
    return all(scope.names(kind) for kind in callee.parameters if kind in ("matrix", "tree"))


def call(scope, callee):
    arguments = ["{int} % 4" if kind == "depth" else f"{{{kind}}}" for kind in callee.parameters]
    return fill(scope, [f"{callee.name}({', '.join(arguments)})"], 0)


def holes(template):
    return [piece.partition("}")[0] for piece in template.split("{")[1:]]


def usable(scope, template):
    needed = [hole.lstrip("$") for hole in holes(template) if hole.startswith("$") or hole == "matrix"]
    return all(scope.names(kind) for kind in needed)


def fill(scope, templates, depth):
    """One of the templates whose variables exist, with its holes filled."""
    template = scope.random.choice([each for each in templates if usable(scope, each)])
    text, *pieces = template.split("{")
    for piece in pieces:
        hole, _, rest = piece.partition("}")
        text += expression(scope, hole, depth) + rest
    is_dict_display = template.startswith("<")
    return f"{{{text[1:-1]}}}" if is_dict_display else text
