"""Puts terms in order, as a program for the interpreter."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from lantern.queries import interpreter
from lantern.queries.terms import Role, Term


class Do(NamedTuple):
    """Computes these terms now, in order, for their effects."""

    terms: Sequence[Term]


class If(NamedTuple):
    condition: Term


class Match(NamedTuple):
    candidate: Term  # the variable that it gives
    first: Term
    links: Term
    passes: Term
    takes_each: bool = False
    is_outer: bool = False


Action = Do | If | Match


def program_of(
    rows: Term, variables: Sequence[Term], actions: Sequence[Action]
) -> tuple[interpreter.Program, list[Term]]:
    """Also gives the host terms that are its inputs. The last of the variables goes through `rows`."""
    roots = [
        x for action in actions for x in (action.terms if isinstance(action, Do) else action) if isinstance(x, Term)
    ]
    leaves = [x for x in in_order([rows, *roots], set(variables)) if x.role is not Role.STEP]
    inputs, constants = (
        [x for x in leaves if x.role in (Role.HOST, Role.SHARED)],
        [x for x in leaves if x.role is Role.CONSTANT],
    )
    places = {x: place for place, x in enumerate([*inputs, *constants, *variables])}
    makers, steps = list[Any](), list[Any]()
    for action in actions:
        if isinstance(action, Do):
            steps += _steps_for(action.terms, places)
            continue
        if isinstance(action, If):
            steps += _steps_for([action.condition], places)
            makers.append(functools.partial(interpreter.Filter, tuple(steps), places[action.condition]))
        else:
            steps += _steps_for([action.first, *_parts_without(action.candidate, action.passes)], places)
            places[action.candidate] = len(places)
            test = _steps_for([action.passes], within := dict(places))
            fields: Any = tuple(steps), places[action.first], places[action.links], tuple(test), within[action.passes]
            if action.takes_each:
                fields += (action.is_outer,)
            makers.append(
                functools.partial(interpreter.EachMatch if action.takes_each else interpreter.FirstMatch, *fields)
            )
        steps = []
    operator = functools.reduce(lambda consumer, make: make(consumer), reversed(makers), interpreter.Sink(tuple(steps)))
    return interpreter.Program(tuple(x.operands[0] for x in constants), operator), inputs


def in_order(roots: Iterable[Term], known: Any) -> list[Term]:
    """The terms that these need and that are not known, each after its operands."""
    found: dict[Term, None] = {}

    def visit(x: Term) -> None:
        if x not in known and x not in found:
            for operand in x.operands if x.role is Role.STEP else ():
                visit(operand)
            found[x] = None

    for root in roots:
        visit(root)
    return list(found)


def _steps_for(terms: Iterable[Term], places: dict[Term, int]) -> list[Any]:
    steps = []
    for x in in_order(terms, places):
        steps.append((x.function, tuple(places[operand] for operand in x.operands)))
        places[x] = len(places)
    return steps


def _parts_without(variable: Term, whole: Term) -> list[Term]:
    parts, varying = in_order([whole], set()), {variable}
    for x in parts:
        if x.role is Role.STEP and not varying.isdisjoint(x.operands):
            varying.add(x)
    return [x for x in parts if x not in varying]
