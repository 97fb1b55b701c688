"""Recurrent layers and the CTC loss on the GPU, against the CPU back end."""

import dataclasses

import numpy as np
import pytest

import lantern
from lantern import nn
from lantern.compiler import pipeline
from lantern.compiler.codegen.cuda import nvidia
from lantern.compiler.codegen.cuda.target import GPU
from tests.cuda import twins
from tests.cuda.test_routines import normal, routines_of
from tests.cuda.twins import assert_twins, to_cpu, to_gpu

MOST_STEPS = GPU.most_recurrent_steps


def everything(layer, x, state, lengths):
    outputs, final = layer(x, state, lengths)
    parts = final if isinstance(final, tuple) else (final,)
    return np.sum(np.sin(outputs)) + sum([np.sum(part**3) for part in parts]), (outputs, final)


outputs_and_gradients = lantern.grad(everything, argnums=(0, 1, 2), has_aux=True)


def test_a_bidirectional_lstm_with_lengths():
    layer, x = nn.LSTM(2, 3, bidirectional=True, batch_first=True), normal(3, 5, 2)
    state = tuple(normal(2, 2, 3, 3))
    assert routines_of(outputs_and_gradients, layer, x, state, np.array([5, 5, 5])) == ["recur", "recur_adjoint"]
    x[1, 2:] = np.nan
    for lengths in [5, 2, 0], [1, 2, 4], [0, 0, 0], [6, 1, 1]:
        assert_twins(outputs_and_gradients, layer, x, state, np.array(lengths))


@pytest.mark.parametrize("lengths", [None, np.array([5, 4, 0, 2])])
def test_a_nan_that_nothing_uses_stays_out_of_the_gradient(lengths):
    def loss(layer, x, state, lengths):
        outputs, final = layer(x, state, lengths)
        return np.sum(np.sin(outputs[:, 0])) + np.sum(outputs[:2, 1, :3]) + np.sum(outputs[3:, 1, 3:]), (outputs, final)

    layer, x, state = nn.LSTM(2, 3, bidirectional=True), normal(5, 4, 2), tuple(normal(2, 2, 4, 3))
    x[2, 1, 0] = state[0][1, 3, 0] = state[0][0, 2, 1] = np.nan
    slopes = lantern.grad(loss, argnums=(0, 1, 2), has_aux=True)
    gradients, _ = to_cpu(assert_twins(slopes, layer, x, state, lengths))
    assert all(np.isfinite(each).all() for each in lantern.tree_leaves(gradients))
    x[1, 0, 0] = np.nan
    (used, _, _), _ = to_cpu(slopes(*to_gpu((layer, x, state, lengths))))
    assert np.isnan(used.weight_hh_l0).all()


def test_a_stack_of_grus_in_float64_can_be_replayed():
    layer, x = nn.GRU(3, 2, num_layers=2, dtype=np.float64), normal(4, 3, 3, dtype=np.float64)
    args = layer, x, normal(2, 3, 2, dtype=np.float64), None
    assert_twins(outputs_and_gradients, *args)
    on_gpu, replays = to_gpu(args), nvidia.module().counts()["replays"]
    for _ in range(4):
        outputs_and_gradients(*on_gpu)
    assert nvidia.module().counts()["replays"] > replays


def test_elman_networks_without_a_batch_or_without_steps():
    def both(layers, x):
        return everything(layers[0], x, None, None)[0] + everything(layers[1], x[:0], x[:1], None)[0]

    layers = nn.RNN(3, 5, nonlinearity="relu", bias=False), nn.RNN(3, 3)
    assert_twins(lantern.value_and_grad(both, argnums=(0, 1)), layers, normal(4, 3))


def test_inference_and_a_pullback_that_is_used_twice():
    def slopes(layer, x):
        y, pullback = lantern.vjp(lambda x: layer(x)[0], x)
        return layer(x), pullback(y), pullback(np.sin(y))

    assert_twins(slopes, nn.RNN(2, 3), normal(3, 2, 2))


def test_other_derivatives_take_the_steps_one_by_one():
    def forward_mode(layer, x):
        return lantern.jvp(lambda x: layer(x)[0], (x,), (x,))

    def second_order(layer, x):
        return lantern.grad(lambda x: np.sum(lantern.grad(lambda x: np.sum(layer(x)[0]))(x) ** 2))(x)

    args = nn.RNN(2, 3), normal(3, 2, 2)
    assert not any(name.startswith("recur") for name in routines_of(second_order, *args))
    assert_twins(forward_mode, *args)


def test_a_sequence_too_long_for_cudnn_takes_the_steps_one_by_one():
    layer = nn.RNN(1, 1)
    assert routines_of(layer, normal(MOST_STEPS, 1)) == ["recur"]
    assert routines_of(layer, normal(MOST_STEPS + 1, 1)) == []
    assert_twins(lambda layer, x: layer(x), layer, normal(MOST_STEPS + 1, 1))


def test_a_length_that_varies_chooses_between_cudnn_and_the_steps(monkeypatch):
    monkeypatch.setitem(pipeline.TARGETS, "cuda", dataclasses.replace(GPU, most_recurrent_steps=4))
    run = lantern.grad(lambda *args: everything(*args), argnums=(0, 1, 2), has_aux=True)
    layer, state = nn.LSTM(2, 3, bidirectional=True, batch_first=True), tuple(normal(2, 2, 2, 3))
    for steps in 2, 4, 5, 3, 7:
        before = nvidia.module().counts()["routines"]
        assert_twins(run, layer, normal(2, steps, 2), state, np.array([steps, 1]))
        assert (nvidia.module().counts()["routines"] - before == 2) == (steps <= 4)  # the layer and its adjoint


@twins.only_on_the_shim
def test_the_real_cudnn_checks_descriptors_and_takes_no_more_steps(monkeypatch):
    """The shim has no such limit of its own."""
    monkeypatch.setitem(pipeline.TARGETS, "cuda", dataclasses.replace(GPU, most_recurrent_steps=MOST_STEPS + 1))
    run, layer = lantern.diff(lambda layer, x: layer(x)), nn.RNN(1, 1)
    assert_twins(run, layer, normal(MOST_STEPS, 1))
    with pytest.raises(RuntimeError, match="the real cuDNN refuses this cudnnSetRNNDataDescriptor"):
        run(*to_gpu((layer, normal(MOST_STEPS + 1, 1))))


def test_a_weight_of_the_wrong_shape_is_refused():
    layer = nn.GRU(2, 3)
    layer.weight_hh_l0 = normal(8, 3)
    with pytest.raises(ValueError, match=r"GRU needs weight_hh_l0 to have the shape \(9, 3\), not \(8, 3\)"):
        to_gpu(layer)(to_gpu(normal(4, 1, 2)))


def weighted_losses(frames, targets, durations, counts):
    losses = nn.ctc_loss(frames, targets, durations, counts, reduction="none")
    return np.sum(losses * np.arange(1, 4)), losses


losses_and_gradient = lantern.grad(weighted_losses, has_aux=True)


@pytest.mark.parametrize(
    ("durations", "counts", "oddity", "is_for_cudnn"),
    [
        ([6, 5, 3], [3, 3, 1], None, True),
        ([6, 5, 2], [3, 1, 2], np.nan, True),  # which is in the padding
        ([6, 3, 3], [3, 3, 1], None, False),  # a repeated label needs a blank between
        ([6, 5, 3], [3, 0, 1], None, False),
        ([6, 5, 3], [3, 3, 1], -200, False),
        ([6, 5, 3], [3, 3, 1], -np.inf, False),
    ],
)
def test_ctc_of_frames_that_are_not_normalised(durations, counts, oddity, is_for_cudnn):
    frames, targets = normal(6, 3, 4), np.array([[1, 2, 3], [2, 2, 1], [3, 1, 1]])
    if oddity is not None:
        frames[2, 2, 3] = oddity
    routines = nvidia.module().counts()["routines"]
    assert_twins(losses_and_gradient, frames, targets, np.array(durations), np.array(counts))
    assert nvidia.module().counts()["routines"] - routines == is_for_cudnn


def test_ctc_checks_its_labels_before_cudnn_sees_them():
    targets, lengths = np.array([[1, 2, 3], [2, 9, 1], [3, 1, 1]]), np.array([3, 3, 3])
    error = assert_twins(losses_and_gradient, normal(6, 3, 4), targets, 2 * lengths, lengths)
    assert "target 1 holds 9" in str(error)


def test_cudnn_is_not_asked_for_what_its_ctc_cannot_do():
    def loss(frames, blank=0):
        return nn.ctc_loss(frames, [1, 2], 5, 2, blank=blank)

    frames = normal(5, 4)
    assert routines_of(loss, frames) == ["align"]
    assert routines_of(loss, frames.astype(np.float64)) == []
    assert routines_of(lambda frames: loss(frames, 3), frames) == []
    assert routines_of(lantern.grad(lambda frames: np.sum(lantern.grad(loss)(frames) ** 2)), frames) == []
