"""Finds the syntax tree of a function, and makes sure that it is the code that Python would run."""

from __future__ import annotations
import __future__

import ast
import copy
import functools
import importlib
import inspect
import linecache
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any

from lantern.compiler.rewrite.meaning import codes_in, meaning_of, moved
from lantern.compiler.rewrite.syntax import FunctionNode, Unsupported

# By identity, since code objects from different files compare equal.
_attached: dict[int, str] = {}
_FUTURE_FLAGS = __future__.annotations.compiler_flag


def source_of(code: CodeType, namespace: dict[str, Any] | None = None) -> str:
    """The text of the file or notebook cell that the code is from, or nothing."""
    if id(code) in _attached:
        return _attached[id(code)]
    linecache.checkcache(code.co_filename)
    return "".join(linecache.getlines(code.co_filename, namespace))


def attach_source(code: CodeType, text: str) -> None:
    """For code from another process. Here its file may be missing, or may hold something else."""
    for each in codes_in(code):
        _attached[id(each)] = text
        weakref.finalize(each, _attached.pop, id(each), None)


def find_function(code: CodeType, namespace: dict[str, Any]) -> tuple[FunctionNode, str]:
    """A copy of the function's node, and the name of the class around it, if any."""
    text = source_of(code, namespace)
    if not text:
        problem = f"the source of `{code.co_name}` cannot be found"
        raise Unsupported(code.co_firstlineno, problem, "define it in a file or a notebook cell")
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Unsupported(code.co_firstlineno, "`async def` is not supported in compiled code", "use a plain function")
    meaning = meaning_of(code)
    for compiled in _compilations(text, code, namespace):
        twins = [each for each in compiled if each.co_name == code.co_name and meaning_of(each) == meaning]
        # Lines may have moved. Any twin means the same, but the nearest one gives the best messages.
        for twin in sorted(twins, key=lambda each: (each != code, abs(each.co_firstlineno - code.co_firstlineno))):
            if found := [(node, owner) for node, owner in _functions_in(text) if _could_be(node, twin)]:
                node, owner = found[-1]
                if twin != code:
                    moved.add(code)
                return copy.deepcopy(node), owner
    problem = f"the file of `{code.co_name}` has changed since it was imported"
    remedy = "reload the module or restart Python; if that does not help, delete the `__pycache__` beside the file"
    raise Unsupported(code.co_firstlineno, problem, remedy)


def _compilations(text: str, code: CodeType, namespace: dict[str, Any]) -> Iterator[list[CodeType]]:
    """All the code objects of the text, for each way in which `code` may have been compiled."""
    by_pytest = any("@pytest_ar" in each.co_names for each in codes_in(code))
    config = getattr(namespace.get("__loader__"), "config", None) if by_pytest else None
    for by_statement in (False, True):
        yield _compile(text, code.co_flags & _FUTURE_FLAGS, by_statement, by_pytest, config)


@functools.lru_cache(maxsize=64)
def _compile(text: str, flags: int, by_statement: bool, by_pytest: bool, config: Any) -> list[CodeType]:
    """A notebook compiles each statement alone, and pytest rewrites `assert`. Both change the instructions."""
    flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
            if by_pytest:
                importlib.import_module("_pytest.assertion.rewrite").rewrite_asserts(tree, text.encode(), None, config)
            units = [ast.Module([each], []) for each in tree.body] if by_statement else [tree]
            return [each for unit in units for each in codes_in(compile(unit, "", "exec", flags, dont_inherit=True))]
    except (SyntaxError, ValueError):
        return []


@functools.lru_cache(maxsize=64)
def _functions_in(text: str) -> list[tuple[FunctionNode, str]]:
    with warnings.catch_warnings(action="ignore"):
        return list(_functions(ast.parse(text), ""))


def _functions(node: ast.AST, owner: str) -> Iterator[tuple[FunctionNode, str]]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.Lambda):
            yield child, owner
        yield from _functions(child, child.name if isinstance(child, ast.ClassDef) else owner)


def _could_be(node: FunctionNode, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if ("<lambda>", node.lineno) != (code.co_name, code.co_firstlineno):
        return False
    # Lambdas may share a line, but each one's instructions lie within its own body.
    body = node.body
    spans = [((line, start), (last, end)) for line, last, start, end in code.co_positions() if line and last and end]
    return all(
        (body.lineno, body.col_offset) <= start and end <= (body.end_lineno, body.end_col_offset)
        for start, end in spans
    )
