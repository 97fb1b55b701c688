"""The path to an input of a program, which is the same from call to call, and how it is shown to the user."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

# A root, and then for each step an attribute's name, an index, or a dict's key in a tuple of its own.
Path = tuple[Hashable, ...]
ARGUMENTS, KEYWORDS, GLOBALS, ERRSTATE = "arguments", "keywords", "globals", "errstate"
_UNWRITTEN = ("__dict__", "__globals__", "__closure__", "cell_contents", "__self__", "function")


def name_of(path: Path, parameters: Sequence[str]) -> str:
    """The expression that reaches the place, in backticks, from the last variable on the way to it."""
    if path[-1:] == ("__code__",):
        return f"the code of {name_of(path[:-1], parameters)}"
    while "__closure__" in path[:-1]:
        path = (KEYWORDS, (path[(at := path.index("__closure__")) + 1],), *path[at + 2 :])
    match path:
        case (root, int(position), *rest) if root == ARGUMENTS:
            variable = parameters[position] if position < len(parameters) else f"args[{position - len(parameters)}]"
        case (root, (variable,), *rest) if root == KEYWORDS:
            pass
        case (root, _, (variable,), *rest) if root == GLOBALS:
            pass
        case (type() as owner, *rest):
            variable = owner.__name__
        case (root, *_) if root == ERRSTATE:
            return "`np.errstate`"
        case (root,) if root == KEYWORDS:
            return "the keyword arguments"
        case _:
            last = path[-2:] if path[-2:-1] == ("__dict__",) else path[-1:]
            return "the function" if last == ("function",) else f"`{_selectors(last).lstrip('.')}`"
    return f"`{variable}{_selectors(rest)}`"


def last_word(path: Path) -> str:
    """What to call the input in generated code, or nothing."""
    words = [part for step in path for part in (step if isinstance(step, tuple) else [step]) if isinstance(part, str)]
    return next((word for word in reversed(words) if word not in (ARGUMENTS, KEYWORDS, *_UNWRITTEN)), "")


def _selectors(path: Sequence[Hashable]) -> str:
    text = ""
    for before, part in zip([None, *path], path, strict=False):
        if isinstance(part, tuple):
            text += f".{part[0]}" if before == "__dict__" else f"[{part[0]!r}]"
        elif part not in _UNWRITTEN:
            text += f".{part}" if isinstance(part, str) else f"[{part}]"
    return text
