"""Lists what an exported function takes and gives, for its `--help`, README and header."""

from __future__ import annotations

from collections.abc import Iterator

from lantern._runtime import Kind, Layout
from lantern.exporting.specs import CONTAINERS, HostPlan, spec_of
from lantern.storage.objects import kind_of, name_of_code


def describe(parameters: Layout, changed: list[str], result: Layout, plan: HostPlan) -> str:
    lines = ["inputs:", *_lines(parameters, "", plan), "outputs:", *_lines(result, "result", plan)]
    lines += [f"  {name}: as the call leaves it" for name in changed]
    for each in plan.classes.values():
        if each.object.type == "record":
            lines += [f"a {each.object.text}:", *_lines(each, "", plan)]
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _lines(layout: Layout, path: str, plan: HostPlan) -> Iterator[str]:
    spec, children = spec_of(layout), layout.children
    if spec.unread or layout.kind == Kind.ANY or (layout.kind == Kind.CONSTANT and spec.constant is None):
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
            sizes = ", ".join("?" if size < 0 else str(size) for size in layout.sizes)
            return f"{spec.dtype}[{sizes}]" if sizes else spec.dtype
        case Kind.CONSTANT if spec.constant is not None:
            value = plan.value_of(layout)
            if kind_of(value) in ("code", "array", "generator", "stream"):
                return f"the exported {name_of_code(value)}"
            return repr(value)
        case Kind.CHOICE | Kind.SHARED:
            return " or ".join(dict.fromkeys(inner))
        case Kind.GRADIENT:
            return f"the gradient of {next(inner)}"
        case Kind.REFERENCE:
            contents = plan.classes[layout.index]
            if contents.object.type == "list":
                return f"a list of ({_brief(contents.children[0], plan, depth + 1) if depth < 6 else '...'})"
            return f"a {contents.object.text}"
        case Kind.SEQUENCE | Kind.DICT:
            return f"{spec.text}({', '.join(inner)})"
    others = {Kind.KNOWN: "a part of the inputs", Kind.CONSTANT: "nothing", Kind.ANY: "anything"}
    return others.get(layout.kind, "a string")
