import json
import pickle
import subprocess
import sys
import zipfile

import h5py
import keras
import numpy as np
import pytest
import torch
from keras import layers as L

import lantern
from lantern import nn, optim
from lantern.spark._screening import require_only_data
from tests.keras.twins import assert_like_keras, imported, with_random_weights
from tests.nn.twins import normal

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
IMAGES, LABELS = normal(6, 6, 6, 2, dtype=np.float32), np.arange(6) % 3


def classifier():
    frozen = [L.Conv2D(4, 3, trainable=False), L.BatchNormalization(trainable=False)]
    trained = [L.Conv2D(3, 2, name="middle"), L.BatchNormalization(momentum=0.7), L.ReLU(), L.Reshape((9, 3))]
    return with_random_weights(keras.Sequential([keras.Input((6, 6, 2)), *frozen, *trained, L.LSTM(4), L.Dense(3)]))


def objective(model):
    return nn.cross_entropy(model(IMAGES), LABELS)


@lantern.diff
def step(model, optimizer):
    loss, grads = lantern.value_and_grad(objective)(model)
    optimizer.update(model, grads)
    return loss


def test_it_trains_as_keras_does_and_can_be_saved(tmp_path):
    theirs = classifier()
    ours = imported(theirs, tmp_path).train()
    theirs.compile(keras.optimizers.SGD(0.3), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    optimizer = optim.SGD(ours, 0.3)
    for _ in range(3):
        theirs.reset_metrics()
        assert step(ours, optimizer) == pytest.approx(theirs.train_on_batch(IMAGES, LABELS), rel=1e-4)
    assert_like_keras(list(ours.state_dict().values()), theirs.get_weights())
    lantern.save(tmp_path / "trained.safetensors", ours)
    again = lantern.load(tmp_path / "trained.safetensors", like=lantern.keras.load(tmp_path / "model.keras"))
    assert_like_keras(again.eval()(IMAGES), theirs(IMAGES))
    require_only_data(pickle.dumps(ours.layers["middle"].activation))


def test_noise_acts_only_while_training(tmp_path):
    given, x = keras.Input((50, 8)), np.ones((40, 50, 8), np.float32)
    layers = [L.Dropout(0.2, (None, 1, None)), L.SpatialDropout1D(0.2), L.GaussianNoise(0.5), L.GaussianDropout(0.2)]
    layers.append(L.GRU(2, dropout=0.5, recurrent_dropout=0.5))
    *noisy, states = imported(keras.Model(given, [layer(given) for layer in layers]), tmp_path).train()(x)
    assert all((y == y[:, :1]).all() for y in noisy[:2]) and len(np.unique(states, axis=0)) > 30
    np.testing.assert_allclose([(y.mean(), y.std()) for y in noisy], [(1, 0.5)] * 4, atol=0.08)


def test_it_loads_without_keras_and_exports(tmp_path):
    model = with_random_weights(keras.Sequential([keras.Input((3,)), L.Dense(2, "softmax")]))
    model.save(tmp_path / "model.keras")
    lantern.save(tmp_path / "x.safetensors", {"x": (x := normal(4, 3, dtype=np.float32))})
    script = (
        "import sys, lantern; model = lantern.keras.load('model.keras'); assert 'keras' not in sys.modules;"
        "lantern.export(lambda x: model(x), lantern.load('x.safetensors')['x'], path='program', name='predict')"
    )
    (tmp_path / "script.py").write_text(script.replace("; ", "\n").replace(";", "\n"))
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True)
    subprocess.run(["program/bin/predict", "x.safetensors", "y.safetensors"], cwd=tmp_path, check=True)
    assert_like_keras(lantern.load(tmp_path / "y.safetensors")["result"], model(x))


def as_keras_2(path):
    """Rewrites an HDF5 file's graph in the older spelling."""
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        for layer in config["config"]["layers"]:
            if layer["class_name"] == "InputLayer":
                layer["config"]["batch_input_shape"] = layer["config"].pop("batch_shape")
            for number, node in enumerate(layer["inbound_nodes"]):
                tensors = node["args"][0]
                tensors = tensors if isinstance(tensors, list) else [tensors]
                layer["inbound_nodes"][number] = [[*each["config"]["keras_history"], {}] for each in tensors]
        config["config"] |= {key: [config["config"][key]] for key in ("input_layers", "output_layers")}
        file.attrs.update(model_config=np.bytes_(json.dumps(config)), keras_version=np.bytes_("2.4.0"))


def test_a_file_of_keras_2_keeps_that_versions_meaning(tmp_path):
    given, shared = keras.Input((3,)), L.Dense(3)
    total = L.Add()([shared(given), shared(shared(given))])
    model, x = with_random_weights(keras.Model(given, L.Activation("hard_sigmoid")(total))), normal(4, 3)
    model.save(tmp_path / "old.h5")
    as_keras_2(tmp_path / "old.h5")
    want = torch.clip(0.2 * keras.Model(given, total)(x) + 0.5, 0, 1)
    assert_like_keras(lantern.keras.load(tmp_path / "old.h5")(x), want)


def test_an_error_names_the_layer(tmp_path):
    model = imported(keras.Sequential([keras.Input((2,)), L.Embedding(3, 2, name="words")]), tmp_path)
    with pytest.raises(IndexError, match="layers.words"):
        model(np.array([[0, 3]]))


@keras.saving.register_keras_serializable("mine")
class Dense(L.Dense):
    pass


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: L.Lambda(lambda x: x + 1, name="shift"), "the Lambda 'shift': it holds code"),
        (lambda: L.RandomFlip(name="flip"), "the RandomFlip 'flip': this kind of layer is not supported"),
        (lambda: Dense(2, name="own"), "Dense 'own': this kind of layer is not supported"),
        (lambda: L.Dense(2, lambda x: x, name="odd"), "the Dense 'odd': its activation"),
        (lambda: L.LSTM(2, stateful=True, name="memory"), "the LSTM 'memory': its option stateful=True"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(make, message, suffix, tmp_path):
    with pytest.raises(ValueError, match=message):
        imported(keras.Sequential([keras.Input((4, 3), batch_size=2), make()]), tmp_path, suffix)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, given = tmp_path_factory.mktemp("keras"), keras.Input((4, 3))
    model = keras.Model(given, L.Add()([given, L.Dense(3, name="dense")(L.GRU(2, return_sequences=True)(given))]))
    for suffix in ".keras", ".h5":
        model.save(folder / f"model{suffix}")
    model.save_weights(folder / "model.weights.h5")
    return folder


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_file_that_is_cut_short_is_refused(files, name, tmp_path):
    whole = (files / name).read_bytes()
    for length in 0, 7, len(whole) // 2, len(whole) - 9:
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(ValueError, match=f"cannot load .*{name}: it is damaged"):
            lantern.keras.load(tmp_path / name)


def test_other_files(files, tmp_path):
    with pytest.raises(ValueError, match="only weights were saved"):
        lantern.keras.load(files / "model.weights.h5")
    with pytest.raises(FileNotFoundError):
        lantern.keras.load(tmp_path / "absent.keras")
    zipfile.ZipFile(files / "model.keras").extractall(tmp_path / "unzipped")
    assert len(lantern.keras.load(tmp_path / "unzipped").parameters()) == 5


@pytest.mark.parametrize(
    ("replacement", "message"),
    [
        (lambda folder: np.zeros(1), r"bias of the layer 'dense' has the shape \(1,\), not \(3,\)"),
        (lambda folder: np.array([b"a"] * 3), "not numbers"),
        (lambda folder: h5py.ExternalLink(folder / "model.weights.h5", "layers/dense/vars/1"), "is missing"),
    ],
)
def test_a_wrong_weight_is_refused(files, replacement, message, tmp_path):
    (path := tmp_path / "model.h5").write_bytes((files / "model.h5").read_bytes())
    with h5py.File(path, "r+") as file:
        del file["model_weights/dense/dense/bias"]
        file["model_weights/dense/dense/bias"] = replacement(files)
    with pytest.raises(ValueError, match=message):
        lantern.keras.load(path)


def test_any_change_to_the_configuration_loads_or_raises_a_value_error(files, tmp_path):
    zipfile.ZipFile(files / "model.keras").extractall(tmp_path)
    text, rng, refused = (tmp_path / "config.json").read_text(), np.random.default_rng(0), 0

    def places(x):
        for key in x.keys() if isinstance(x, dict) else range(len(x)) if isinstance(x, list) else ():
            yield x, key
            yield from places(x[key])

    for _ in range(400):
        every = list(places(config := json.loads(text)))
        holder, key = every[rng.integers(len(every))]
        holder[key] = [None, -1, 10**30, "dense", [], {}, [[0]], True][rng.integers(8)]
        (tmp_path / "config.json").write_text(json.dumps(config))
        try:
            lantern.keras.load(tmp_path)
        except ValueError:
            refused += 1
    assert 50 < refused < 400


def test_fine_tuning_keeps_keras_choice_of_modes_and_trained_weights(tmp_path):
    base = keras.Sequential([keras.Input((3,)), L.Dense(3), L.BatchNormalization(), L.Dense(3, name="thawed")])
    given, norm, x = keras.Input((3,)), L.BatchNormalization(name="norm"), normal(4, 3, dtype=np.float32)
    base.trainable, base.layers[-1].trainable = False, True
    model = with_random_weights(keras.Model(given, norm(base(given), training=False)))
    ours = imported(model, tmp_path).train()
    assert_like_keras(ours(x), model(x, training=True))
    trained = [name for name, _ in lantern.grad(lambda ours: ours(x).sum())(ours).named_parameters()]
    assert [name.split(".")[-2] for name in trained] == ["thawed", "thawed", "norm", "norm"]
    assert len(trained) == len(model.trainable_weights)


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
@pytest.mark.parametrize("policy", ["float16", "bfloat16", "mixed_bfloat16"])
def test_halves_become_float32(tmp_path, policy, suffix):
    model = keras.Sequential([keras.Input((4,)), L.Dense(3, dtype=policy, bias_initializer="normal")])
    weight, bias = (x.value.detach().float() for x in model.weights)
    x = normal(2, 4, dtype=np.float32)
    assert_like_keras(imported(model, tmp_path, suffix)(x), torch.tensor(x) @ weight + bias)
