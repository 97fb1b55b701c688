"""A worker's side of a call on matrices, without Spark."""

import os
import subprocess
import sys
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import lantern
from lantern import nn, optim
from lantern.spark._mirroring import Received, Sent
from tests.spark import programs

CAP = 1000 << 20
UNDER_A_CAP = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
import numpy as np
import lantern
from lantern.spark._calls import Call, Job, Stored, Surroundings, serve
from lantern.spark._group import Group
from lantern.spark._mirroring import Sent
from lantern.spark._store import Store

ROWS, WIDTH = 160_000, 1000
x = Stored("x", (ROWS,), 0, np.zeros((0, WIDTH)), None, ROWS * WIDTH * 8)
with Store(0).writing(x.name, x.example) as writer:
    writer.extend(np.ones((3, WIDTH)))
    writer.files[0].truncate(x.size)

def loss(w, x):
    return np.sum(((x + 1) @ w) ** 2)

marker = object()
call = lantern.value_and_grad(loss), (np.ones((WIDTH, 2)) / WIDTH, marker), dict(), Surroundings.here()
sent = Sent(call, lambda each: x.name if each is marker else None)
reply = serve(Job(Call("call", sent.data, (x,), 0, 100 << 20)), Group(0, 1, "", None, None))
value, gradient = sent.take_reply(reply.pickled, None).result
print(x.size > {CAP}, round(value), round(gradient.mean()))
"""


@pytest.mark.skipif("asan" in Path("/proc/self/maps").read_text(), reason="ASan's shadow memory is over any cap")
def test_a_share_and_a_temporary_that_are_each_over_the_cap(tmp_path):
    (script := tmp_path / "capped.py").write_text(UNDER_A_CAP)
    settings = {"SPARK_LOCAL_DIRS": str(tmp_path), "LANTERN_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, env=os.environ | settings)
    assert done.stdout.split() == ["True", *[str(2 * (160_000 + 3 * 3))] * 2], done.stderr


def elsewhere(function, *arguments):
    sent = Sent((function, arguments), lambda x: None)
    received = Received(sent.data, None)
    return sent.take_reply(received.reply(received.value[0](*received.value[1]), lambda x: None), None)


@dataclass(slots=True)
class State:
    steps: int
    history: deque


def test_changes_to_containers_records_and_cells_come_back():
    total = 0

    def change(state, table, seen, untouched):
        nonlocal total
        total, state.steps, table["new"] = 5, state.steps + 1, state
        state.history.append(table.pop("old"))
        seen.add(3)
        return untouched

    state, old, untouched = State(1, deque([0], 2)), np.ones(2), [[1]]
    table, seen, inner = {"old": old}, {1}, untouched[0]
    assert elsewhere(change, state, table, seen, untouched) is untouched
    assert (total, state.steps, seen, list(table), untouched[0] is inner) == (5, 2, {1, 3}, ["new"], True)
    assert (table["new"] is state, state.history[1] is old) == (True, True)


def test_a_namespace_is_changed_too():
    state = SimpleNamespace(w=np.ones(2))
    elsewhere(lambda state: setattr(state, "w", state.w - 1), state)
    assert state.w.tolist() == [0, 0]


def test_views_share_memory_on_the_other_side_too():
    def change(column, row, fixed):
        column += 1
        return row.sum(), fixed.flags.writeable

    matrix = np.zeros((3, 3))
    assert elsewhere(change, matrix[:, 1], matrix[1, ::-1], np.broadcast_to(matrix[0], (2, 3))) == (1, False)
    assert matrix.tolist() == [[0, 1, 0]] * 3


def test_a_model_with_ties_and_dropout_is_trained_in_place():
    def new():
        lantern.manual_seed(0)
        model = nn.Sequential(nn.Linear(3, 3), nn.Dropout(), nn.Linear(3, 3))
        model[2].weight = model[0].weight.T
        return model, optim.Adam(model)

    @lantern.diff
    def step(model, optimizer):
        optimizer.update(model, lantern.grad(lambda model: np.sum(model(np.eye(3, dtype=np.float32)) ** 2))(model))

    here, there = new(), new()
    for _ in range(3):
        step(*here)
        elsewhere(step, *there)
    for ours, theirs in zip(there[0].parameters(), here[0].parameters(), strict=True):
        np.testing.assert_allclose(ours, theirs, 1e-6)
    assert (there[1].steps, np.shares_memory(there[0][0].weight, there[0][2].weight)) == (3, True)


SCALE = 1


def scaled(x):
    return SCALE * x


class Scaler:
    def apply(self, x):
        programs.BATCH += 1
        return scaled(x) + programs.BATCH


def test_the_users_functions_classes_and_modules_take_their_present_globals(monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 3)
    monkeypatch.setattr(programs, "BATCH", 100)
    sent = Sent(Scaler(), lambda x: None)
    assert b"FEATURES" not in sent.data
    globals()["SCALE"], programs.BATCH, received = 0, 0, Received(sent.data, None)
    result = received.value.apply(2)
    assert (sent.take_reply(received.reply(result, lambda x: None), None), programs.BATCH) == (107, 101)
