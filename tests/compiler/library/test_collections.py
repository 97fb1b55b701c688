"""Dicts, sets and deques that live at run time."""

import collections

import numpy as np
import pytest

import lantern
from tests.oracle import check_gradients, check_values, raising

X = np.array([0.3, -1.2, 0.8, 2.0, -0.4])
LABELS = np.array([7, 0, 7, -3, 0])
SCRIPT = np.random.default_rng(0).integers(0, [6, 40], (3000, 2))


def test_a_dict_follows_python_through_many_changes():
    def f(script):
        found, total = {}, 0
        for action, number in script:
            key = int(number)
            if action < 3:
                found[key] = found.get(key, 0) + 1
            elif action == 3:
                total += found.pop(key, -1)
            elif action == 4 and found:
                total += found.popitem()[0] if key % 2 else found.pop(next(iter(found)))
            elif key == 0 and total % 3 == 0:
                found.clear()
            else:
                total = total % 1000 + sum(n * k for n, k in enumerate(found))
        return found, total, len(found)

    check_values(f, (SCRIPT,), (SCRIPT[:50],), (SCRIPT[:0],))


def test_equal_numbers_are_one_key_and_other_kinds_are_apart():
    def f(labels):
        found = {"name": 0}
        for label in labels:
            for key in label, float(label), label / 2, (label, "a"), bool(label), "up" if label > 0 else None:
                found[key] = found.setdefault(key, 0) + 1
        return found

    check_values(f, (LABELS,))


def test_derivatives_pass_through_values():
    def f(x, labels):
        groups, counts = collections.defaultdict(list), collections.Counter(labels)
        for v, label in zip(x, labels, strict=True):
            groups[label].append(v)
        means = {label: sum(members) / counts[label] for label, members in groups.items()}
        return sum(n * mean**3 for n, mean in enumerate(means.values())) + counts[99] + counts.most_common(1)[0][0]

    check_gradients(f, (X, LABELS), (X[:2], LABELS[:2]))
    second = lantern.grad(lambda x, labels: lantern.grad(f)(x, labels)[3])(X, LABELS)
    assert second == pytest.approx([0, 0, 0, 24, 0])


def test_dicts_in_lists_and_dicts_that_a_loop_makes():
    def f(x, labels):
        fitted, state = [], None
        for label in np.unique(labels):
            fitted.append({"rows": x[labels == label], "n": 1})
            if state is None:
                state = {"level": 0.0}
            state["level"] += fitted[-1]["rows"].sum() ** 2
        return state["level"] + sum(each["rows"][0] * each["n"] for each in fitted)

    check_gradients(f, (X, LABELS))


def test_a_memo_is_passed_through_recursion():
    def paths(n, w, memo):
        if n not in memo:
            memo[n] = w if n < 2 else np.tanh(paths(n - 1, w, memo) + paths(n - 2, w, memo))
        return memo[n]

    check_gradients(lambda w, n: paths(n, w, {}), (0.01, 5), (0.3, 90))


def test_a_dict_that_is_returned_twice_is_one():
    @lantern.diff
    def f(labels):
        found = {label: {"label": label} for label in labels[labels >= 0]}
        return found, [found], found is found.copy()

    first, (second,), is_its_copy = f(LABELS)
    assert first is second and not is_its_copy and first == {7: {"label": 7}, 0: {"label": 0}}


def test_dicts_that_lead_back_to_one_another_are_returned_whole():
    def f(labels):
        root = {"children": collections.deque()}
        for label in labels[labels >= 0]:
            root["children"].append({"parent": root, label: 1.0})
        return [root for _ in labels[labels > 0]], root

    check_values(f, (LABELS,))


def test_the_errors_of_dicts():
    def f(labels, case):
        found = dict.fromkeys(labels[labels >= 0], 1)
        for key in found:
            if case == 0:
                del found[key]
            if case == 1:
                del found[key]
                break
        return found[[1]] if case == 2 else found[case - 1]

    errors = raising(RuntimeError, LABELS, 0), raising(TypeError, LABELS, 2), raising(KeyError, LABELS, 3)
    check_values(f, (LABELS, 1), *errors)


def test_an_ordered_dict_holds_functions_or_lives_at_run_time():
    def f(x, labels):
        layers, recent = collections.OrderedDict(squash=np.tanh), collections.OrderedDict()
        layers["square"] = np.square
        layers.move_to_end("squash")
        for layer in layers.values():
            x = layer(x)
        for label in labels[labels < 9]:
            recent[label] = x[0]
            recent.move_to_end(label)
            if len(recent) > 2:
                recent.popitem(last=False)
        return recent, collections.OrderedDict(x=x)

    check_values(f, (X, LABELS))


def test_sets():
    def f(labels):
        seen, small = set(), {n for n in range(len(labels)) if n != 2}
        for label in labels:
            seen.add(int(label))
        seen.discard(-3)
        seen |= {1, 2}
        combined = seen | small, seen & small, seen - small, seen ^ small
        return combined, sorted(seen), min(seen), sum(seen), seen <= small, seen == set(seen), 7 in seen, bool(set())

    check_values(f, (LABELS,), (LABELS[1:2],))


def test_a_deque_follows_python_through_many_changes():
    def f(script, longest):
        queue, total = collections.deque([1], longest), 0
        for action, number in script:
            if action < 2:
                queue.append(int(number))
            elif action == 2:
                queue.appendleft(int(number))
            elif queue and action == 3:
                total += queue.popleft()
            elif queue and action == 4:
                total -= queue.pop()
            elif queue:
                queue[-1] += queue[int(number) % len(queue)] % 7 + sum(queue) % 3
        return queue, queue.maxlen, total, np.array(queue)

    check_values(f, (SCRIPT, 5), (SCRIPT, 0), (SCRIPT, None))


def test_a_display_takes_its_entries_in_order_and_by_their_hashes():
    def f(x):
        old = {"old": x, "kept": 1}
        return {**old, "new": old.pop("old")}, len({np.dtype("f8"): 1, "float64": 2, (1, 2): 3, np.int64(1): 4})

    check_values(f, (X,))


def test_a_deque_is_a_sequence():
    def f(x):
        match queue := collections.deque([0, 2]):
            case [first, _]:
                return x[queue] + first

    check_values(f, (X,))


def test_a_set_is_looked_up_as_a_frozenset():
    def f(n):
        groups, wanted = {frozenset((1, 2)), n}, {1, n}
        found = wanted in groups, wanted in {n, 3}, wanted in {1, 2}
        groups.discard(wanted)
        return found, len(groups)

    check_values(f, (2,), (3,))
    check_values(lambda n: {n}.add({n}), raising(TypeError, 1))
    check_values(lambda n: {n}.isdisjoint([{n}]), raising(TypeError, 1))


def test_an_intersection_keeps_the_same_of_two_equal_members_as_python():
    def f(n, x):
        changed = {n, 7}
        changed &= {x}
        found = {n} & {x}, {n} & {x, 9.0}, {n, 7} & {x}, {n}.intersection([8.0, x, n]), changed
        return [sorted(each) for each in found]

    check_values(f, (1, 1.0), (1, 2.0))


@pytest.mark.parametrize("kind", [int, np.int64, np.uint64])
def test_an_integer_is_not_the_float_key_that_it_rounds_to(kind):
    def f(n, x):
        return n in {x: 1}, n in {2.0**53: 1}, n in {2.0**53, 0.5}, (x, 1) in {(n, 1)}, len({n, x})

    check_values(f, (kind(2**53 + 1), 2.0**53), (kind(2**53), 2.0**53), (kind(2**63 - 1), 2.0**63))


def test_a_float32_is_not_the_key_that_rounds_to_it():
    check_values(lambda x: (x in {0.1: 1, 0.5: 2}, x in {0.1, 0.5}), (np.float32(0.1),), (np.float32(0.5),))


def test_a_set_from_outside_is_read():
    def f(labels, wanted, name):
        kept = [label for label in labels if label in wanted]
        both = wanted & set(labels), set(labels) - wanted, wanted == {0, 7}, wanted.issubset(labels), {0, 7} == wanted
        return kept, name in wanted, len(wanted), list(wanted), both, isinstance(wanted, set), wanted

    check_values(f, *[(LABELS, wanted, "a") for wanted in ({7, 0}, {8, 0, 16}, {16, 0, 8}, set())])
    check_values(lambda wanted, name: name in wanted, ({"a", "b"}, "a"), ({"a", "b"}, "c"), ({"c"}, "c"))


def test_a_set_from_outside_is_not_changed():
    def in_place(wanted):
        wanted |= {2}

    for change in in_place, lambda wanted: wanted.add(2):
        with pytest.raises(lantern.CompileError, match="cannot be changed"):
            lantern.diff(change)({1})
