"""`vmap` of straight-line code works on whole batches."""

import numpy as np
import pytest

import lantern
from lantern.compiler.library.transforms import whole_batches
from tests.api.programs import assert_close
from tests.compiler.structure import find, optimised

RNG = np.random.default_rng(0)
W, BATCH, LABELS = RNG.normal(size=(6, 6)), RNG.normal(size=(37, 6)), RNG.integers(-6, 6, 37)


def layers(w, x, label):
    z = np.tanh(w @ x) @ w
    return np.log(np.exp(z - z.max()).sum()) - z[label]


def looks_up_rows(w, x, label):
    return w[label] * x + w[np.array([0, 2])].sum(axis=0) + x[np.array([1, 1, 3])].sum()


def builds_arrays(w, x, label):
    made = np.concatenate([x[:2], [x[3] * label, 1.0], w[0, :2]])
    made[1:] *= np.array([x[0], 2.0, x[1], x[2], 3.0])
    made[label] = 0.5
    return made.reshape(2, 3).T


def multiplies_matrices(w, x, label):
    m = x.reshape(2, 3)
    return (m @ w[:3]).sum() + (w[:, :2] @ m).max() + np.trace(m.T @ m) + x @ x + np.outer(x, w[0]).min()


def ignores_its_item(w, x, label):
    return np.sum(w * w)


def nests(w, x, label):
    return lantern.vmap(lambda row: np.sin(row @ x))(w)


PROGRAMS = [layers, looks_up_rows, builds_arrays, multiplies_matrices, ignores_its_item, nests]


def mapped(f):
    return lambda w, batch, labels: np.sum(np.sin(lantern.vmap(f, in_axes=(None, 0, 0))(w, batch, labels)))


def looped(f):
    return lambda w, batch, labels: sum(np.sum(np.sin(f(w, x, n))) for x, n in zip(batch, labels, strict=True))


@pytest.mark.parametrize("chunk_bytes", [whole_batches.CHUNK_BYTES, 1])
@pytest.mark.parametrize("f", PROGRAMS)
def test_it_agrees_with_a_loop(f, chunk_bytes, monkeypatch):
    monkeypatch.setattr(whole_batches, "CHUNK_BYTES", chunk_bytes)
    assert not find(optimised(mapped(f), W, BATCH, LABELS), "parallel")
    ours, theirs = (lantern.value_and_grad(each(f), argnums=(0, 1)) for each in (mapped, looped))
    for count in 37, 16, 1:
        arguments = W, BATCH[:count], LABELS[:count]
        (value, gradients), (_, wanted) = ours(*arguments), theirs(*arguments)
        assert_close(value, looped(f)(*arguments))
        for found, expected in zip(gradients, wanted, strict=True):
            assert_close(found, expected)


def test_a_shared_weight_meets_the_batch_in_one_product():
    products = find(optimised(mapped(layers), W, BATCH, LABELS), "matmul")
    assert [op.result.shape for op in products] == [(37, 6), (37, 6)]


def test_a_bad_index_in_one_item_raises():
    labels = np.where(np.arange(37) == 20, 6, LABELS)
    with pytest.raises(IndexError, match="index 6 is out of bounds"):
        lantern.vmap(layers, in_axes=(None, 0, 0))(W, BATCH, labels)


def test_the_first_item_to_fail_decides_the_class_of_error():
    def f(x, label):
        return x[label] + 1.0 / float(x[0])

    batch, labels = BATCH.copy(), np.where(np.arange(37) == 20, 6, LABELS)
    batch[3, 0] = 0
    with pytest.raises(ZeroDivisionError):
        lantern.vmap(f)(batch, labels)


def test_an_item_can_still_be_changed_in_place():
    def double(x):
        x *= 2
        return x.sum()

    batch = BATCH.copy()
    assert_close(lantern.vmap(double)(batch), 2 * BATCH.sum(axis=1))
    assert_close(batch, 2 * BATCH)
