"""Tables in parts, with threads in place of Spark's tasks."""

import copy
import dataclasses
import functools
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from pyspark.ml.linalg import VectorUDT
from pyspark.sql.pandas.types import to_arrow_type

import lantern
from lantern import nn, optim
from lantern.spark._columns import column_of, sparse_column_of
from lantern.spark._tables import name_of_table
from tests.spark.jobs import new_job, trained_by_each
from tests.spark.programs import IN_ORDER, LABELS, ROWS, assert_same_weights, objective

HEIGHT = 1000
IDS = np.random.default_rng(0).choice([0, 1, 333, 334, 499, 500, 999, *range(600, 640)], (ROWS, 3))
HASHED = scipy.sparse.csr_array((np.cos(np.arange(IDS.size)), IDS.ravel(), np.arange(ROWS + 1) * 3), (ROWS, HEIGHT))
HASHED = scipy.sparse.csr_array(HASHED.toarray() * (np.arange(ROWS) % 5 > 0)[:, None], dtype=np.float32)
ONE_BATCH = 8 * 3 * 4 * 4  # bytes of the rows that it looks up


class Lookup(nn.Module):
    def __init__(self, device=None):
        super().__init__()
        self.table = nn.Embedding(HEIGHT, 4, padding_idx=1, sparse=True, device=device)
        self.bias, self.head = nn.EmbeddingBag(HEIGHT, 2, sparse=True, device=device), nn.Linear(12, 2)

    def forward(self, ids):
        return self.head(self.table(ids).reshape(len(ids), -1)) + self.bias(ids)


class Hashed(nn.Module):
    def __init__(self, device=None):
        super().__init__()
        self.table = nn.EmbeddingBag(HEIGHT, 4, mode="sum", sparse=True, include_last_offset=True, device=device)
        self.bias, self.head = nn.Embedding(HEIGHT, 2, sparse=True, device=device), nn.Linear(4, 2)

    def forward(self, x):
        return self.head(np.tanh(self.table(x.indices, x.indptr, x.data))) + x @ self.bias.weight


@lantern.diff
def step(model, optimizer, features, labels):
    optimizer.update(model, lantern.grad(objective)(model, features, labels))


def in_one_process(model, optimizer, features, batches=IN_ORDER):
    model, optimizer = lantern.to_device(copy.deepcopy((model, optimizer)), "cpu")
    for rows in batches:
        step(model, optimizer, features[rows], LABELS[rows])
    return model


def column(features):
    is_sparse = scipy.sparse.issparse(features)
    return sparse_column_of(features, to_arrow_type(VectorUDT(), timezone="UTC")) if is_sparse else column_of(features)


def assembled(outcomes):
    model = outcomes[0].model
    for number, layer in enumerate([model.table, model.bias]):
        pieces = sorted(x for each in outcomes for x in each.pieces if x.name == name_of_table(number))
        assert len(pieces) == len(outcomes)
        layer.weight = np.frombuffer(b"".join(x.piece for x in pieces), np.float32).reshape(HEIGHT, -1)
    return model


def sharded_job(model, optimizer, **params):
    return new_job(model, optimizer, **{"strategy": "sharded", "most_gathered": ONE_BATCH} | params)


@pytest.mark.parametrize(
    ("kind", "device", "make", "params"),
    [
        (Lookup, None, lambda x: optim.Adam(x, 0.1), {"numWorkers": 3}),
        (Lookup, "meta", lambda x: optim.Adagrad(x, 0.1, initial_accumulator_value=0.5), {}),
        (Hashed, "meta", lambda x: optim.SGD([{"params": x.parameters()}], 0.3, 0.5), {"maxMemoryInMB": 0}),
        (Hashed, None, lambda x: optim.SGD(x, 0.3, weight_decay=0.1), {"numWorkers": 1}),
    ],
)
def test_sharded_training_reaches_the_weights_of_one_process(kind, device, make, params):
    lantern.manual_seed(0)
    model, features = kind(device), IDS if kind is Lookup else HASHED
    job = sharded_job(model, make(model), sparseFeatures=kind is Hashed, **params)
    outcomes = trained_by_each(job, column(features))
    assert_same_weights(assembled(outcomes), in_one_process(model, make(model), features))
    assert outcomes[0].pace.bytes < outcomes[0].pace.steps * 5 * ONE_BATCH


@pytest.mark.parametrize(("strategy", "workers"), [("allreduce", 1), ("allreduce", 3), ("average", 2)])
def test_the_other_strategies_take_sparse_features_and_declared_tables(strategy, workers):
    model = Hashed("meta")
    params = {"strategy": strategy, "numWorkers": workers, "averagingInterval": 1, "dropLast": True}
    job = new_job(model, optim.SGD(model, 0.3), sparseFeatures=True, **params)
    wanted = in_one_process(model, optim.SGD(model, 0.3), HASHED, IN_ORDER[:5])
    assert_same_weights(trained_by_each(job, column(HASHED))[0].model, wanted)


def test_a_sharded_run_goes_on_from_its_checkpoint_to_the_same_bits(tmp_path):
    model = Lookup("meta")
    job = sharded_job(model, optim.Adam(model, 0.1), folder=str(tmp_path), dropLast=True, checkpointInterval=3)
    first, resumed = (trained_by_each(job, column(IDS)) for _ in range(2))
    assert (first[0].first_step, resumed[0].first_step) == (0, 3)
    assert_same_weights(assembled(resumed), assembled(first), 0)
    whole = 3 * (model.table.weight.nbytes + model.bias.weight.nbytes)
    assert [path.stat().st_size < whole / 2 + 1000 for path in tmp_path.iterdir()] == [True] * 4

    job, stages = dataclasses.replace(job, checkpoint_folder="somewhere://else", checkpoint_interval=2), [[]]
    while len(stages) == 1 or not stages[-1][0].is_finished:
        stages.append(trained_by_each(job, column(IDS), pieces=[each.pieces for each in stages[-1]]))
    assert [each[0].first_step for each in stages[1:]] == [0, 2, 4]
    assert_same_weights(assembled(stages[-1]), assembled(first), 0)


UNDER_A_CAP = """
import contextlib, multiprocessing, resource
import numpy as np
from lantern import nn, optim
from lantern.spark._connecting import Security
from lantern.spark._group import Group
from lantern.spark._training import train
from tests.spark.jobs import new_job, rows_of
from tests.spark.test_sharding import IDS, column

model = nn.Sequential(nn.EmbeddingBag(2_000_000, 128, sparse=True, device="meta"), nn.Linear(128, 2))
job = new_job(model, optim.Adagrad(model), strategy="sharded", dropLast=True)
pipes, security = multiprocessing.Pipe(), Security(False)

def work(rank):
    def all_gather(own):
        pipes[rank].send(own)
        return [own, pipes[rank].recv()][:: -1 if rank else 1]

    resource.setrlimit(resource.RLIMIT_DATA, [int(0.95 * 2 * model[0].weight.nbytes)] * 2)
    with contextlib.closing(Group(rank, 2, "127.0.0.1", security, all_gather)) as group:
        print(np.isfinite(train(job, group, rows_of(job, rank, column(IDS * 2000))).losses[0]), flush=True)

(other := multiprocessing.get_context("fork").Process(target=work, args=[1])).start()
work(0)
other.join()
"""


@pytest.mark.skipif("asan" in Path("/proc/self/maps").read_text(), reason="ASan's shadow memory is over any cap")
def test_workers_train_a_model_that_is_over_their_cap():
    settings = os.environ | {"LANTERN_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    settings["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # its own reserves a gigabyte
    run = functools.partial(subprocess.run, capture_output=True, text=True, env=settings, timeout=600)
    done = run([sys.executable, "-c", UNDER_A_CAP], cwd=Path(__file__).parents[2])
    assert done.stdout.split() == ["True"] * 2, done.stderr


def test_a_declared_table_takes_no_memory_and_its_rows_do_not_depend_on_the_parts():
    lantern.manual_seed(0)
    layer = nn.Embedding(10**12, 7, padding_idx=70_000, sparse=True, device="meta")
    assert len(pickle.dumps(copy.deepcopy((layer, optim.Adam(layer))))) < 2000
    rows = layer.weight.rows(0, 80_000)
    np.testing.assert_array_equal(np.concatenate([layer.weight.rows(0, 9363), layer.weight.rows(9363, 80_000)]), rows)
    assert (rows.dtype, rows[70_000].any(), len(np.unique(rows[:, 0])) > 79_000) == (np.float32, False, True)
    np.testing.assert_allclose([rows.mean(), rows.std()], [0, 1], atol=0.01)
    lantern.manual_seed(0)
    np.testing.assert_array_equal(lantern.to_device(nn.Embedding(5, 7, device="meta"), "cpu").weight, rows[:5])


def test_a_declared_table_says_what_it_needs(tmp_path):
    layer = nn.Embedding(5, 2, device="meta")
    with pytest.raises(lantern.CompileError, match='declared with `device="meta"`'):
        layer(np.array([1]))
    with pytest.raises(TypeError, match="weight.* has no values in this process"):
        lantern.save(tmp_path / "model.safetensors", layer)
    with pytest.raises(ValueError, match='device must be "cpu" or "meta"'):
        nn.Embedding(5, 2, device="cuda")
