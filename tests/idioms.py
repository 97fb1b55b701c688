"""Programs with `try`, `with`, generators and run-time dicts, for the back ends to run."""

import collections
import contextlib
import dataclasses

import numpy as np


def handlers(x, labels):
    total = 0.0
    for i in labels:
        try:
            total += x[i] / float(i) + np.linalg.inv(np.diag(x[:2] - x[i])).sum()
        except IndexError:
            total *= x[0]
        except (ZeroDivisionError, np.linalg.LinAlgError):
            total -= x[1] ** 2
        else:
            total += 1
        finally:
            x[2] *= 1.5
    return total + x.sum()


def errors_in_whole_arrays(x, labels):
    y = np.tile(x, 3000)
    try:
        y[:4] *= 2
        y = y + y[labels * 2000].sum()
        y[0] = 7
    except IndexError:
        y = y * y
    return y.mean()


@contextlib.contextmanager
def scaled(x, factor):
    x *= factor
    try:
        yield x[:2]
    finally:
        x /= factor


def managers(x, labels):
    total = 0.0
    for i in labels:
        with contextlib.suppress(IndexError), scaled(x, 2.0) as head, np.errstate(all="ignore"):
            total += (head * x[i]).sum()
    return total + x[0]


@dataclasses.dataclass
class Node:
    value: np.ndarray
    children: list["Node"]


def values_in(node):
    yield node.value
    for child in node.children:
        yield from values_in(child)


def generators(x, labels):
    def peaks():
        for i in labels:
            if i < len(x) and x[i] > 0:
                yield x[i] * x

    tree = Node(x, [])
    for row in peaks():
        tree = Node(row, [tree, Node(np.sin(row), [])])
    return sum(n * value.sum() for n, value in enumerate(values_in(tree)))


def dicts(x, labels):
    rows, counts, seen = {}, collections.Counter(), set()
    for n, label in enumerate(labels):
        rows[int(label), n % 2] = rows.get((int(label), n % 2), x) * x[n % len(x)]
        counts[label] += 1
        seen.add(label % 3)
    rows.pop((2, 0), None)
    return sum(n * row.sum() * counts[key[0]] for n, (key, row) in enumerate(rows.items())) * len(seen)


PROGRAMS = handlers, errors_in_whole_arrays, managers, generators, dicts
CALLS = [(np.array([0.5, -1.0, 2.0, 1.5]), np.array(labels)) for labels in ([2, 0, 9, 1, 3, 9], [3, 2, 3, 1, 2, 0])]
