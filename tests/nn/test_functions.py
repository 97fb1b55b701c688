"""The layers as functions, and the layers that are little more than those."""

import pickle

import numpy as np
import pytest
import torch
from scipy import special

import lantern
from lantern import nn
from tests.nn.several import check_function
from tests.nn.twins import assert_close, check_layer, new_step, normal, twins

IMAGES, SIGNALS, VOLUMES = normal(2, 4, 7, 6), normal(2, 4, 9), normal(2, 4, 5, 4, 6)
PER_CHANNEL = normal(4, seed=1), normal(4, seed=2)
INDICES = np.array([3, 1, 1, 0, 4, 2, 1])

FUNCTIONS = [
    ("linear", (IMAGES, normal(3, 6), normal(3)), {}),
    ("embedding", (INDICES, normal(5, 3)), {"padding_idx": -4}),
    ("conv1d", (SIGNALS, normal(6, 2, 4), normal(6)), {"padding": "same", "groups": 2}),
    ("conv2d", (IMAGES, normal(3, 4, 3, 2)), {"stride": 2, "padding": (1, 0), "dilation": [1, 2]}),
    ("conv3d", (VOLUMES[0], normal(3, 4, 2, 3, 1), normal(3)), {"padding": "same"}),
    ("conv_transpose1d", (SIGNALS[0], normal(4, 3, 3)), {"stride": 3, "padding": 2, "output_padding": 2}),
    ("conv_transpose2d", (IMAGES, normal(4, 3, 2, 3), normal(6)), {"groups": 2, "dilation": 3, "output_padding": 2}),
    ("max_pool1d", (SIGNALS,), {"kernel_size": 2, "ceil_mode": True}),
    ("max_pool3d", (VOLUMES,), {"kernel_size": (2, 3, 2), "stride": (1, 2, 2), "padding": 1}),
    ("avg_pool2d", (IMAGES,), {"kernel_size": 3, "stride": 2, "padding": 1, "count_include_pad": False}),
    ("avg_pool3d", (VOLUMES,), {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}),
    ("adaptive_avg_pool2d", (IMAGES,), {"output_size": (3, None)}),
    ("adaptive_max_pool1d", (SIGNALS,), {"output_size": 4}),
    ("batch_norm", (VOLUMES, None, None, *PER_CHANNEL), {"training": True}),
    ("batch_norm", (SIGNALS,), {"running_mean": PER_CHANNEL[0], "running_var": PER_CHANNEL[1] ** 2}),
    ("layer_norm", {0: IMAGES, "weight": normal(7, 6), "bias": normal(7, 6)}, {"normalized_shape": [7, 6]}),
    ("rms_norm", {0: IMAGES, "weight": normal(6)}, {"normalized_shape": (6,)}),
    ("group_norm", (normal(3, 6),), {"num_groups": 2}),
    ("instance_norm", {0: SIGNALS, "bias": PER_CHANNEL[0]}, {}),
    ("normalize", (SIGNALS,), {"p": 1.0, "dim": -1}),
    ("kl_div", (normal(3, 5), special.softmax(normal(3, 5, seed=1), 1)), {"reduction": "batchmean"}),
    ("kl_div", (normal(3, 5), normal(3, 5, seed=1)), {"reduction": "none", "log_target": True}),
    ("interpolate", (IMAGES,), {"scale_factor": (2, 3)}),
    ("interpolate", (SIGNALS,), {"scale_factor": 1.7}),
    ("interpolate", (IMAGES,), {"scale_factor": (1.1, 2.1)}),
    ("interpolate", (IMAGES,), {"scale_factor": 1.1, "mode": "bilinear"}),
    ("interpolate", (VOLUMES,), {"size": (7, 3, 6), "mode": "nearest-exact"}),
    ("interpolate", (SIGNALS,), {"size": 4, "mode": "linear", "align_corners": True}),
    ("interpolate", (IMAGES,), {"scale_factor": 1.6, "mode": "bilinear"}),
    ("interpolate", (VOLUMES,), {"scale_factor": 0.7, "mode": "trilinear", "recompute_scale_factor": True}),
    ("interpolate", (IMAGES,), {"size": (10, 5), "mode": "bicubic"}),
    ("interpolate", (IMAGES,), {"size": (3, 8), "mode": "area"}),
    ("embedding_bag", (INDICES, normal(5, 3), np.array([0, 2, 2, 5])), {"padding_idx": 1}),
    ("embedding_bag", (INDICES[:6].reshape(2, 3), normal(5, 3)), {"mode": "max"}),
    (
        "embedding_bag",
        {0: INDICES, 1: normal(5, 3), 2: np.array([0, 3, 7]), "per_sample_weights": normal(7)},
        {"mode": "sum", "include_last_offset": True},
    ),
]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(("name", "arrays", "options"), FUNCTIONS, ids=[row[0] for row in FUNCTIONS])
def test_a_function_matches_pytorch(name, arrays, options):
    check_function(name, arrays, **options)


LAYERS = [
    ("Conv3d", (4, 6, (2, 3, 2), (2, 1, 2), (1, 0, 1), (2, 1, 1), 2), VOLUMES),
    ("ConvTranspose1d", (4, 3, 4, 2, 1), SIGNALS),
    ("ConvTranspose2d", (4, 6, (3, 2), (2, 3), (1, 0), (1, 2), 2), IMAGES),
    ("GroupNorm", (2, 4), IMAGES),
    ("InstanceNorm2d", (4, 1e-3, 0.3, True, True), IMAGES),
    ("InstanceNorm3d", (4,), VOLUMES[0]),
    ("BatchNorm3d", (4,), VOLUMES),
    ("RMSNorm", ((7, 6), 1e-3), IMAGES),
    ("Upsample", (None, 2.0, "bilinear", True), IMAGES),
]


@pytest.mark.parametrize(("name", "arguments", "x"), LAYERS, ids=[row[0] for row in LAYERS])
def test_a_layer_matches_pytorch(name, arguments, x):
    ours, theirs = twins(name, *arguments)
    check_layer(ours, theirs, x, new_step())
    if getattr(theirs, "track_running_stats", False):
        assert_close(ours.eval()(x), theirs.eval()(torch.tensor(x)))


@pytest.mark.parametrize("name", ["ConvTranspose2d", "Conv3d"])
def test_first_weights_have_pytorchs_range(name):
    ours, theirs = (getattr(library, name)(24, 400, 3, groups=2).state_dict() for library in (nn, torch.nn))
    for key, x in ours.items():
        assert np.abs(x).max() == pytest.approx(theirs[key].abs().max().item(), rel=0.05)


def test_a_transposed_convolution_can_be_told_its_size():
    ours, theirs = twins("ConvTranspose2d", 4, 2, 3, 2, 1)
    assert_close(ours(IMAGES, output_size=(2, 2, 14, 11)), theirs(torch.tensor(IMAGES), output_size=(14, 11)))
    with pytest.raises(ValueError, match="cannot make the size"):
        ours(IMAGES, output_size=(15, 11))


def test_a_group_norm_has_second_derivatives_and_keeps_its_digits():
    lantern.check_grads(lambda x: np.sum(np.sin(nn.group_norm(x, 2))), (normal(1, 4, 3),), order=2)
    far = (normal(2, 4, 500) + 1000).astype(np.float32)
    np.testing.assert_allclose(nn.group_norm(far, 2), nn.group_norm(far.astype(float), 2), atol=2e-4)


def test_gelu_and_erf_of_float32_are_accurate_in_their_tails():
    x = np.concatenate([np.linspace(-12, 12, 4001), 10.0 ** np.arange(-30, 0)]).astype(np.float32)
    wide = x.astype(float)
    np.testing.assert_allclose(nn.gelu(x), wide * special.ndtr(wide), 1e-5)
    np.testing.assert_allclose(nn.gelu(x[x > -2]), (wide * special.ndtr(wide))[x > -2], 1e-6)
    edges = np.append(x, np.array([np.inf, -np.inf, np.nan, -0.0], np.float32))
    found = lantern.diff(lambda x: special.erf(x))(edges)
    np.testing.assert_allclose(found, special.erf(edges.astype(float)), 5e-7)
    assert np.nanmax(np.abs(found)) == found[-4] == 1 and np.signbit(found[-1])


def test_one_hot():
    assert_close(nn.one_hot(INDICES.reshape(7, 1)), torch.nn.functional.one_hot(torch.tensor(INDICES).view(7, 1)))
    assert nn.one_hot(2, 4).tolist() == [0, 0, 1, 0]
    with pytest.raises(IndexError, match="4 classes"):
        nn.one_hot(INDICES, 4)


def test_a_class_that_the_target_rules_out_adds_no_divergence():
    logs, target = np.array([-np.inf, 0.0, -3.0]), np.array([0.0, 1.0, 0.0])
    value, gradient = lantern.value_and_grad(lambda x: nn.kl_div(x, target, reduction="sum"))(logs)
    assert value == 0 and gradient.tolist() == [0, -1, 0]


def test_a_sparse_bag_moves_only_its_rows():
    bag = nn.EmbeddingBag(9, 3, sparse=True)
    optimizer, before = lantern.optim.AdamW(bag, 0.1), bag.weight.copy()
    lantern.diff(lambda bag: optimizer.update(bag, lantern.grad(lambda b: b(INDICES, [0, 4]).sum())(bag)))(bag)
    assert (bag.weight != before).all(1).tolist() == [True] * 5 + [False] * 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.embedding_bag(INDICES, normal(5, 3), np.array([0, 9])), ValueError, "offsets must rise"),
        (lambda: nn.embedding_bag(INDICES, normal(4, 3), np.array([0])), IndexError, "out of bounds"),
        (lambda: nn.conv2d(IMAGES, normal(3, 4, 3)), ValueError, "a weight with 4 axes"),
        (lambda: nn.conv2d(IMAGES, normal(3, 4, 1, 1), normal(1)), ValueError, "a bias for each of 3"),
        (lambda: nn.conv_transpose1d(SIGNALS, normal(4, 3, 3), None, 2, 0, 2), ValueError, "output_padding"),
        (lambda: nn.interpolate(IMAGES, 3, mode="linear"), ValueError, "does not fit"),
        (lambda: nn.Upsample(), ValueError, "either a size or"),
        (lambda: nn.group_norm(IMAGES, 3), ValueError, "3 groups divide"),
        (lambda: nn.InstanceNorm1d(4)(SIGNALS[..., :1]), ValueError, "more than one value"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_module_dict():
    class Heads(nn.Module):
        def __init__(self):
            super().__init__()
            self.heads = nn.ModuleDict({"b": nn.Linear(3, 1), "a": nn.Linear(3, 1)})

        def forward(self, x, name):
            return self.heads[name](x) + sum([head(x) for head in self.heads.values()]) * ("c" not in self.heads)

    model, x = Heads(), normal(3, dtype=np.float32)
    assert list(model.state_dict()) == ["heads.b.weight", "heads.b.bias", "heads.a.weight", "heads.a.bias"]
    np.testing.assert_allclose(model(x, "a"), 2 * model.heads.a(x) + model.heads["b"](x), 1e-5)
    del model.heads["b"]
    assert list(model.heads) == ["a"] and len(model.heads) == 1
    with pytest.raises(KeyError, match="no method's"):
        model.heads["train"] = nn.ReLU()


def test_functions_hide_modules_that_pickles_still_find():
    assert callable(nn.linear) and callable(nn.dropout)
    assert b"lantern.nn.linear" in (stored := pickle.dumps(nn.Linear(1, 1)))
    assert type(pickle.loads(stored)) is nn.Linear and pickle.loads(pickle.dumps(nn.conv2d)) is nn.conv2d


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", {"a": -2, "b": 1}),
        ("normal_", {"mean": 1, "std": 0.1}),
        ("trunc_normal_", {}),
        ("trunc_normal_", {"a": 2, "b": 3}),
        ("xavier_uniform_", {"gain": 2}),
        ("xavier_normal_", {}),
        ("kaiming_uniform_", {"a": 2}),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
        ("orthogonal_", {"gain": 3}),
        ("dirac_", {"groups": 2}),
        ("constant_", {"val": 0.5}),
    ],
)
def test_first_weights_are_distributed_as_pytorchs(name, options):
    lantern.manual_seed(0)
    torch.manual_seed(0)
    ours, theirs = np.empty((100, 60, 5), np.float32), getattr(torch.nn.init, name)(torch.empty(100, 60, 5), **options)
    assert getattr(nn.init, name)(ours, **options) is ours
    shares = [0.02, 0.3, 0.5, 0.7, 0.98]
    np.testing.assert_allclose(np.quantile(ours, shares), np.quantile(theirs, shares), atol=0.08 * theirs.std())
    if name == "orthogonal_":
        np.testing.assert_allclose(ours.reshape(100, -1) @ ours.reshape(100, -1).T, 9 * np.eye(100), atol=1e-5)
    if name == "dirac_":
        assert np.array_equal(ours, theirs)


def test_apply_visits_the_inner_modules_first():
    model, seen = nn.Sequential(nn.Sequential(nn.ReLU()), nn.Tanh()), []
    assert model.apply(seen.append) is model and seen == [model[0][0], model[0], model[1], model]
