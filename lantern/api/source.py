"""`source`: a function at each stage of the compiler, as text."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Callable
from typing import Any

from lantern.api.compiled import Compiled, as_compiled
from lantern.errors import CompileError, hide_compiler_frames

STAGES = ("python", "staged", "differentiated", "ir", "cpp", "llvm", "cuda")


def source(f: Callable[..., Any], /, *args: Any, stage: str = "cpp", **kwargs: Any) -> str:
    """The text of `f` at one stage of the compiler, for a call with these arguments. Nothing is built or run.

    The stages are `"python"` (the rewritten function), `"staged"` (the intermediate representation before
    differentiation), `"differentiated"`, `"ir"` (after optimisation), `"cpp"`, `"llvm"` and `"cuda"`. For `"cuda"`,
    NumPy's arrays can stand for those of a GPU.
    """
    from lantern.api.dispatch import compiling

    if stage not in STAGES:
        raise ValueError(f"unknown stage {stage!r}; Lantern has {', '.join(map(repr, STAGES))}")
    try:
        with compiling():
            return _text(f, args, kwargs, stage)
    except CompileError as error:
        hide_compiler_frames(error)
        raise


def _text(f: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], stage: str) -> str:
    from lantern.api import versions
    from lantern.compiler import pipeline
    from lantern.compiler.codegen import choice
    from lantern.compiler.ir.printer import print_program
    from lantern.compiler.stage import operators
    from lantern.compiler.stage.functions import definition_of

    function, args = as_compiled(f, args)
    if stage == "python":
        plain = function._undecorated
        while hasattr(plain, "__func__"):
            plain = Compiled(plain.__func__)._undecorated
        if not inspect.isfunction(plain):
            raise TypeError(f"the stage 'python' needs a Python function, not {type(plain).__name__}")
        return ast.unparse(definition_of(plain, operators).tree) + "\n"
    program = (versions.stage_for_gpu if stage == "cuda" else versions.stage_as_called)(function, args, kwargs).program
    if program.device == "cuda" and stage in ("cpp", "llvm"):
        raise ValueError(f"the arguments are on a GPU, where a function becomes 'cuda', not {stage!r}")
    if stage == "differentiated":
        pipeline.differentiate(program)
    if stage in ("staged", "differentiated"):
        return print_program(program)
    pipeline.optimise(program)
    if stage == "ir":
        return print_program(program)
    pipeline.lower_to_loops(program)
    return choice.backend(stage).print(program).source
