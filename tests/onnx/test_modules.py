"""An imported model as a module: its parameters, its modes, its inputs, and old opsets."""

import copy
import pickle

import numpy as np
import pytest
from scipy import special

import lantern
from tests.nn.twins import normal
from tests.onnx.graphs import load_text, model_of, reloaded

AFFINE = "(float[N, 3] x) => (float[N, 3] y) { h = MatMul(x, w) y = MatMul(h, w) }"


def floats(*shape, seed=0):
    return normal(*shape, dtype=np.float32, seed=seed)


def total(model, x):
    return np.sum(model(x))


def test_an_initialiser_used_twice_is_one_parameter(tmp_path):
    x, w = floats(2, 3), floats(3, 3, seed=1)
    model = load_text(tmp_path, AFFINE.replace("x)", "x, float[3, 3] w)", 1), w=w)
    assert [name for name, _ in model.named_parameters()] == ["weights.w"]
    assert repr(model) == "ImportedModel(x: float32[N, 3]) -> y"
    want = lantern.grad(lambda w: np.sum(x @ w @ w))(w)
    np.testing.assert_allclose(lantern.grad(total)(model, x).weights["w"], want, rtol=1e-5)
    assert lantern.grad(total)(model.requires_grad_(False), x).weights == {"w": None}


def test_settings_are_not_parameters(tmp_path):
    text = """(float[1, 1, 5, 5] x) => (float[1, 1, 10, 10] y) {
        table = Constant<value = float[5] {1, 2, 3, 4, 5}>()
        a = Mul(x, table) b = Add(a, bias) c = Mul(b, scale) d = Add(c, shift) e = Pow(d, exponent)
        f = Add(e, mask) top = Neg(low) g = Clip(f, low, top) is_large = Greater(g, limits)
        h = Where(is_large, g, x) y = Resize(h, , scales)
    }"""
    mask = np.triu(np.full((5, 5), -np.inf, np.float32), 1)
    settings = {"scale": [0.5], "shift": 1, "exponent": [2], "low": -9, "limits": [1] * 5, "scales": [1, 1, 2, 2]}
    arrays = {name: np.array(x, np.float32) for name, x in settings.items()}
    model, x = load_text(tmp_path, text, bias=floats(1), unused=floats(3), mask=mask, **arrays), floats(1, 1, 5, 5)
    assert list(model.state_dict()) == ["weights.bias", "untrained.mask"]
    assert [name for name, _ in model.named_buffers()] == ["untrained.mask"]
    clipped = np.clip(((x * [1, 2, 3, 4, 5] + floats(1)) * 0.5 + 1) ** 2 + mask, -9, 9)
    np.testing.assert_allclose(model(x), np.where(clipped > 1, clipped, x).repeat(2, 2).repeat(2, 3), rtol=1e-5)


def test_names_stay_text_through_training_and_saving(tmp_path):
    names = ["a.b", "a/b", "a_b", "a", "training", '*/ "{0}\n\\ é', "0"]
    steps = " ".join(f"h{n + 1} = Add(h{n}, w{n})" for n in range(len(names)))
    source = model_of(f"(float[2] h0) => (float[2] h7) {{ {steps} }}", **{f"w{n}": floats(2, seed=n) for n in range(7)})
    for name, node, initialiser in zip(names, source.graph.node, source.graph.initializer, strict=True):
        node.name = node.input[1] = initialiser.name = name
    source.graph.input[0].name = source.graph.node[0].input[0] = "{x}"
    model, fresh = reloaded(tmp_path, source), reloaded(tmp_path, source)
    assert list(model.state_dict()) == [f"weights.{name}" for name in names]

    @lantern.diff
    def step(model, optimizer, x):
        optimizer.update(model, lantern.grad(total)(model, x))

    optimizer = lantern.optim.SGD(model, lr=0.5, momentum=0.9)
    step(model, optimizer, floats(2))
    lantern.save(tmp_path / "saved.safetensors", (model, optimizer))
    restored, _ = lantern.load(tmp_path / "saved.safetensors", like=(fresh, lantern.optim.SGD(fresh, 0.5, 0.9)))
    for n, name in enumerate(names):
        np.testing.assert_array_equal(restored.weights[name], floats(2, seed=n) - 0.5)


def test_copies_share_compiled_code_but_other_graphs_do_not(tmp_path):
    x, w, run = floats(2, 3), floats(3, 3), lantern.diff(total)
    model = load_text(tmp_path, AFFINE, w=w)
    for each in model, copy.deepcopy(model), pickle.loads(pickle.dumps(model)), load_text(tmp_path, AFFINE, w=w):
        assert run(each, x) == pytest.approx(np.sum(x @ w @ w), 1e-5)
    assert run.cache_info().compiles == 1
    other = load_text(tmp_path, AFFINE.replace("MatMul(h, w)", "Neg(h)"), w=w)
    assert run(other, x) == pytest.approx(-np.sum(x @ w), 1e-5)


@pytest.mark.warm
def test_a_stored_plan_fits_only_an_equal_graph(programs, tmp_path):
    x = floats(2, 3)
    for slope, stages in (0.5, 1), (0.5, 0), (0.25, 1):
        model = load_text(tmp_path, f"(float[N, 3] x) => (float[N, 3] y) {{ y = LeakyRelu<alpha = {slope}>(x) }}")
        found = lantern.diff(programs.load("def f(model, x): return model(x)").f)(model, x)
        np.testing.assert_allclose(found, np.maximum(x, slope * x))
        assert programs.staged == stages


def test_outputs_share_no_memory(tmp_path):
    text = "(float[2] x) => (float[2] x, float[2] y, float[2] w, int64 n) { y = Identity(w) n = Size(x) }"
    model, x = load_text(tmp_path, text, w=floats(2, seed=1)), floats(2)
    outputs = model(x)
    np.testing.assert_equal(outputs, (x, floats(2, seed=1), floats(2, seed=1), 2))
    assert not any(np.shares_memory(y, own) for y in outputs for own in (x, model.weights["w"]))


def test_dropout_follows_the_mode(tmp_path):
    model = load_text(tmp_path, "(float[N] x) => (float[N] y) { y = Dropout<ratio = 0.75>(x) }", opset=10)
    x = np.ones(2000, np.float32)
    np.testing.assert_array_equal(model(x), x)
    lantern.manual_seed(0)
    first, second = model.train()(x), model(x)
    assert set(first) == {0, 4} and 0.7 < np.mean(first == 0) < 0.8 and (first != second).any()
    lantern.manual_seed(0)
    np.testing.assert_array_equal(model(x), first)


def test_statistics_that_an_exporter_merged_are_kept_apart(tmp_path):
    text = """(float[N, 2, 1, 1, 1] x) => (float[N, 2, 1, 1, 1] y) {
        variance = Identity(ones)
        h = BatchNormalization<momentum = 0.5>(x, ones, zeros, zeros, variance)
        y = BatchNormalization<momentum = 0.5>(h, ones, zeros, zeros, variance)
    }"""
    model = load_text(tmp_path, text, ones=np.ones(2, np.float32), zeros=np.zeros(2, np.float32)).train()
    x = np.array([[0, 2], [4, 4]], np.float32).reshape(2, 2, 1, 1, 1)
    np.testing.assert_allclose(model(x).ravel(), [-1, -1, 1, 1], rtol=1e-4)
    want = {"zeros#2": [1, 1.5], "variance": [4.5, 1.5], "zeros#3": [0, 0], "variance#2": [1.5, 1.5]}
    assert {name: pytest.approx(list(x), abs=1e-4) for name, x in model.untrained.items()} == want
    np.testing.assert_equal(model.weights, {"ones": [1, 1], "zeros": [0, 0]})


def test_shape_arithmetic_keeps_constant_sizes_constant(tmp_path):
    text = """(float[N, 4, 6] x) => (float[N, 24] y) <int64 zero = {0}, int64[1] one = {1}, int64[1] front = {0}> {
        shape = Shape(x) batch = Gather(shape, zero) rows = Unsqueeze(batch, front)
        rest = Shape<start = 1>(x) columns = ReduceProd(rest) wanted = Concat<axis = 0>(rows, columns)
        same = Mul(wanted, one) y = Reshape(x, same)
    }"""
    model = load_text(tmp_path, text)
    run = lantern.diff(lambda model, x: (model(x), (0,) * model(x).shape[1]))  # a tuple's length must be a constant
    for batch in 2, 3, 5, 0:
        y, zeros = run(model, floats(batch, 4, 6))
        np.testing.assert_array_equal(y, floats(batch, 4, 6).reshape(batch, len(zeros)), strict=True)
    assert run.cache_info().compiles == 2


def test_old_opsets(tmp_path):
    x = floats(2, 3, 4)
    rows = x.reshape(2, 12)
    table = [
        (12, "y = Softmax(x)", special.softmax(rows, 1).reshape(x.shape)),
        (13, "y = Softmax(x)", special.softmax(x, -1)),
        (7, "y = LogSoftmax<axis = 0>(x)", special.log_softmax(x)),
        (10, "y = Clip<min = -0.5, max = 0.25>(x)", x.clip(-0.5, 0.25)),
        (9, "y = Slice<starts = [1], ends = [99], axes = [2]>(x)", x[..., 1:]),
        (10, "y = Pad<pads = [0, 1, 0, 0, 0, -1], value = 2.0>(x)", np.insert(x[..., :3], 0, 2, 1)),
        (12, "h = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(h)", x[..., None]),
        (12, "h, y = Split<axis = 2, split = [1, 3]>(x)", x[..., 1:]),
        (12, "y = ReduceSum<axes = [0, -1], keepdims = 0>(x)", x.sum((0, 2))),
        (17, "y = ReduceMean<axes = [1]>(x)", x.mean(1, keepdims=True)),
        (9, "y, h = TopK<k = 2>(x)", np.sort(x)[..., :1:-1]),
        (9, "h, y = Dropout(x)", np.ones_like(x)),
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0]>(x)", x.repeat(2, 2)),
        (10, "s = Constant<value = float[3] {1, 2, 1}>() y = Resize(x, s)", x.repeat(2, 1)),
        (13, "s = Constant<value_ints = [2, 3, 6]>() y = Resize(x, , , s)", x[..., [0, 0, 1, 2, 2, 3]]),
        (7, 'y = MaxPool<kernel_shape = [2], strides = [3], auto_pad = "VALID">(x)', x[..., :2].max(2, keepdims=True)),
        (
            13,
            "a = Constant<value_ints = [-9]>() b = Constant<value_ints = [-1]>() y = Slice(x, a, a, b, b)",
            x[..., :1],
        ),
    ]
    models = tuple(load_text(tmp_path, f"(float[2, 3, 4] x) => (float[] y) {{ {row[1]} }}", row[0]) for row in table)
    for (_, text, want), got in zip(table, lantern.diff(lambda x: [each(x) for each in models])(x), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, err_msg=text, strict=True)


def test_recurrent_sequences_of_several_lengths_run_as_if_alone(tmp_path):
    text = """(float[T, N, 2] x, int32[N] lengths) => (float[] y, float[] h, float[] c) {
        y, h, c = LSTM<hidden_size = 3, direction = "bidirectional">(x, w, r, , lengths)
    }"""
    model, x = load_text(tmp_path, text, w=floats(2, 12, 2), r=floats(2, 12, 3, seed=1)), floats(4, 2, 2, seed=2)
    (y, *states), (alone, *finals) = model(x, np.int32([4, 2])), model(x[:2].copy(), np.int32([2, 2]))
    np.testing.assert_allclose(y[:2, :, 1], alone[:, :, 1], rtol=1e-5)
    np.testing.assert_allclose(np.array(states)[:, :, 1], np.array(finals)[:, :, 1], rtol=1e-5)
    assert not y[2:, :, 1].any() and y[:, :, 0].all()


@pytest.mark.parametrize(
    ("inputs", "error", "message"),
    [
        ((), TypeError, r"takes 1 input\(s\) \('x'\), but was given 0"),
        ((np.ones((2, 3)),), TypeError, r"'x' must be float32, not float64; convert it with `.astype\(np.float32\)`"),
        (([1.0],), TypeError, "'x' must be a float32 array, not a list"),
        ((floats(3),), ValueError, r"'x' must have the shape \('N', 3\), not \(3,\)"),
        ((floats(2, 4),), ValueError, r"'x' must have the shape \('N', 3\), not \(2, 4\)"),
    ],
)
def test_wrong_inputs(inputs, error, message, tmp_path):
    with pytest.raises(error, match=message):
        load_text(tmp_path, AFFINE, w=floats(3, 3))(*inputs)


def test_inputs_may_be_named(tmp_path):
    model, x, y = load_text(tmp_path, "(float[3] x, float[3] y) => (float[3] z) { z = Sub(x, y) }"), *floats(2, 3)
    for z in model(y=y, x=x), model(x, y=y):
        np.testing.assert_array_equal(z, x - y)
    with pytest.raises(TypeError, match="'w'"):
        model(x, w=y)
