"""Spark's workers on a GPU. A process makes one call on it at a time, so each worker has a process of its own."""

import contextlib
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import pytest

pytest.importorskip("pyspark")

from lantern import optim
from lantern.compiler.codegen.cuda import nvidia
from lantern.spark import _tasks
from lantern.spark._connecting import Security
from lantern.spark._group import Group
from tests.cuda import twins
from tests.spark import test_sharding as sharding
from tests.spark.jobs import new_job, trained_by
from tests.spark.programs import IN_ORDER, assert_same_weights, classifier, in_one_process


def work(rank, pipe, security, jobs):
    def all_gather(own):
        pipe.send(own)
        return [own, pipe.recv()][:: -1 if rank else 1]

    with twins.gpu(), contextlib.closing(Group(rank, 2, "127.0.0.1", security, all_gather)) as group:
        return [trained_by(group, job, features, "cuda") for job, features in jobs]


def trained_on_gpus(jobs):
    """For each job, what each worker gives."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        outcomes = pool.map(work, range(2), multiprocessing.Pipe(), [Security(False)] * 2, [jobs] * 2, timeout=600)
        return list(zip(*outcomes, strict=True))


def test_every_strategy_takes_the_steps_of_one_process_on_gpus(tmp_path):
    model, tables, jobs = classifier(), sharding.Lookup("meta"), []
    optimizer, params = optim.SGD(model, lr=0.3), {"averagingInterval": 1, "dropLast": True, "checkpointInterval": 3}
    for strategy in "allreduce", "average", "threshold":
        jobs += [(new_job(model, optimizer, folder=str(tmp_path / strategy), strategy=strategy, **params), None)] * 2
    sharded = sharding.sharded_job(tables, optim.Adagrad(tables, 0.1), dropLast=True)
    *others, parts = trained_on_gpus([*jobs, (sharded, sharding.column(sharding.IDS))])

    assert [first.first_step for first, _ in others] == [0, 3] * 3
    for each in (each for pair in others for each in pair):
        assert_same_weights(each.model, in_one_process(model, optimizer, IN_ORDER[:5])[0])
    wanted = sharding.in_one_process(tables, sharded.optimizer, sharding.IDS, IN_ORDER[:5])
    assert_same_weights(sharding.assembled(parts), wanted, 1e-4)


def test_a_task_uses_the_gpu_that_spark_has_assigned(monkeypatch):
    def assign(**resources):
        task = SimpleNamespace(resources=lambda: {k: SimpleNamespace(addresses=v) for k, v in resources.items()})
        monkeypatch.setattr(_tasks.TaskContext, "get", lambda: task)
        return _tasks.use_the_tasks_device()

    own = nvidia.ordinal()
    assert [assign(), assign(fpga=["0"]), assign(gpu=[str(own)])] == ["cpu", "cpu", "cuda"]
    monkeypatch.setattr(nvidia, "ordinal", lambda: own + 1)
    with pytest.raises(RuntimeError, match=f"this task has GPU {own}, but .* spark.python.worker.reuse"):
        assign(gpu=[str(own)])
