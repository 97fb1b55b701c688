"""Holds a program's first three derivatives along a line to finite differences, and to the opposite modes.

One compiled function gives all the orders, so a program costs two compilations: the plain one in `MODES`, and one with
checkpoints in which every order takes the other mode.
"""

import ast
import copy
import inspect
from pathlib import Path

import numpy as np

import lantern
from tests.fuzz.compare import Disagreement, check_call, check_slopes, ending, outcome, require_same
from tests.fuzz.modules import import_file

OPPOSITE = {"forward": "reverse", "reverse": "forward"}
TOLERANCE = 1e-8
ROUNDING = 1e-14


def check_composed(module, counts):
    line = along_a_line(module.program)
    plain = with_derivatives(line, module.MODES)
    for arguments in module.CALLS:
        found = check_call(line, plain, (0.0, *arguments), counts, value_of=lambda result: result[:1])
        if found is not None:
            check_orders(plain, arguments, found, counts)
    for name, program in variants(module):
        rival = with_derivatives(along_a_line(program), [OPPOSITE[mode] for mode in module.MODES])
        try:
            for arguments in module.CALLS:
                check_rival(plain, rival, (0.0, *arguments), counts)
        except lantern.CompileError as error:
            if program is module.program or "checkpoint" not in error.args[0]:
                raise
        else:
            counts[f"programs compared in opposite modes {name}"] += 1
            return


def along_a_line(program):
    """The loss as a function of how far the numbers and arrays among the arguments have moved."""

    def moved(x, t):
        if isinstance(x, np.ndarray):
            return x + t * np.cos(7 * x)
        return x + t * (0.3 - x) if isinstance(x, float) else x

    def line(t, *arguments):
        return (float(program(*[moved(x, t) for x in arguments])[0]),)

    return line


def with_derivatives(line, modes):
    for mode in modes:
        line = in_forward_mode(line) if mode == "forward" else in_reverse_mode(line)
    return lantern.diff(line)


def in_forward_mode(lower):
    def higher(t, *arguments):
        values, tangents = lantern.jvp(lambda s: lower(s, *arguments), (t,), (1.0,))
        return (*values, tangents[-1])

    return higher


def in_reverse_mode(lower):
    def last(t, *arguments):
        values = lower(t, *arguments)
        return values[-1], values

    def higher(t, *arguments):
        slope, values = lantern.grad(last, has_aux=True)(t, *arguments)
        return (*values, slope)

    return higher


def check_orders(compiled, arguments, found, counts):
    """Each order against differences of the one below it, which has been checked already."""
    for order in range(1, len(found)):

        def lower(t, order=order):
            return compiled(t, *copy.deepcopy(arguments))[order - 1 :]

        check_slopes(lower, (0.0,), {0: found[order]}, counts, f"order {order}")


def check_rival(plain, rival, arguments, counts):
    (want, expected), (got, changed) = outcome(plain, arguments), outcome(rival, arguments)
    if type(got) is not type(want):
        problem = f"the opposite mode {ending(got)} where the plain one {ending(want)}"
        raise Disagreement(problem, f"{got!r}, not {want!r}") from (got if isinstance(got, Exception) else None)
    if isinstance(want, Exception):
        require_same(changed, expected, "the arguments after an error in the opposite mode")
        return
    errors = np.abs(np.subtract(got, want))
    allowed = TOLERANCE * (1 + np.maximum.accumulate(np.abs(want)))
    if np.all(errors <= allowed):
        require_same(changed, expected, "the arguments in the opposite mode")
        counts["calls that agree in opposite modes"] += 1
        return
    nearby, _ = outcome(plain, (ROUNDING, *arguments[1:]))
    doubt = np.inf if isinstance(nearby, Exception) else 100 * np.abs(np.subtract(nearby, want))
    if wrong := np.flatnonzero(np.isfinite(doubt) & ~(errors <= allowed + doubt)).tolist():
        raise Disagreement(f"the modes differ at order {wrong[0]}", f"{got}, not {want}, for {arguments!r}")
    counts["calls in opposite modes skipped as ill-conditioned"] += 1


def variants(module):
    """Ever fewer checkpoints, since Lantern refuses one that changes a run-time list."""
    definitions = [node for node in ast.parse(inspect.getsource(module)).body if isinstance(node, ast.FunctionDef)]
    functions = [ast.unparse(AddCheckpoints(node.name).visit(node)) for node in definitions]
    path = Path(module.__file__).with_stem("with_checkpoints")
    path.write_text("\n\n".join(["import lantern", f"from {module.__name__} import *", *functions]) + "\n")
    if "lantern.checkpoint" in "".join(functions):
        yield "with checkpoints at loops and calls", import_file(path).program
    yield "with one checkpoint", lantern.checkpoint(module.program)
    yield "with no checkpoint, since it was refused", module.program


class AddCheckpoints(ast.NodeTransformer):
    """Leaves a function's calls to itself alone, since recursion through a transformation is refused."""

    def __init__(self, function_name):
        self.function_name = function_name

    def visit_For(self, node):
        self.generic_visit(node)
        if ast.unparse(node.iter).startswith("range(") and f"{self.function_name}(" not in ast.unparse(node):
            node.iter = applied("checkpointed", node.iter)
        return node

    def visit_Call(self, node):
        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id.startswith("helper") and node.func.id != self.function_name:
            node.func = applied("checkpoint", node.func)
        return node


def applied(name, argument):
    return ast.Call(ast.Attribute(ast.Name("lantern"), name), [argument], [])
