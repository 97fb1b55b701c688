"""Lists what an exported function takes and gives, for its `--help`, README and header."""

from __future__ import annotations

from collections.abc import Iterator

from lantern.exporting.specs import HostPlan, Spec
from lantern.storage.objects import kind_of, name_of_code

_KINDS = {"I": "int", "U": "uint", "F": "float", "B": "bool"}


def describe(parameters: Spec, changed: list[str], result: Spec, plan: HostPlan) -> str:
    lines = ["inputs:", *_lines(parameters, "", plan), "outputs:", *_lines(result, "result", plan)]
    lines += [f"  {name}: as the call leaves it" for name in changed]
    for contents in plan.classes.values():
        if contents["type"] == "record":
            lines += [f"a {contents['text']}:", *_lines(contents, "", plan)]
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _lines(spec: Spec, path: str, plan: HostPlan) -> Iterator[str]:
    if spec.get("unread") or spec["kind"] in ("any", "missing"):
        return
    if spec["kind"] == "shared":
        yield from _lines(spec["children"][0], path, plan)
    elif spec["kind"] == "container":
        for key, child in zip(spec["keys"] or range(len(spec["children"])), spec["children"], strict=True):
            yield from _lines(child, f"{path}.{key}" if path else str(key), plan)
    else:
        yield f"  {path}: {_brief(spec, plan)}"


def _brief(spec: Spec, plan: HostPlan, depth: int = 0) -> str:
    inner = (_brief(each, plan, depth + 1) for each in spec.get("children", ()))
    match spec["kind"]:
        case "number" | "array":
            dtype = _KINDS[spec["dtype"][0]] + spec["dtype"].lstrip("IUFBOL")
            sizes = ", ".join("?" if size < 0 else str(size) for size in spec.get("sizes", ()))
            return f"{dtype}[{sizes}]" if sizes else dtype
        case "constant":
            value = plan.value_of(spec)
            if kind_of(value) in ("code", "array", "generator", "stream"):
                return f"the exported {name_of_code(value)}"
            return repr(value)
        case "choice" | "shared":
            return " or ".join(dict.fromkeys(inner))
        case "gradient":
            return f"the gradient of {next(inner)}"
        case "reference":
            contents = plan.classes[spec["index"]]
            if contents["type"] == "list":
                return f"a list of ({_brief(contents['children'][0], plan, depth + 1) if depth < 6 else '...'})"
            return f"a {contents['text']}"
        case "container":
            return f"{spec['text']}({', '.join(inner)})"
    return {"known": "a part of the inputs", "missing": "nothing", "any": "anything"}.get(spec["kind"], "a string")
