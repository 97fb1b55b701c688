"""What the reference holds, and a Griffe extension that gives mkdocstrings those objects as a program sees them.

Griffe alone reads the source, where it cannot see the functions that a factory makes, such as `nn.conv2d`, and takes
`nn.dropout` for the module that the function hides.
"""

from __future__ import annotations

import ast
import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

from lantern.api.compiled import Compiled
from lantern.nn import Module

PACKAGES = [
    f"lantern{name}"
    for name in (
        "",
        ".nn",
        ".nn.init",
        ".nn.utils",
        ".optim",
        ".data",
        ".zoo",
        ".onnx",
        ".keras",
        ".algorithms",
        ".spark",
    )
]
# Classes that users meet as results or as bases, and do not import.
UNEXPORTED = {
    "lantern": ["api.decorators:Differentiable", "api.compiled:Compiled", "inspection.profiling:Profile"],
    "lantern.optim": ["base:Optimizer"],
    "lantern.zoo": [
        "berts:Bert",
        "deepspeech:DeepSpeech2",
        "gpts:GPT2",
        "resnets:ResNet",
        "squeezenets:SqueezeNet",
        "vits:VisionTransformer",
    ],
    "lantern.algorithms": ["statistics:Description", "selection:Selection", "survival:SurvivalCurve"],
}
MADE_BY_LANTERN = {"AlgorithmModel", "CompileError", "LanternModel", "Matrix", "Query"}  # so no constructor is shown
BASES = "Module", "Optimizer", "Sampler"  # they come first on their pages
FOR_THE_COMPILER = {"fixed_parts"}


def public_objects(package: str) -> dict[str, Any]:
    """Its functions and classes, in the order of its page."""
    module = importlib.import_module(package)
    found = {
        name: getattr(module, name) for name in sorted(module.__all__, key=lambda name: name.lower().replace("_", ""))
    }
    found |= {path.partition(":")[2]: pkgutil.resolve_name(f"{package}.{path}") for path in UNEXPORTED.get(package, ())}
    names = sorted(found, key=lambda name: name not in BASES)
    return {name: found[name] for name in names if not inspect.ismodule(found[name])}


def public_methods(kind: type) -> dict[str, Any]:
    """The methods and properties that Lantern gives a class, less those that are described under one of the `BASES`."""
    found: dict[str, Any] = {}
    for owner in kind.__mro__:
        for name, member in vars(owner).items():
            found.setdefault(name, (owner, getattr(member, "__func__", member)))
    shared = {name for base in kind.__mro__[1:] if base.__name__ in BASES for name in vars(base)}
    return {
        name: member
        for name, (owner, member) in found.items()
        if owner.__module__.startswith("lantern")
        and (inspect.isfunction(member) or isinstance(member, property | Compiled))
        and not name.startswith("_")
        and name not in FOR_THE_COMPILER
        and (name not in shared or _says_more_than_its_class(kind, name, member))
    }


def _says_more_than_its_class(kind: type, name: str, member: Any) -> bool:
    """The docstring of a layer describes its input, so its `forward` needs an entry only if it takes more."""
    return issubclass(kind, Module) and name == "forward" and len(inspect.signature(member).parameters) > 2


class PublicObjects(griffe.Extension):
    def on_module_node(self, *, node: ast.AST | griffe.ObjectNode, **kwargs: Any) -> None:
        """Of the source, only a docstring is used, and visiting the whole compiler would double the time of a build."""
        if isinstance(node, ast.Module):
            del node.body[1:]

    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        pkg.members.clear()
        paths = {f"{package}.{name}" for package in PACKAGES for name in public_objects(package)}
        for package in PACKAGES:
            module = pkg
            if inner := package.partition(".")[2]:
                real = importlib.import_module(package)
                docstring, path = griffe.Docstring(real.__doc__ or ""), Path(inspect.getfile(real))
                pkg.set_member(
                    inner, module := griffe.Module(inner.rpartition(".")[2], filepath=path, docstring=docstring)
                )
            for position, (name, x) in enumerate(public_objects(package).items(), 1):
                module.set_member(name, _described(name, x, position, package, paths))


def _described(name: str, x: Any, position: int, package: str, paths: set[str]) -> griffe.Object:
    """mkdocstrings orders members by their line, so that is given the `position`."""
    parameters = griffe.Parameters(*_parameters(x))
    docstring = griffe.Docstring(_linked(x.__doc__ or "", {name, *(each.name for each in parameters)}, package, paths))
    if isinstance(x, property):
        return griffe.Attribute(name, lineno=position, docstring=docstring)
    if not inspect.isclass(x):
        return griffe.Function(name, lineno=position, docstring=docstring, parameters=parameters)
    made = griffe.Class(name, lineno=position, docstring=docstring)
    if name in importlib.import_module(package).__all__ and name not in MADE_BY_LANTERN:
        made.set_member("__init__", griffe.Function("__init__", parameters=parameters))
    for number, (method, member) in enumerate(public_methods(x).items(), 1):
        made.set_member(method, _described(method, member, number, package, paths))
    return made


def _parameters(x: Any) -> Iterator[griffe.Parameter]:
    if isinstance(x, property):
        return
    for each in inspect.signature(x.__init__ if inspect.isclass(x) else x).parameters.values():
        if each.name not in ("self", "cls"):
            default = f"np.{each.default.__name__}" if inspect.isclass(each.default) else repr(each.default)
            kind = griffe.ParameterKind(each.kind.description)
            yield griffe.Parameter(each.name, kind=kind, default=None if each.default is each.empty else default)


def _linked(text: str, own_names: set[str], package: str, paths: set[str]) -> str:
    """Makes links of the public names that a docstring quotes."""

    def link(code: re.Match[str]) -> str:
        found = [path for path in (f"{package}.{code[1]}", f"lantern.{code[1]}", code[1]) if path in paths]
        is_meant = found and code[1] not in own_names and ("." in code[1] or found[0] == f"{package}.{code[1]}")
        return f"[{code[0]}][{found[0]}]" if is_meant else code[0]

    return re.sub(r"`([^`]*)`", link, text)
