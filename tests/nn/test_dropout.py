"""Copies of a dropout layer in one model draw different masks, however they got there."""

import copy
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import lantern
from lantern import nn, optim

ONES = np.ones(128)


class Stack(nn.Module):
    def __init__(self, duplicate=copy.deepcopy):
        super().__init__()
        self.w, self.layers, self.named, block = np.ones(1), [], {}, nn.Sequential(nn.Dropout())
        for _ in range(3):
            self.layers.append(duplicate(block))
        self.named["last"] = duplicate(block)

    def forward(self, x):
        return np.stack([layer(x) for layer in [*self.layers, self.named["last"]]])


def count_of_masks(model):
    return len({row.tobytes() for row in model(ONES)})


@pytest.mark.parametrize(
    "duplicate",
    [copy.deepcopy, copy.copy, lambda x: pickle.loads(pickle.dumps(x)), lambda x: lantern.tree_map(np.copy, x)],
)
def test_copies_in_plain_containers(duplicate):
    assert count_of_masks(Stack(duplicate)) == 4


def test_a_copy_that_replaces_a_layer_after_a_call():
    model = Stack()
    assert count_of_masks(model) == 4
    model.layers[1] = copy.deepcopy(model.layers[0])
    assert count_of_masks(model) == 4


def test_copies_when_nothing_is_compiled(monkeypatch):
    monkeypatch.setenv("LANTERN_DISABLE", "1")
    assert count_of_masks(Stack()) == 4


def test_what_one_optimiser_trains_is_one_model():
    block = nn.Sequential(nn.Dropout(), nn.LayerNorm(128, dtype=np.float64))
    optim.SGD(layers := [copy.deepcopy(block) for _ in range(3)])
    assert len({layer(ONES).tobytes() for layer in layers}) == 3


def test_a_copy_of_a_whole_model_draws_the_same_masks():
    model, both = Stack(), lantern.diff(lambda one, other: (one(ONES), other(ONES)))
    np.testing.assert_array_equal(*both(model, copy.deepcopy(model)))
    assert not np.array_equal(*both(model, Stack()))


def test_resuming_is_exact_before_the_first_call_and_after(tmp_path):
    model = Stack()
    for _ in range(2):
        lantern.save(tmp_path / "file", model)
        nn.Dropout()  # the state of the process does not matter
        np.testing.assert_array_equal(lantern.load(tmp_path / "file", Stack())(ONES), model(ONES))


def test_one_version_serves_each_new_model():
    run = lantern.diff(lambda model: model(ONES))
    for _ in range(3):
        optim.SGD(model := Stack())
        run(model)
    assert run.cache_info().compiles == 1


@pytest.mark.parametrize("hold", [list, lambda layers: SimpleNamespace(inner={"layers": tuple(layers)})])
def test_one_argument_is_one_model(hold):
    def masks(model):
        return np.stack([layer(ONES) for layer in (model if isinstance(model, list) else model.inner["layers"])])

    run, layer = lantern.diff(masks), nn.Dropout()
    for _ in range(2):
        assert len({row.tobytes() for row in run(hold(copy.deepcopy(layer) for _ in range(3)))}) == 3


def test_one_captured_variable_is_one_model():
    layer = nn.Dropout()
    layers, twin = [layer, copy.deepcopy(layer)], copy.deepcopy(layer)
    first, second, third = lantern.diff(lambda: (layers[0](ONES), layers[1](ONES), twin(ONES)))()
    assert np.array_equal(first, third) and not np.array_equal(first, second)


@pytest.mark.parametrize("is_disabled", ["0", "1"])
@pytest.mark.parametrize("order", [1, -1])
def test_copies_that_are_called_one_by_one(order, is_disabled, monkeypatch):
    monkeypatch.setenv("LANTERN_DISABLE", is_disabled)
    twin = copy.deepcopy(model := Stack())
    masks = [layer(ONES) for layer in [*model.layers, model.named["last"]][::order]][::order]
    assert len({mask.tobytes() for mask in masks}) == 4
    np.testing.assert_array_equal(masks, twin(ONES))


def test_copies_that_are_added_to_a_mapped_model_and_passed_apart():
    model, layer = lantern.tree_map(np.copy, Stack()), nn.Dropout()
    model.named |= {"a": copy.deepcopy(layer), "b": copy.deepcopy(layer)}
    both = lantern.diff(lambda one, other: (one(ONES), other(ONES)))
    assert not np.array_equal(*both(model.named["a"], model.named["b"]))


def test_each_item_of_a_vmap_draws_its_own_masks_and_its_gradient_uses_them():
    model, x = nn.Sequential(nn.Dropout(0.5), nn.Dropout(0.25)), np.ones((40, 300), np.float32)
    each = lantern.vmap(lantern.grad(lambda x, model: (model(x).sum(), x), has_aux=True), (0, None))
    both = lantern.vmap(lantern.value_and_grad(lambda x, model: model(x).sum()), (0, None))
    first, second = each(x, model)[0], each(x, model)[0]
    assert len({row.tobytes() for row in (*first, *second)}) == 80
    assert np.mean(first != 0) == pytest.approx(0.375, abs=0.02)
    values, gradients = both(x, model)
    np.testing.assert_allclose(values, gradients.sum(1), 1e-5)


def test_a_gradient_through_nested_vmaps_uses_the_masks_of_its_value():
    layer, x = nn.Dropout(0.5), np.ones((4, 5, 64))

    def total(x):
        y = lantern.vmap(lantern.vmap(lambda row: layer(row) + 10 * layer(row)))(x)
        return y.sum(), y

    gradient, y = lantern.grad(total, has_aux=True)(x)
    assert np.array_equal(gradient, y) and set(np.unique(y)) == {0, 2, 20, 22}
    assert len({row.tobytes() for row in y.reshape(20, -1)}) == 20


def test_the_function_follows_the_seed():
    x = np.ones(1000, np.float32)
    lantern.manual_seed(3)
    first, second = nn.dropout(x, 0.2), nn.dropout(x, 0.2)
    lantern.manual_seed(3)
    assert np.array_equal(nn.dropout(x, 0.2), first) and not np.array_equal(first, second)
    assert set(first) == {0, 1.25} and np.array_equal(nn.dropout(x, 0.2, training=False), x)


def test_channels_are_dropped_whole():
    y = nn.Dropout2d(0.5)(np.ones((20, 30, 3, 2), np.float32))
    assert (y == y[:, :, :1, :1]).all() and np.mean(y) == pytest.approx(1, abs=0.15) and len(np.unique(y, axis=0)) == 20
    with pytest.raises(ValueError, match="needs 3 or 4 axes"):
        nn.dropout2d(np.ones((2, 3)))
