"""Finds what a loop only adds to, or only takes extremes of. Workers can then each make a part, and combine them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from lantern.compiler.ir.nodes import Block, Op, Value, blocks_of, literal, walk
from lantern.compiler.ir.types import BOOL, INT, Tensor
from lantern.compiler.ops import elementwise as ew
from lantern.compiler.ops.control import if_, loop
from lantern.compiler.ops.memory import index_of, is_addition, read, write
from lantern.compiler.ops.sizes import dim
from lantern.compiler.ops.views import reshape, view

_COMBINES = {ew.add: ew.add, ew.accumulate: ew.add, ew.maximum: ew.maximum, ew.minimum: ew.minimum}
_OF_BOOLEANS = {ew.bitwise_or: ew.maximum, ew.bitwise_and: ew.minimum}
_ONLY_LOOK = (dim, ew.add_overflows, ew.subtract_overflows)
Transitions = set[tuple[int, int]] | None  # each says what becomes of a flag that is 0, and of one that is 1
_UNCHANGED = (0, 1)


def step_of(op: Op, so_far: Value) -> tuple[ew.Elementwise, Value] | None:
    """How an operation combines a running value with one more term, and that term. For a subtraction, its negative."""
    if op.primitive is ew.select and (test := op.operands[0].made_by(ew.greater, ew.less)):
        _, term, kept = op.operands
        if kept is so_far is not term and test.operands in ([term, kept], [kept, term]):
            return ew.maximum if (test.primitive is ew.greater) == (test.operands[0] is term) else ew.minimum, term
    if not isinstance(op.primitive, ew.Elementwise) or op.operands.count(so_far) != 1 or len(op.operands) != 2:
        return None
    if op.primitive is ew.subtract:
        return (ew.add, op.operands[1]) if op.operands[0] is so_far else None
    combine = (_COMBINES | _OF_BOOLEANS if so_far.dtype == BOOL else _COMBINES).get(op.primitive)
    return (combine, op.operands[1 - op.operands.index(so_far)]) if combine else None


class Sums:
    """Of one loop's body."""

    def __init__(self, body: Block) -> None:
        self.body = body
        self.users: dict[Value, list[Op | Block]] = defaultdict(list)
        self.owner = {inner: op for op in walk(body) for inner in op.blocks}
        for block in blocks_of(body):
            for op in block.ops:
                for x in op.operands:
                    self.users[x].append(op)
            for x in block.outputs:
                self.users[x].append(block)

    def carried(self, position: int, initial: Value) -> ew.Elementwise | None:
        """What combines the workers' parts of a carried value, if anything does."""
        param, output = self.body.params[position], self.body.outputs[position]
        if not isinstance(param.type, Tensor):
            return None
        combines: set[ew.Elementwise] = set()
        family = self._following(param, position)
        if family is not None and self._is_running(output, param, family, combines, {}) and len(combines) == 1:
            return combines.pop()
        is_flag = param.type in (Tensor(INT), Tensor(BOOL)) and _transitions(initial, param, set(), {}) is not None
        return _settling(param, output, family) if family is not None and is_flag else None

    def _following(self, param: Value, position: int) -> set[Value] | None:
        """All that depends on it, unless that includes more than its own next value."""
        found, pending = {param}, [param]
        for x in pending:
            for user in self.users[x]:
                if (results := self._passed_on(x, user, position)) is None:
                    return None
                pending += [each for each in results if each not in found]
                found.update(results)
        return found

    def _passed_on(self, x: Value, user: Op | Block, position: int) -> list[Value] | None:
        places = [n for n, each in enumerate(user.outputs if isinstance(user, Block) else user.operands) if each is x]
        if user is self.body:
            return [] if places == [position] else None
        if isinstance(user, Block):
            op = self.owner[user]
            if op.primitive is loop and 0 not in places:
                return [each for n in places for each in (user.params[n], op.results[n])]
            return [op.results[n] for n in places] if op.primitive is if_ else None
        if user.primitive is loop and min(places) >= 2:
            return [each for n in places for each in (user.blocks[0].params[n - 1], user.results[n - 1])]
        if user.primitive in _ONLY_LOOK or (user.primitive is if_ and self._only_retags(user, position)):
            return []
        return user.results if isinstance(user.primitive, ew.Elementwise) else None

    def _only_retags(self, branch: Op, position: int) -> bool:
        """Whether it only notes in a flag that an extreme has been beaten, as `max` of a float and NumPy's does.

        That happens on some worker just if it does in one process.
        """
        (test,), (then, otherwise) = branch.operands, branch.blocks
        choices = (x for x in self.users[test] if isinstance(x, Op) and x.primitive is ew.select)
        if then.ops or len(branch.results) != 1 or not any(step_of(x, x.operands[2]) for x in choices):
            return False
        for n, flag in enumerate(self.body.params):
            if n not in (0, position) and flag.type == Tensor(INT) and literal(then.outputs[0]) in (0, 1):
                is_pure = all(isinstance(op.primitive, ew.Elementwise) for op in otherwise.ops)
                kept = is_pure and _transitions(otherwise.outputs[0], flag, {*self.users} - {flag}, {})
                if kept in ({_UNCHANGED}, {(1, 0)}):
                    return branch.result in (self._following(flag, n) or ())
        return False

    def _is_running(
        self, x: Value, start: Value, family: set[Value], combines: set[ew.Elementwise], known: dict[Value, bool]
    ) -> bool:
        """Whether it is `start`, combined with terms that are not of the family."""
        if x is start or x in known:
            return known.get(x, True)
        known[x] = False
        if (op := x.op) is None or x not in family:
            return False

        def runs(each: Value) -> bool:
            return self._is_running(each, start, family, combines, known)

        if op.primitive is if_:
            known[x] = all(runs(block.outputs[op.results.index(x)]) for block in op.blocks)
        elif op.primitive is loop:
            n, (body,) = op.results.index(x), op.blocks
            known[x] = runs(op.operands[n + 1]) and self._is_running(
                body.outputs[n], body.params[n], family, combines, {}
            )
        elif op.primitive is ew.select and op.operands[0] not in family:
            known[x] = runs(op.operands[1]) and runs(op.operands[2])
        else:
            for so_far in op.operands:
                if so_far in family and (step := step_of(op, so_far)) and step[1] not in family:
                    combines.add(step[0])
                    known[x] = runs(so_far)
        return known[x]

    def accumulations(self, array: Value) -> list[tuple[ew.Elementwise, Op, Value]] | None:
        """Each write to an array from outside, with its way to combine and its term, if nothing else uses it."""
        found: list[tuple[ew.Elementwise, Op, Value]] = []
        for user in self.users[array]:
            if isinstance(user, Block) or user.operands[0] is not array:
                return None
            if user.primitive in (view, reshape):
                if (inner := self.accumulations(user.result)) is None:
                    return None
                found += inner
            elif user.primitive is write:
                if (step := self._accumulated(user)) is None:
                    return None
                found.append((step[0], user, step[1]))
            elif not (user.primitive is dim or (user.primitive is read and self._is_written_back(user))):
                return None
        return found

    def _accumulated(self, store: Op) -> tuple[ew.Elementwise, Value] | None:
        target, value = store.operands[:2]
        if is_addition(store):
            return ew.add, value
        if value.op is None or self.users[value] != [store]:
            return None
        loads = [x for x in value.op.operands if (op := x.made_by(read)) and op.operands == [target, *index_of(store)]]
        return step_of(value.op, loads[0]) if loads else None

    def _is_written_back(self, load: Op) -> bool:
        """Whether what it reads goes only into the next write of its array, at the same place."""
        users = [x for x in self.users[load.result] if isinstance(x, Block) or x.primitive not in _ONLY_LOOK]
        last = users[-1] if users else None
        if not isinstance(last, Op) or len(last.results) != 1 or len(stores := self.users[last.result]) != 1:
            return False
        tests = [last.operands[0].op] if last.primitive is ew.select else []
        if users[:-1] != tests or any(self.users[test.result] != [last] for test in tests if test):
            return False
        block = next(each for each in blocks_of(self.body) if load in each.ops)
        later = (op for op in block.ops[block.ops.index(load) :] if op.blocks or op.primitive is write)
        store = stores[0]
        is_next = isinstance(store, Op) and next(later, None) is store and not is_addition(store)
        return is_next and isinstance(store, Op) and [store.operands[0], *index_of(store)] == load.operands


def _settling(flag: Value, output: Value, family: set[Value]) -> ew.Elementwise | None:
    """For a flag that stays once it has changed, such as the tag which says that a Python float is now NumPy's."""
    changes = _transitions(output, flag, family, {}) or {(0, 0), (1, 1)}
    return ew.maximum if changes <= {_UNCHANGED, (1, 1)} else ew.minimum if changes <= {_UNCHANGED, (0, 0)} else None


def _transitions(x: Value, flag: Value, family: set[Value], known: dict[Value, Transitions]) -> Transitions:
    """All the ways in which it may depend on the flag, if it is 0 or 1 too."""

    def of(each: Value) -> Transitions:
        return _transitions(each, flag, family, known)

    if x is flag or literal(x) in (0, 1):
        return {_UNCHANGED if x is flag else (int(literal(x)), int(literal(x)))}
    if x not in family and x.type == Tensor(BOOL):
        return {(0, 0), (1, 1)}
    if x in known or (op := x.op) is None:
        return known.get(x)
    known[x] = None
    if op.primitive is ew.equal and (wanted := literal(op.operands[1])) in (0, 1) and (found := of(op.operands[0])):
        known[x] = {(int(a == wanted), int(b == wanted)) for a, b in found}
    elif op.primitive is ew.select:
        tests, then, otherwise = map(of, op.operands)
        if tests and then and otherwise:
            known[x] = {((b, a)[c[0]][0], (b, a)[c[1]][1]) for c in tests for a in then for b in otherwise}
    elif op.primitive is if_:
        known[x] = _union(of(block.outputs[op.results.index(x)]) for block in op.blocks)
    elif op.primitive is loop and (n := op.results.index(x)):
        inner = _transitions(op.blocks[0].outputs[n], op.blocks[0].params[n], family, {})
        if inner and (1, 0) not in inner:
            known[x] = _union([of(op.operands[n + 1]), inner - {_UNCHANGED}])
    return known[x]


def _union(sets: Iterable[Transitions]) -> Transitions:
    each = list(sets)
    return None if None in each else {transition for found in each for transition in found or ()}
