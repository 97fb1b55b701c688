"""What the host does at each check and message of a program, where the JIT would call Python."""

from __future__ import annotations

import sys
from pathlib import Path
from types import CellType
from typing import Any

from lantern._runtime import Kind, Layout
from lantern.compiler.boundary.actions import KEYS
from lantern.compiler.ops.host import Message
from lantern.errors import CompileError, lines_of
from lantern.exporting.arguments import Arguments
from lantern.exporting.specs import HostPlan, amended
from lantern.exporting.texts import IsNotConstant, NeedsPython, Texts, constant_of, joined, makes_text, separated

_STDOUT, _STDERR = 1, 2


def handler_of(message: Message, arguments: Arguments) -> dict[str, Any]:
    plan, outputs, texts = arguments.plan, arguments.outputs, arguments.outputs.texts
    plan.calls, operands = message.traces[0], message.layout.children
    place = _place(message)
    if message.meaning is None:
        name, library, remedy = message.label.lstrip("_"), "NumPy", "compute it outside, and pass the result in"
        if name == "splu":
            library, remedy = "SciPy", "in place of `splu` or `spsolve`, use `cg` or a dense `np.linalg.solve`"
        problem = f"`{name}` is computed by {library} at run time, and an exported program has no Python"
        raise CompileError(problem, remedy, plan.calls)
    verb, detail = message.meaning
    handler: dict[str, Any] = {"verb": verb, "layout": Layout(Kind.ANY)}
    match verb:
        case "raise":
            handler["layout"] = joined(_error(message, detail, texts), place)
        case "print":
            handler["index"] = _stream(operands[2], plan)
            handler["layout"] = texts.strictly(_line, operands, texts)
        case "store":
            handler |= _change(operands[0], operands[1], detail, arguments) | {"slot": message.slot}
        case "measure":
            handler["layout"] = texts.strictly(texts.made, detail, operands)
        case "provide":
            handler["layout"] = Layout(Kind.SEQUENCE, tuple, children=list(map(plan.constant, detail)))
        case "seed" if operands:
            handler["layout"] = outputs.in_file(operands[0])
        case "lapack":
            handler["layout"] = outputs.in_file(message.layout)
        case "fill":
            handler["index"] = detail
    return handler


def _place(message: Message) -> Layout:
    lines = [lines_of(trace)[-1] for trace in message.traces]
    places = [joined(f" ({Path(each.filename).name}, line {each.line}, in {each.function})") for each in lines]
    if message.caller_word is None or len(set(lines)) == 1:
        return places[0]
    return Layout(Kind.CHOICE, at=message.caller_word, children=places)


def _error(message: Message, template: str | None, texts: Texts) -> Layout:
    try:
        error = message.receive(constant_of(message.layout))
    except IsNotConstant:
        return joined(f"{message.label}: ", texts.leniently(_complaint, message, template, texts))
    said = "{}; {}".format(*error.args[:2]) if isinstance(error, CompileError) else str(error)
    return joined(type(error).__name__, said and f": {said}")


def _complaint(message: Message, template: str | None, texts: Texts) -> Layout:
    """An exception's own `__init__` and `__str__` are not run: it shows the arguments that it was given."""
    operands = message.layout.children
    if template is not None:
        return texts.filled(template, operands)
    if operands[0].kind == Kind.CALL and not makes_text(operands[0]):
        operands = operands[0].children
    if len(operands) == 1:
        return texts.shown(operands[0], "r" if message.label == "KeyError" else "s")
    return texts.shown(Layout(Kind.SEQUENCE, tuple, children=operands))


def _stream(file: Layout, plan: HostPlan) -> int:
    target = (
        plan.objects[file.index] if file.kind == Kind.KNOWN else file.object if file.kind == Kind.CONSTANT else file
    )
    if target is not None and target is not sys.stdout and target is not sys.stderr:
        problem = "an exported program can print only to `sys.stdout` and `sys.stderr`"
        raise CompileError(problem, "leave out `file`, and redirect the program's output", plan.calls)
    return _STDERR if target is sys.stderr else _STDOUT


def _line(operands: list[Layout], texts: Texts) -> Layout:
    def option(layout: Layout, default: str) -> Layout:
        if layout.kind == Kind.CHOICE:
            return amended(layout, (option(each, default) for each in layout.children))
        if layout.kind == Kind.CONSTANT and layout.object is None:
            return joined(default)
        if not (makes_text(layout) or isinstance(layout.object, str)):
            raise NeedsPython("a `sep` or `end` that is not a string")
        return texts.shown(layout)

    values = (texts.shown(each, "s") for each in operands[4:])
    return joined(separated(values, option(operands[0], " ")), option(operands[1], "\n"))


def _change(target: Layout, value: Layout, key: object, arguments: Arguments) -> dict[str, Any]:
    plan = arguments.plan
    changed = plan.objects[target.index]
    if type(changed) is dict and key == KEYS and id(changed) in arguments.saved:
        return {"verb": "nothing"}
    name = key[0] if type(changed) is dict and isinstance(key, tuple) else key
    is_whole = type(changed) in (list, CellType) or (type(changed) is dict and key == KEYS)
    refusal = arguments.refuse_change(arguments.name_of(target.index, *([] if is_whole else [key])))
    if id(changed) in arguments.in_modules:
        place = arguments.outputs.place_in_module(changed, name)
        if place is None or not _is_array(value) or not arguments.has_one_name(*place):
            raise refusal
        register, keys = place[0], [place[1]]
    elif id(changed) in arguments.saved:
        register, keys = arguments.saved[id(changed)], [] if type(changed) is list else plan.keys([name])
    else:
        raise refusal
    arguments.stored_in.add(register)
    return {"index": register, "keys": keys, "layout": arguments.outputs.in_file(value)}


def _is_array(layout: Layout) -> bool:
    return all(map(_is_array, layout.children)) if layout.kind == Kind.CHOICE else layout.kind == Kind.ARRAY
