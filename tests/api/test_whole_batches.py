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


def test_a_weights_adjoint_needs_no_array_of_its_own_in_a_long_batch(monkeypatch):
    monkeypatch.setattr(whole_batches, "CHUNK_BYTES", 1)
    made = find(optimised(lantern.grad(mapped(layers)), W, BATCH, LABELS), "alloc")
    assert len([op for op in made if op.result.shape == W.shape]) == 1


def test_a_large_view_is_not_copied_for_each_item():
    def look_up(tables, label):
        table = tables[label]
        return table[3, 4]

    tables, labels = np.zeros((2, 2000, 2000)), np.arange(60000) % 2
    tables[:, 3, 4] = 2, 5
    found = lantern.vmap(look_up, in_axes=(None, 0))(tables, labels)
    assert_close(found, [look_up(tables, label) for label in labels])


def test_copies_for_each_item_count_towards_a_chunk():
    def replaces_first(w, x):
        own = w.copy()
        own[0] = x
        return own[:3].sum()

    def total(w, batch):
        return lantern.vmap(replaces_first, in_axes=(None, 0))(w, batch).sum()

    w, batch = np.ones(10**5), np.arange(500.0)
    made = [op.result.shape for name in ("alloc", "new") for op in find(optimised(total, w, batch), name)]
    assert max(8 * np.prod(shape) for shape in made) <= whole_batches.CHUNK_BYTES
    assert_close(lantern.diff(total)(w, batch), sum(replaces_first(w, x) for x in batch))


def test_a_chunk_follows_sizes_that_are_known_only_at_run_time():
    def total(w, batch):
        return lantern.vmap(lambda x: np.tanh(np.tanh(x * w)).sum())(batch).sum()

    compiled = lantern.grad(total)
    for size, count in (3, 5), (4, 6), (10**5, 100):
        w, batch = np.linspace(0, 1, size), np.linspace(-1, 2, count)
        inner = (np.tanh(x * w) for x in batch)
        wanted = sum(x * (1 - y**2) * (1 - np.tanh(y) ** 2) for x, y in zip(batch, inner, strict=True))
        assert_close(compiled(w, batch), wanted)
    assert f" = floor_divide({whole_batches.CHUNK_BYTES // 8}, %" in lantern.source(compiled, w, batch, stage="ir")


def test_a_bad_size_raises_before_room_is_made_for_the_results():
    compiled = lantern.diff(lambda batch, size: lantern.vmap(lambda x: x.reshape(size, 2) * 2)(batch))
    for count, size in (37, 3), (20, -1):
        assert_close(compiled(BATCH[:count], size), 2 * BATCH[:count].reshape(count, 3, 2))
    with pytest.raises(ValueError, match="reshape"):
        compiled(BATCH, 10**15)


def test_empty_containers_keep_their_types():
    assert lantern.vmap(lambda x: (x[0], (), [], {}, None))(BATCH)[1:] == ((), [], {}, None)


@pytest.mark.parametrize("chunk_bytes", [whole_batches.CHUNK_BYTES, 1])
@pytest.mark.parametrize("item", [0, 20, 36])
def test_a_bad_index_in_one_item_raises(item, chunk_bytes, monkeypatch):
    monkeypatch.setattr(whole_batches, "CHUNK_BYTES", chunk_bytes)
    labels = np.where(np.arange(37) == item, 6, LABELS)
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
