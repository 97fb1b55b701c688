import numpy as np
import pytest
import torch

import lantern
from lantern import data

ITEMS = data.TensorDataset(np.arange(10))


def epoch(loader):
    return [batch.tolist() for (batch,) in loader]


def test_any_iterable_is_a_sampler():
    assert epoch(data.DataLoader(ITEMS, 2, sampler=[7, 1, 1])) == [[7, 1], [1]]
    assert epoch(data.DataLoader(ITEMS, batch_sampler=[[7, 1, 2], [0]])) == [[7, 1, 2], [0]]
    loader = data.DataLoader(ITEMS, 4, sampler=torch.utils.data.SequentialSampler(range(10)), drop_last=True)
    assert len(loader) == 2 and epoch(loader) == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_a_subclass_may_iterate():
    class Backwards(data.Sampler):
        def __iter__(self):
            return iter([2, 1, 0])

        def __len__(self):
            return 3

    assert epoch(data.DataLoader(ITEMS, batch_sampler=data.BatchSampler(Backwards(), 2, False))) == [[2, 1], [0]]


def test_what_each_sampler_draws():
    lantern.manual_seed(0)
    assert list(data.BatchSampler(data.SequentialSampler(ITEMS), 4, True)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    assert sorted(data.SubsetRandomSampler([8, 3, 5])) == [3, 5, 8]
    longer = list(data.RandomSampler(ITEMS, num_samples=23))
    assert len(longer) == 23 and sorted(longer[:10]) == sorted(longer[10:20]) == list(range(10))
    assert len(set(data.RandomSampler(ITEMS, replacement=True))) < 10
    counts = np.bincount(list(data.WeightedRandomSampler([1, 0, 3], 4000)))
    assert counts[1] == 0 and counts[2] == pytest.approx(3000, abs=100)
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


def test_a_sampled_epoch_resumes_exactly(tmp_path):
    def loader():
        return data.DataLoader(ITEMS, 3, sampler=data.WeightedRandomSampler(np.arange(10), 12), seed=5)

    first, second = epoch(whole := loader()), epoch(whole)
    batches = iter(stopped := loader())
    next(batches), next(batches)
    lantern.save(tmp_path / "loader.safetensors", stopped)
    resumed = lantern.load(tmp_path / "loader.safetensors", like=loader())
    assert first != second and epoch(resumed) == first[2:] and epoch(resumed) == second


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: data.DataLoader(ITEMS, shuffle=True, sampler=[0]), ValueError, "`shuffle` must be False"),
        (lambda: data.DataLoader(ITEMS, 2, batch_sampler=[[0]]), ValueError, "excludes batch_size"),
        (lambda: epoch(data.DataLoader(ITEMS, sampler=[0.5])), TypeError, "must give integers"),
        (lambda: epoch(data.DataLoader(ITEMS, sampler=[10])), IndexError, "10"),
        (lambda: data.WeightedRandomSampler([1, -1], 2), ValueError, "none negative"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, False), ValueError, "from 1 items"),
    ],
)
def test_mistakes(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_subclass_may_iterate_in_its_own_way_and_still_resumes():
    class Twice(data.RandomSampler):
        def __iter__(self):
            return (index for index in super().__iter__() for _ in range(2))

    first, second = (epoch(data.DataLoader(ITEMS, 2, sampler=Twice(ITEMS), seed=3)) for _ in range(2))
    assert first == second and sorted(first) == [[n, n] for n in range(10)]


def test_a_sampler_may_come_or_go_only_between_epochs(tmp_path):
    plain, sampled, path = data.DataLoader(ITEMS, 5), data.DataLoader(ITEMS, 5, sampler=[3]), tmp_path / "loader"
    for saved, other in (plain, sampled), (sampled, plain):
        epoch(saved), lantern.save(path, saved)
        assert lantern.load(path, like=other).epoch == 1
    for _ in plain:
        lantern.save(path, plain)
    with pytest.raises(ValueError, match="inside an epoch with sampled_batches=0"):
        lantern.load(path, like=sampled)
