"""Training, with threads in place of Spark's tasks. They meet and reduce as the tasks do, and need no Java."""

import copy
import dataclasses
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import lantern
from lantern import nn, optim
from lantern.spark import LanternEstimator, _checkpoints
from lantern.spark._batches import Batches
from lantern.spark._columns import column_of
from lantern.spark._shards import Shard
from lantern.spark._strategies import Replica, Thresholding
from tests.spark.jobs import errors_of, global_batches, new_job, rows_of, trained_by_each
from tests.spark.programs import (
    FEATURES,
    IN_ORDER,
    ROWS,
    assert_same_weights,
    classifier,
    in_one_process,
    momentum,
    objective,
)
from tests.spark.threads import together


@pytest.mark.parametrize(("rows", "size"), [(41, 8), (40, 8), (5, 5), (7, 1), (100, 3), (1, 1)])
def test_an_epoch_has_every_row_once_whatever_the_workers(rows, size):
    alone = Batches(rows, size, 1, shuffle=True, drop_last=False, seed=3)
    batches = global_batches(alone, 0)
    assert sorted(sum(batches, [])) == list(range(rows))
    assert [len(each) for each in batches] == [alone.rows_in(step) for step in range(alone.steps)]
    for workers in 2, 3, 9:
        dealt = dataclasses.replace(alone, workers=workers)
        counts = zip(*(map(len, dealt.shares(each, 0)) for each in range(workers)), strict=True)
        assert list(counts) == [dealt.counts_in(step) for step in range(alone.steps)]
        assert global_batches(dataclasses.replace(alone, workers=workers), 0) == batches
    assert global_batches(dataclasses.replace(alone, drop_last=True), 0) == batches[: rows // size]
    assert sum(global_batches(dataclasses.replace(alone, shuffle=False), 0), []) == list(range(rows))


def test_each_epoch_and_seed_has_other_batches():
    made = [global_batches(Batches(400, 8, 2, True, False, seed), epoch) for seed, epoch in ((0, 0), (0, 1), (1, 0))]
    assert len({tuple(batch) for batches in made for batch in batches}) == 150


class Tied(nn.Module):
    """One array in two places, a frozen layer, and two dtypes."""

    def __init__(self):
        super().__init__()
        self.frozen, self.head = nn.Linear(3, 3).requires_grad_(False), nn.Linear(3, 2)
        self.gain = self.again = np.ones(2)

    def forward(self, x):
        return self.head(self.frozen(x)) * self.gain + self.again


def summed(model, features, labels):
    return np.sum((model(features)[:, 0] - labels) ** 2)


def test_allreduce_matches_one_process_on_the_same_batches():
    lantern.manual_seed(0)
    model = Tied()
    optimizer = optim.SGD(model, lr=optim.cosine_decay(0.02, 12), weight_decay=0.1)
    job = new_job(model, optimizer, summed, numWorkers=3, epochs=2, shuffle=True, maxMemoryInMB=0)
    batches = [np.array(rows) for epoch in range(2) for rows in global_batches(job.batches, epoch)]
    wanted, _ = in_one_process(model, optimizer, batches, summed)
    for each in trained_by_each(job):
        assert_same_weights(each.model, wanted)
        assert each.model.gain is each.model.again
        assert_same_weights(each.model.frozen, model.frozen, 0)


class Mirrored(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = np.random.default_rng(0).normal(0, 0.3, (3, 2)).astype(np.float32)
        self.decode = self.encode.T

    def forward(self, x):
        return np.tanh(x @ self.encode) @ self.decode


@pytest.mark.parametrize("strategy", ["allreduce", "average", "threshold"])
def test_a_view_of_a_parameter_stays_one_with_it(strategy):
    """With plain SGD, even shares and an exchange at each step, all strategies take the steps of one process."""
    model = Mirrored()
    optimizer = optim.SGD(model, lr=0.3)
    wanted, _ = in_one_process(model, optimizer, IN_ORDER[:5])
    job = new_job(model, optimizer, strategy=strategy, averagingInterval=1, dropLast=True)
    for each in trained_by_each(job):
        assert_same_weights(each.model, wanted)
        assert np.shares_memory(each.model.encode, each.model.decode)


def test_averaging_is_steps_alone_and_then_a_weighted_mean():
    model = classifier()
    wanted, optimizer = copy.deepcopy(model), optim.SGD(model, lr=0.3)
    for between in IN_ORDER[:4], IN_ORDER[4:]:
        halves = [rows[:4] for rows in between], [rows[4:] for rows in between if len(rows) > 4]
        first, second = (in_one_process(wanted, optimizer, each)[0] for each in halves)
        wanted = lantern.tree_map(lambda a, b: (21 * a + 20 * b) / ROWS, first, second)
    for each in trained_by_each(new_job(model, optimizer, strategy="average", averagingInterval=4)):
        assert_same_weights(each.model, wanted)


@pytest.mark.parametrize("threshold", [0.5, None])
def test_only_large_updates_are_shared_and_none_is_lost(threshold):
    start = nn.Linear(500, 400, bias=False, dtype=np.float64)
    updates = np.random.default_rng(0).normal(0, 0.2, (2, 400, 500))

    def run(group):
        replica = Replica(copy.deepcopy(start), None, np.zeros(1), {})
        strategy = Thresholding(replica, objective, group, 0.5, threshold)
        replica.model.weight += updates[group.rank]
        strategy.synchronise()
        shared = replica.agreed["float64"].reshape(400, 500) - start.weight
        strategy.finish()
        return shared, replica.model.weight - start.weight

    for shared, at_last in together(2, run):
        np.testing.assert_allclose(at_last, updates.mean(0), atol=1e-12)
        if threshold:
            np.testing.assert_allclose(shared, np.mean(updates * (abs(updates) > threshold), 0), atol=1e-12)
        else:  # a hundredth of each worker's, which are those past 2.58 deviations
            assert 0.015 < np.mean(shared != 0) < 0.025
            assert abs(updates).max(0)[shared != 0].min() > 0.48


class Regularised(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.dropout, self.head = nn.BatchNorm1d(3), nn.Dropout(0.5), nn.Linear(3, 2)
        self.register_buffer("mask", np.array([0.1, -np.inf], np.float32))

    def forward(self, x):
        return self.head(self.dropout(self.norm(x)))


def not_a_mean(model, features, labels):
    return np.sqrt(nn.cross_entropy(model(features), labels))


def weighted_classes(model, features, labels):
    return nn.cross_entropy(model(features), labels, np.array([1.0, 99.0], np.float32))


def masked_sum(model, features, labels):
    return 0.1 * np.sum((model(features)[:, 0] - 3)[labels == 1] ** 2)


def contrastive(model, features, labels):
    points = model(features)
    return np.mean(np.tanh(points @ points.T) * (labels[:, None] != labels))


@pytest.mark.parametrize("loss", [weighted_classes, masked_sum, not_a_mean, contrastive])
def test_allreduce_matches_one_process_for_any_loss_with_batch_norm_and_dropout(loss):
    model = Regularised()
    optimizer = optim.SGD(model, lr=0.1, momentum=0.5)
    wanted, losses = in_one_process(model, optimizer, IN_ORDER[:5], loss)
    for each in trained_by_each(new_job(model, optimizer, loss, numWorkers=3, dropLast=True)):
        assert_same_weights(each.model, wanted)
        np.testing.assert_allclose(each.losses, np.mean(losses), 1e-5)


class Reader(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2)
        self.recurrence = nn.LSTM(2, 4, batch_first=True)
        self.attention = nn.TransformerEncoderLayer(4, 2, 8, dropout=0.2, batch_first=True)

    def forward(self, x):
        images = nn.relu(self.norm(self.convolution(x[:, None, :, None] * x[:, None, None, :])))
        steps = nn.max_pool2d(images, 2, 1).reshape(len(x), 2, 4).transpose(0, 2, 1)
        return self.attention(self.recurrence(steps)[0]).mean(axis=1)[:, :2]


def test_images_and_sequences_stay_with_their_workers():
    lantern.manual_seed(0)
    model = Reader()
    wanted, _ = in_one_process(model, momentum(model), IN_ORDER[:5])
    for each in trained_by_each(new_job(model, momentum(model), dropLast=True, most_gathered=0)):
        assert_same_weights(each.model, wanted, 1e-4)


def test_a_run_goes_on_from_a_whole_checkpoint_to_the_same_bits(tmp_path, monkeypatch):
    """With all that differs between workers: statistics, masks, optimiser state and the updates that are held back."""
    model = Regularised()
    options = {"strategy": "threshold", "threshold": 0.05, "epochs": 3, "dropLast": True, "checkpointInterval": 4}
    job = new_job(model, momentum(model), not_a_mean, str(tmp_path), **options)
    with monkeypatch.context() as patch:
        patch.setattr(_checkpoints.Path, "unlink", lambda *_, **__: None)
        first, second = trained_by_each(job)
    next(tmp_path.glob("worker1-*-step12.safetensors")).unlink()  # as if it had died while the other saved
    resumed, _ = trained_by_each(job)
    assert (first.first_step, resumed.first_step, resumed.losses) == (0, 8, first.losses)
    assert_same_weights(resumed.model, first.model, 0)
    assert len(list(tmp_path.iterdir())) == 2

    assert_same_weights(first.model, second.model, 0)
    assert first.model.mask.tolist() == model.mask.tolist()
    assert first.model.dropout._stream.state[1] != second.model.dropout._stream.state[1]
    mean = np.zeros(3)
    for rows in IN_ORDER[:5] * 3:
        mean += 0.1 * (FEATURES[rows].mean(0) - mean)
    np.testing.assert_allclose(first.model.norm.running_mean, mean, atol=0.02)


def test_sparks_checkpoint_folder_is_the_default():
    assert LanternEstimator()._checkpoint_folder("yarn") is None
    assert LanternEstimator()._checkpoint_folder("yarn", "file:/mnt/spark").startswith("/mnt/spark/lantern-")
    assert LanternEstimator(checkpointDir="/own")._checkpoint_folder("yarn", "file:/mnt").startswith("/own/lantern-")


def test_a_runs_checkpoints_are_its_owners_alone(tmp_path):
    folder = LanternEstimator(checkpointDir=tmp_path / "new")._checkpoint_folder("yarn")
    together(2, lambda group: _checkpoints.Checkpoints(folder, group, 0))
    assert [each.stat().st_mode & 0o777 for each in (tmp_path / "new").iterdir()] == [0o700]


@pytest.mark.parametrize("url", ["dbfs:/x", "hdfs:/x", "hdfs:///x", "s3a://bucket/x", Path("gs://x"), "file://host/x"])
def test_a_url_never_becomes_a_local_folder(url):
    estimator = LanternEstimator()
    for use in (
        lambda: LanternEstimator(checkpointDir=url),
        lambda: estimator.setCheckpointDir(url),
        lambda: estimator.copy({estimator.checkpointDir: url})._checkpoint_folder("local"),
    ):
        with pytest.raises(ValueError, match="must be a folder that every executor has mounted, not the URL"):
            use()


@pytest.mark.parametrize("name", ["/mnt/a:b", "file:/mnt/a:b", "file:///mnt/a:b", "mnt/a:b"])
def test_a_local_folder_may_be_named_as_spark_names_it(name, monkeypatch):
    monkeypatch.chdir("/")
    assert Path(LanternEstimator(checkpointDir=name)._checkpoint_folder("yarn")).parent == Path("/mnt/a:b")


def with_row(number, row):
    return pa.array([row if at == number else each for at, each in enumerate(FEATURES.tolist())])


BAD_FEATURES = {
    "holds a null": with_row(5, None),
    "holds a null; drop": with_row(5, [1.0, None, 2.0]),
    "is ragged: it has rows of the shapes (3,) and (2,)": with_row(5, [1.0, 2.0]),
    "is ragged: it has rows of the shapes (3,) and (1,)": pa.array([[1.0] * (3, 1)[n % 8 // 4] for n in range(ROWS)]),
    "is ragged: the arrays within one of its rows": pa.array([[[1.0], [2.0, 3.0]]] * ROWS),
    "holds empty arrays": pa.array([[]] * ROWS, pa.list_(pa.float32())),
}


@pytest.mark.parametrize("problem", BAD_FEATURES)
def test_bad_features_stop_every_worker(problem):
    model = classifier()
    errors = errors_of(new_job(model, momentum(model)), BAD_FEATURES[problem])
    assert errors
    assert all(type(each) is ValueError and f"the column 'features' {problem}" in str(each) for each in errors)


def test_a_loss_that_is_not_finite_stops_every_worker():
    model = classifier()
    (error,) = errors_of(new_job(model, momentum(model)), with_row(21, [np.nan, 0.0, 0.0]))
    assert type(error) is FloatingPointError
    assert str(error).startswith("the loss is nan at step 2;")


def test_a_refusal_keeps_its_line():
    def refused(model, features, labels):
        return list({1, features[0, 0]})

    model = classifier()
    errors = pickle.loads(pickle.dumps(errors_of(new_job(model, momentum(model), refused))))
    assert [(type(x), x.lineno) for x in errors] == [(lantern.CompileError, refused.__code__.co_firstlineno + 1)] * 2


def test_rows_past_the_limit_stay_on_disk():
    count, width = 8192, 1024  # 32 MB

    def batches():
        for numbers in np.arange(count)[::-1].reshape(-1, 128):
            features = column_of(np.repeat(numbers.astype(np.float32)[:, None], width, 1))
            yield pa.record_batch({"features": features, "labels": -numbers, "number": numbers, "checksum": numbers})

    shard = Shard(("features", "labels"), np.dtype(np.float32))
    tracemalloc.start()
    try:
        shard.fill(batches(), np.arange(count), most_bytes=2**20)
        features, labels = buffers = shard.new_buffers(3)
        shard.read(np.array([8191, 0, 77]), buffers)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        shard.close()
    assert peak < 8 * 2**20
    assert (features[:, -1].tolist(), labels.tolist()) == ([8191, 0, 77], [-8191, 0, -77])


def test_rows_that_changed_are_noticed():
    model = classifier()
    job, shard = new_job(model, momentum(model)), Shard(("features", "labels"), np.dtype(np.float32))
    with pytest.raises(RuntimeError, match="gave other rows when Spark computed it again"):
        shard.fill(rows_of(job, 0)[1:], job.batches.held_by(0), 0)
    shard.close()
