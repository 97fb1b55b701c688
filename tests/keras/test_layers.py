import h5py
import keras
import numpy as np
import pytest
from keras import layers as L
from keras import ops

import lantern.keras
from tests.keras.twins import assert_like_keras, check, check_each, imported, with_random_weights
from tests.nn.twins import normal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
IDS = np.array([[3, 1, 4, 0, 0], [0, 0, 2, 5, 1], [2, 0, 6, 6, 0]])
FIRST = {"data_format": "channels_first"}


def test_activations(tmp_path):
    names = (
        "elu gelu mish relu6 selu sigmoid swish softmax log_softmax softplus softsign hard_sigmoid hard_silu".split()
    )
    names += "exponential leaky_relu hard_tanh log_sigmoid".split()
    layers = [L.ReLU(0.8, 0.1, 0.2), L.ReLU(0.5), L.LeakyReLU(0.4), L.ELU(0.5), L.PReLU(shared_axes=[1]), L.Softmax(1)]
    check_each([*map(L.Activation, names), *layers, L.Dense(2, L.LeakyReLU(0.1))], (4, 3), tmp_path)


def test_dense_layers_norms_and_shapes(tmp_path):
    adapted = L.Normalization()
    adapted.adapt(normal(9, 4, 6))
    layers = [L.Dense(3, "tanh"), L.Dense(2, use_bias=False), L.EinsumDense("abc,cde->abde", (4, 2, 3), "relu", "d")]
    layers += [L.LayerNormalization(), L.LayerNormalization([1, 2], center=False), L.LayerNormalization(1)]
    layers += [L.BatchNormalization(1, scale=False), L.GroupNormalization(2), L.GroupNormalization(-1, 1)]
    layers += [L.RMSNormalization(), L.UnitNormalization(1), L.Rescaling(0.5, list(range(6))), adapted]
    layers += [L.Normalization(1, [1, 2, 3, 4], [4, 3, 2, 1], invert=True), L.Normalization(None, 1.0, 2.0)]
    layers += [L.Flatten(), L.Flatten(**FIRST), L.Reshape((3, -1)), L.Permute((2, 1)), L.Identity(), L.Dropout(0.5)]
    layers += [keras.Sequential([L.Flatten(), L.RepeatVector(2)]), L.GaussianNoise(0.1), L.ActivityRegularization(0.1)]
    check_each(layers, (4, 6), tmp_path)


def test_windows_along_one_axis(tmp_path):
    layers = [
        L.Conv1D(4, 3, padding="causal", dilation_rate=2, groups=2),
        L.Conv1D(2, 4, 3, "same", activation="softmax"),
    ]
    layers += [L.DepthwiseConv1D(3, 2, "same", 2), L.SeparableConv1D(3, 2, depth_multiplier=2), L.Conv1D(2, 3, **FIRST)]
    layers += [L.Conv1DTranspose(2, 4, 3, "same"), L.Conv1DTranspose(2, 2, 3), L.Conv1DTranspose(2, 2, 3, "same")]
    layers += [L.MaxPooling1D(3, 2, "same"), L.AveragePooling1D(2), L.GlobalMaxPooling1D(keepdims=True)]
    layers += [L.GlobalAveragePooling1D(**FIRST), L.ZeroPadding1D((1, 2)), L.Cropping1D((2, 0)), L.UpSampling1D(3)]
    check_each(layers, (8, 4), tmp_path)


def test_windows_on_images(tmp_path):
    layers = [
        L.Conv2D(3, (3, 2), 2, "same", activation="relu"),
        L.Conv2D(2, 3, padding="same", dilation_rate=2, **FIRST),
    ]
    layers += [L.DepthwiseConv2D(3, 2, "same", 2), L.SeparableConv2D(3, 3, padding="same", use_bias=False)]
    layers += [L.Conv2DTranspose(2, 3, 2, "same"), L.Conv2DTranspose(2, (4, 3), 2, "same", output_padding=1)]
    layers += [
        L.MaxPooling2D(),
        L.AveragePooling2D(3, 2, "same"),
        L.GlobalAveragePooling2D(),
        L.GlobalMaxPooling2D(**FIRST),
    ]
    layers += [
        L.ZeroPadding2D(((0, 1), (2, 1))),
        L.Cropping2D(1),
        L.UpSampling2D((2, 3)),
        L.UpSampling2D(2, None, "bilinear"),
    ]
    check_each([*layers, L.TimeDistributed(L.Conv1D(2, 3)), L.SpatialDropout2D(0.5)], (7, 6, 4), tmp_path)


def test_windows_on_volumes(tmp_path):
    layers = [L.Conv3D(2, (2, 3, 2), (2, 1, 2), "same"), L.MaxPooling3D(2, padding="same"), L.AveragePooling3D(2)]
    check_each([*layers, L.GlobalAveragePooling3D(), L.UpSampling3D(2), L.ZeroPadding3D(1)], (5, 4, 3, 2), tmp_path)


def test_recurrent_layers(tmp_path):
    layers = [L.SimpleRNN(3, "relu", return_sequences=True), L.LSTM(3, return_state=True, go_backwards=True)]
    layers += [L.GRU(3, return_sequences=True), L.GRU(2, reset_after=False, recurrent_activation="hard_sigmoid")]
    layers += [L.Bidirectional(L.GRU(2, use_bias=False, return_state=True), "ave")]
    layers += [
        L.Bidirectional(
            L.LSTM(2, return_sequences=True), None, backward_layer=L.GRU(2, return_sequences=True, go_backwards=True)
        )
    ]
    check_each(layers, (5, 4), tmp_path)


def test_masks_follow_the_tensors(tmp_path):
    ids, frames = keras.Input((5,), dtype="int32"), keras.Input((5, 4))
    words, sounds = L.Dense(4)(L.Embedding(7, 4, mask_zero=True)(ids)), L.Masking(1.5)(frames)
    states, *last = L.LSTM(4, return_sequences=True, return_state=True)(words)
    inner = keras.Sequential([L.LayerNormalization(), L.GRU(2, return_sequences=True)])
    stacked = L.GRU(2)(L.Bidirectional(L.SimpleRNN(2, return_sequences=True))(words))
    merged = [kind()([words, sounds]) for kind in (L.Add, L.Multiply, L.Maximum, L.Concatenate)]
    outputs = [
        states,
        L.LSTM(4)(sounds, initial_state=last),
        stacked,
        L.Attention(True)([words, sounds], use_causal_mask=True),
    ]
    outputs += [L.GlobalAveragePooling1D()(x) for x in (*merged, inner(words), L.Conv1D(2, 1)(words), words + sounds)]
    query, value = L.Dense(4)(words), L.Dense(4)(sounds)
    attended = L.MultiHeadAttention(2, 3)(query, value)
    outputs += [attended, L.AdditiveAttention()([words, sounds]), L.GRU(2)(attended)]
    outputs += [L.GlobalAveragePooling1D()(x) for x in (L.Add()([query, attended]), value)]
    given = np.where((IDS[::-1] == 0)[..., None], np.float32(1.5), normal(3, 5, 4, dtype=np.float32))
    check(keras.Model([ids, frames], outputs + merged), [IDS, given], tmp_path)


def test_attention_and_merging(tmp_path):
    a, b, allowed, row = keras.Input((5, 4)), keras.Input((3, 4)), keras.Input((5, 3), dtype="bool"), keras.Input((4,))
    outputs = [L.MultiHeadAttention(2, 3, 5, output_shape=(2, 3))(query=a, value=b, key=b * 2, attention_mask=allowed)]
    outputs += L.MultiHeadAttention(2, 3, use_bias=False)(a, a, use_causal_mask=True, return_attention_scores=True)
    outputs += [L.Attention(score_mode="concat")([a, b, b * b]), L.Add()([a, row]), L.Subtract()([a, a * a])]
    outputs += [L.Average()([a, a, row]), L.Minimum()([a, -a]), L.Concatenate(1)([a, b]), L.Dot(2, True)([a, b])]
    outputs += [L.Dot(-1)([row, row]), L.Dot((1, 2))([row, a])]
    given = [normal(2, *x.shape[1:], dtype=np.float32, seed=n) for n, x in enumerate((a, b, allowed, row))]
    given[2] = (given[2] > 0) | (np.arange(3) == 0)
    check(keras.Model([a, b, allowed, row], outputs), given, tmp_path)


def test_operators_between_layers(tmp_path):
    x, ids = keras.Input((5, 4)), keras.Input((5,), dtype="int32")
    outputs = [2 - x / 3 + x**2, x[:, 0], x[..., 1::2], ops.mean(x, axis=1), ops.concatenate([x, ops.exp(x)], -1)]
    outputs += [
        ops.cast(ops.not_equal(ids, 0), "float32"),
        ids / 2,
        *(f(x) for f in (ops.relu6, ops.selu, ops.sigmoid, ops.silu, ops.softplus, ops.gelu, keras.activations.gelu)),
        *(ops.relu(x), ops.elu(x, 0.5), ops.leaky_relu(x), ops.softmax(x), ops.log_softmax(x, 1)),
        ops.expand_dims(ids, -1) * x,
        ops.reshape(x, (-1, 20)),
    ]
    model, given = keras.Model([x, ids], outputs), [normal(3, 5, 4, dtype=np.float32), IDS]
    assert_like_keras(imported(model, tmp_path)(given), model(given))


def test_inner_models_that_are_shared_and_partly_frozen(tmp_path):
    given, first, second = keras.Input((4,)), keras.Input((4,), name="first"), keras.Input((4,), name="second")
    frozen = L.Dense(4, trainable=False)
    inner = keras.Model(given, [L.Dense(4)(L.BatchNormalization()(frozen(given))), frozen(given * 2)])
    chain = keras.Sequential([keras.Input((4,)), L.BatchNormalization(), L.Dense(4)])
    outputs = {"a": chain(inner(first)[0]), "b": chain(inner(second)[1]) + inner(first * 3)[1]}
    inputs = {"first": normal(3, 4, dtype=np.float32), "second": normal(3, 4, dtype=np.float32, seed=1)}
    ours = check(keras.Model({"first": first, "second": second}, outputs), inputs, tmp_path)
    assert_like_keras(ours(second=inputs["second"], first=inputs["first"].astype(float)), ours(inputs))
    with pytest.raises(TypeError, match="takes the inputs 'first', 'second'"):
        ours(inputs["first"])
    with pytest.raises(ValueError, match=r"'second' must have the shape \(None, 4\)"):
        ours(inputs["first"], inputs["second"][:, :3])


def test_a_layer_that_two_inner_models_share_is_one_layer(tmp_path):
    shared, given = L.Dense(4), keras.Input((4,))
    parts = [keras.Sequential([shared, L.Activation(name)], name=name) for name in ("tanh", "relu")]
    model = with_random_weights(keras.Model(given, [part(given) for part in parts]))
    ours, x = imported(model, tmp_path), normal(2, 4, dtype=np.float32)
    assert len(ours.parameters()) == 2
    assert_like_keras(ours(x), model(x))


def test_before_keras_3_16_a_recurrent_layer_hands_on_its_mask(tmp_path):
    ids = keras.Input((5,), dtype="int32")
    states = L.Bidirectional(L.GRU(2, return_sequences=True))(L.Embedding(7, 4, mask_zero=True)(ids))
    states = L.LSTM(3, return_sequences=True)(states)
    keras.Model(ids, [states, L.GlobalAveragePooling1D()(states)]).save(tmp_path / "model.h5")
    with h5py.File(tmp_path / "model.h5", "r+") as file:
        file.attrs["keras_version"] = "3.15.0"
    each, pooled = lantern.keras.load(tmp_path / "model.h5")(IDS)
    np.testing.assert_allclose(pooled, np.mean(each, 1, where=IDS[..., None] != 0), 1e-5, 1e-7)
