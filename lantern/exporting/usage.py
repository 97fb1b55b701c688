"""Lists what an exported function takes and gives, for its `--help`, README and header."""

from __future__ import annotations

from collections.abc import Iterator

from lantern._runtime import Kind, Layout
from lantern.exporting.specs import CONTAINERS, HostPlan, is_absent, spec_of
from lantern.storage.objects import kind_of, name_of_code

_KINDS = {"I": "int", "U": "uint", "F": "float", "B": "bool"}


def describe(parameters: Layout, changed: list[str], result: Layout, plan: HostPlan) -> str:
    lines = ["inputs:", *_lines(parameters, "", plan), "outputs:", *_lines(result, "result", plan)]
    lines += [f"  {name}: as the call leaves it" for name in changed]
    for each in plan.classes.values():
        if each.type is not list:
            lines += [
                f"a {each.type.__name__}:",
                *_lines(Layout(Kind.DICT, each.names, children=each.fields), "", plan),
            ]
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _lines(layout: Layout, path: str, plan: HostPlan) -> Iterator[str]:
    spec, children = spec_of(layout), layout.children
    if spec.unread or layout.kind == Kind.ANY or is_absent(layout):
        return
    if layout.kind == Kind.SHARED:
        yield from _lines(children[0], path, plan)
    elif layout.kind in CONTAINERS:
        for key, child in zip(spec.keys or range(len(children)), children, strict=True):
            yield from _lines(child, f"{path}.{key}" if path else str(key), plan)
    else:
        yield f"  {path}: {_brief(layout, plan)}"


def _brief(layout: Layout, plan: HostPlan, depth: int = 0) -> str:
    spec, inner = spec_of(layout), (_brief(each, plan, depth + 1) for each in layout.children)
    match layout.kind:
        case Kind.NUMBER | Kind.ARRAY:
            dtype = _KINDS[spec.dtype[0]] + spec.dtype.lstrip("IUFBOL")
            sizes = ", ".join("?" if size < 0 else str(size) for size in layout.sizes)
            return f"{dtype}[{sizes}]" if sizes else dtype
        case Kind.CONSTANT if not is_absent(layout):
            value = plan.value_of(layout)
            if kind_of(value) in ("code", "array", "generator", "stream"):
                return f"the exported {name_of_code(value)}"
            return repr(value)
        case Kind.CHOICE | Kind.SHARED:
            return " or ".join(dict.fromkeys(inner))
        case Kind.GRADIENT:
            return f"the gradient of {next(inner)}"
        case Kind.REFERENCE:
            heap_class = plan.classes[layout.index]
            if heap_class.type is list:
                return f"a list of ({_brief(heap_class.fields[0], plan, depth + 1) if depth < 6 else '...'})"
            return f"a {heap_class.type.__name__}"
        case Kind.SEQUENCE | Kind.DICT:
            return f"{spec.text}({', '.join(inner)})"
    others = {Kind.KNOWN: "a part of the inputs", Kind.CONSTANT: "nothing", Kind.ANY: "anything"}
    return others.get(layout.kind, "a string")
