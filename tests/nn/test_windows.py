"""Convolution and pooling against PyTorch."""

import numpy as np
import pytest
import torch

import lantern
from lantern import nn, settings
from tests.nn.twins import check_layer, new_step, normal, shared_step, twins, with_state_of

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def in_float32(ours, theirs):
    return with_state_of(theirs.float(), ours), theirs


def random_convolution(rng):
    groups = int(rng.choice([1, 1, 1, 2, 3]))
    inputs, outputs = (groups * int(rng.choice([1, 2, 5, 16, 27, 70])) for _ in range(2))
    kernel, stride, padding, dilation = (
        tuple(rng.integers(*bounds, 2).tolist()) for bounds in [(1, 5), (1, 4), (0, 4), (1, 4)]
    )
    least = np.maximum((np.array(kernel) - 1) * dilation + 1 - 2 * np.array(padding), 1)
    return (inputs, outputs, kernel, stride, padding, dilation, groups), (
        rng.integers(1, 4),
        inputs,
        *(least + rng.integers(0, 9, 2)),
    )


def test_random_convolutions(vector_bytes):
    rng = np.random.default_rng(0)
    for _ in range(60):
        arguments, shape = random_convolution(rng)
        check_layer(*twins("Conv2d", *arguments), normal(*shape))
        check_layer(*in_float32(*twins("Conv2d", *arguments)), normal(*shape, dtype=np.float32))


# These take several blocks of channels, taps, pixels or columns, or a path of their own.
LARGE = [
    ((300, 130, 3, 1, 1), (2, 300, 5, 5)),
    ((1100, 300, 1), (3, 1100, 2, 2)),
    ((32, 32, 3, 1, 1), (2, 32, 40, 37)),
    ((25, 260, (1, 3), 1, (0, 1)), (1, 25, 2, 1500)),
    ((1, 32, (41, 31), (2, 2), (20, 5)), (2, 1, 50, 40)),
    ((3, 64, 7, 2, 3), (2, 3, 45, 45)),
    ((64, 64, 3, 2, 1), (5, 64, 1, 1)),
    ((40, 40, 3, 2, 1, 1, 40), (3, 40, 9, 10)),
    ((8, 8, (2, 5), 1, (3, 0), (2, 1), 8), (1, 8, 3, 10)),
    ((8, 16, 3, 1, 1, 1, 8), (2, 8, 6, 6)),
    ((35, 50, 1), (3, 35, 40, 41)),
    ((600, 65, 3, 2, 1), (2, 600, 27, 25)),
    ((16, 48, 3, 1, 1), (3, 16, 29, 30)),
    ((80, 112, 3, 1, (0, 2)), (2, 80, 18, 13)),
    ((144, 16, 3, 1, (2, 0)), (5, 144, 6, 10)),
]


def test_large_convolutions(vector_bytes):
    for arguments, shape in LARGE:
        check_layer(*twins("Conv2d", *arguments), normal(*shape))
        check_layer(*in_float32(*twins("Conv2d", *arguments)), normal(*shape, dtype=np.float32))


def output_and_gradients(layer, x, weights):
    (_, y), (gradients, x_gradient) = shared_step(layer, x, weights)
    return y, x_gradient, gradients.weight


def test_winograd_rounds_little(vector_bytes):
    exact, theirs = twins("Conv2d", 64, 64, 3, 1, 1)
    rounded, _ = in_float32(exact, theirs)
    x, weights = np.maximum(normal(4, 64, 28, 28), 0), normal(4, 64, 28, 28, seed=1)
    found = output_and_gradients(rounded, x.astype(np.float32), weights.astype(np.float32))
    for got, want in zip(found, output_and_gradients(exact, x, weights), strict=True):
        assert np.abs(got - want).max() < 5e-6 * np.abs(want).max()


@pytest.mark.parametrize("value", [1e30, np.inf, np.nan])
def test_a_pixel_reaches_only_the_windows_that_hold_it(vector_bytes, value):
    ours, _ = in_float32(*twins("Conv2d", 16, 16, 3, 1, 1))
    ours.bias[:] = 0
    x = np.zeros((2, 16, 16, 16), np.float32)
    x[1, 3, 6, 9] = value
    y, x_gradient, _ = output_and_gradients(ours, x, x)
    want = np.zeros_like(x)
    want[1, :, 5:8, 8:11] = value * ours.weight[:, 3, ::-1, ::-1]
    np.testing.assert_allclose(y, want, 1e-3)
    want[1, :, 5:8, 8:11] = value * ours.weight[3]
    np.testing.assert_allclose(x_gradient, want, 1e-3)


def test_an_unused_image_leaves_no_nan_in_the_gradient_of_a_wide_layer(vector_bytes):
    ours, _ = in_float32(*twins("Conv2d", 32, 32, 3, 1, 1))
    x, weights = (normal(2, 32, 16, 16, dtype=np.float32, seed=seed) for seed in range(2))
    weights[1] = 0
    want = output_and_gradients(ours, x, weights)[2]
    x[1] = np.nan
    np.testing.assert_allclose(output_and_gradients(ours, x, weights)[2], want, atol=2e-4)


@pytest.mark.parametrize("size", [14, 50])
def test_no_result_depends_on_the_threads(size):
    lantern.manual_seed(0)
    model = nn.Sequential(
        nn.Conv2d(3, 128, 3),
        nn.BatchNorm2d(128),
        nn.MaxPool2d(2),
        nn.Conv2d(128, 256, 3, padding=1),
        nn.Conv2d(256, 72, 1),
        nn.Conv2d(72, 70, 3, 2),
    )
    gradient, x = lantern.grad(lambda model, x: np.sum(np.square(model(x)))), normal(4, 3, size, size, dtype=np.float32)
    before, found = settings.num_threads(), []
    try:
        for threads in 1, 2, 3, 8:
            lantern.set_num_threads(threads)
            found.append(b"".join(each.tobytes() for each in gradient(model, x).parameters()))
    finally:
        lantern.set_num_threads(before)
    assert len(set(found)) == 1


def test_random_pooling(vector_bytes):
    rng = np.random.default_rng(0)
    for _ in range(40):
        kernel, stride, dilation = (tuple(rng.integers(1, most, 2).tolist()) for most in (5, 4, 3))
        padding = tuple(int(rng.integers(taps // 2 + 1)) for taps in kernel)
        shape = rng.integers(1, 4), rng.choice([1, 5, 16, 140]), *rng.integers(7, 13, 2)
        x = np.round(normal(*shape), 1)  # with ties
        check_layer(*twins("MaxPool2d", kernel, stride, padding, dilation, ceil_mode=True), x)
        check_layer(*twins("AvgPool2d", kernel, stride, padding, ceil_mode=True), x)
        check_layer(*twins("AdaptiveMaxPool2d", (int(rng.integers(1, 15)), 3)), x)


CASES = [
    ("Conv1d", (4, 6, 4), {"padding": "same", "dilation": 3, "groups": 2}, (2, 4, 11)),
    ("Conv1d", (3, 2, 3), {"stride": 2, "bias": False}, (3, 8)),
    ("Conv2d", (3, 2, (1, 2)), {"padding": "valid"}, (3, 4, 5)),
    ("Conv2d", (3, 2, 3), {}, (0, 3, 4, 5)),
    ("MaxPool1d", (3, 2), {}, (2, 3, 10)),
    ("AvgPool1d", (3, 2, 1), {"count_include_pad": False}, (2, 3, 10)),
    ("AvgPool2d", (3, 2, 1, True, False), {}, (3, 8, 7)),
    ("AdaptiveAvgPool1d", (4,), {}, (2, 3, 10)),
    ("AdaptiveAvgPool2d", ((None, 3),), {}, (2, 3, 4, 7)),
    ("AdaptiveMaxPool1d", (1,), {}, (2, 3, 10)),
]


@pytest.mark.parametrize("name, arguments, options, shape", CASES)
def test_options(name, arguments, options, shape):
    check_layer(*twins(name, *arguments, **options), normal(*shape), new_step())


def test_axes_of_length_one_may_have_any_stride():
    layers = [("Conv2d", 1, 1, (1, 2)), ("MaxPool2d", (1, 2)), ("BatchNorm2d", 1)]
    ours, theirs = zip(*(twins(*layer) for layer in layers), strict=True)
    check_layer(nn.Sequential(*ours), torch.nn.Sequential(*theirs), normal(9)[None, None, None], new_step())
    np.testing.assert_array_equal(nn.MaxPool1d(2)(np.arange(4.0)[None]), [[1, 3]])


def test_a_maximum_keeps_nan_and_infinity():
    x = np.array([[[[1, np.nan, -np.inf, -np.inf], [3, 2, -np.inf, -np.inf]]]])
    np.testing.assert_array_equal(nn.MaxPool2d(2)(x), torch.nn.MaxPool2d(2)(torch.tensor(x)))


def test_second_derivatives_and_forward_mode():
    lantern.manual_seed(0)
    layers = (
        nn.Conv2d(2, 3, 3, 2, 1, dtype=float),
        nn.BatchNorm2d(3, dtype=float),
        np.tanh,
        nn.MaxPool2d(2),
        nn.AvgPool2d(2),
    )
    model, x = nn.Sequential(*layers), normal(2, 2, 8, 8)

    def loss(weight, x):
        model[0].weight = weight
        return np.sum(np.sin(model(x)))

    weight, along = model[0].weight.copy(), normal(3, 2, 3, 3, seed=1)
    gradient = lantern.grad(loss)
    differences = (gradient(weight + 1e-6 * along, x) - gradient(weight - 1e-6 * along, x)) / 2e-6
    np.testing.assert_allclose(lantern.hvp(loss)(weight, along, x), differences, atol=1e-6)
    twice = lantern.grad(lambda weight: np.sum(lantern.grad(loss)(weight, x) * along))
    np.testing.assert_allclose(twice(weight), differences, atol=1e-6)
    slope = lantern.jvp(lambda weight: loss(weight, x), (weight,), (along,))[1]
    np.testing.assert_allclose(slope, np.sum(gradient(weight, x) * along))


@pytest.mark.parametrize(
    "shape, message", [((2, 4, 8, 8), "needs 3 channels"), ((2, 3, 8, 4), "window of 5"), ((8, 8), "needs the shape")]
)
def test_a_wrong_shape_is_named(shape, message):
    with pytest.raises(ValueError, match=message):
        nn.Conv2d(3, 2, 5)(np.zeros(shape, np.float32))


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "2 groups do not divide"),
        (lambda: nn.Conv2d(3, 4, 3, stride=2, padding="same"), "padding must be"),
        (lambda: nn.Conv2d(3, 4, (3, 3, 3)), "kernel_size must be one number or 2"),
        (lambda: nn.Conv1d(3, 4, 3, stride=0), "stride must be a whole number"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
    ],
)
def test_a_wrong_option_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()
