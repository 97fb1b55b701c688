"""Cuts a program down for as long as it keeps its verdict."""

import ast
import copy

from tests.fuzz.generator import PRELUDE
from tests.fuzz.runner import check_source


def shrink(source, verdict, attempts):
    """The smallest source found within so many attempts, and its verdict."""
    tree = ast.parse(source.removeprefix(PRELUDE))
    tried = set()
    for edits in (drop_calls, drop_statements, simplify_expressions, drop_statements):
        position = 0
        while len(tried) < attempts:
            candidate = copy.deepcopy(tree)
            choices = list(edits(candidate))
            if position >= len(choices):
                break
            apply(*choices[position])
            text = ast.unparse(candidate)
            if text not in tried and names_are_bound(candidate):
                found = check_source(f"{PRELUDE}\n\n{text}\n")
                if found.status != "invalid":
                    tried.add(text)
                if (found.status, found.label) == (verdict.status, verdict.label):
                    tree, verdict = candidate, found
                    continue
            position += 1
    return f"{PRELUDE}\n\n{ast.unparse(tree)}\n", verdict


def apply(node, field, value):
    setattr(node, field, value or ([ast.Pass()] if field == "body" else value))


def names_are_bound(tree):
    """Saves compiling a candidate that has lost a definition it needs."""
    nodes = list(ast.walk(tree))
    bound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    bound |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    return all(node.id in bound for node in nodes if isinstance(node, ast.Name) and node.id[-1].isdigit())


def drop_calls(tree):
    calls = tree.body[-1].value
    if len(calls.elts) > 1:
        yield from ((calls, "elts", [call]) for call in calls.elts)
    if len(calls.elts) > 2:
        yield calls, "elts", calls.elts[:2]


def drop_statements(tree):
    for node in ast.walk(tree):
        for field in ("body", "orelse"):
            if not isinstance(lines := getattr(node, field, None), list) or isinstance(node, ast.IfExp):
                continue
            for n, line in reversed(list(enumerate(lines))):
                if isinstance(line, ast.Pass) or (node is tree and not isinstance(line, ast.FunctionDef)):
                    continue
                yield node, field, lines[:n] + lines[n + 1 :]
                if isinstance(line, ast.If | ast.For | ast.While):
                    yield node, field, lines[:n] + line.body + lines[n + 1 :]


def simplify_expressions(tree):
    for function in reversed(tree.body[:-2]):
        for node in ast.walk(function):
            for field, value in ast.iter_fields(node):
                if isinstance(value, list):
                    for n, item in enumerate(value):
                        yield from ((node, field, [*value[:n], part, *value[n + 1 :]]) for part in simpler(item))
                elif field != "func":
                    yield from ((node, field, part) for part in simpler(value))


def simpler(node):
    match node:
        case ast.BinOp(left=left, right=right):
            return [ast.Constant(0.5), left, right]
        case ast.Call(args=parts) | ast.BoolOp(values=parts):
            return [ast.Constant(0.5), *parts]
        case ast.IfExp(body=body, orelse=orelse):
            return [body, orelse]
    return []
