"""All that is written to be compiled can be staged when no size is known, as after calls with other sizes.

Only then are the branches that complain about sizes staged. Nothing is compiled.
"""

import numpy as np
import pytest

import lantern
from lantern import nn, optim, zoo
from lantern.nn import activations
from tests.compiler.staging import stage_with_free_sizes


def floats(*shape):
    return np.ones(shape, np.float32)


def integers(*shape):
    return np.ones(shape, np.int64)


ACTIVATIONS = [name for name in nn.__all__ if name in vars(activations) and name != "Module"]
ROWS, SEQUENCES, IMAGES = floats(2, 4), floats(2, 4, 4), floats(2, 4, 6, 6)
VOLUMES = floats(2, 4, 4, 4, 4)
BY_RANK = {1: SEQUENCES, 2: IMAGES, 3: VOLUMES}
ENCODER, DECODER = nn.TransformerEncoderLayer(4, 2, 3), nn.TransformerDecoderLayer(4, 2, 3)
MASKS = {"key_padding_mask": np.zeros((2, 4), bool), "attn_mask": floats(4, 4)}

# For each name: the arguments that make it, and then those of a call.
LAYERS = {
    **{name: ((), ROWS) for name in ACTIVATIONS if name[0].isupper()},
    **{f"{kind}{rank}d": ((2,), x) for rank, x in BY_RANK.items() for kind in ("MaxPool", "AvgPool")},
    **{name: ((2,), SEQUENCES if "1d" in name else IMAGES) for name in nn.__all__ if name.startswith("Adaptive")},
    **{name: ((4, 3), ROWS, floats(2, 3)) for name in ("RNNCell", "GRUCell")},
    **{name: ((4, 3), SEQUENCES, floats(1, 4, 3)) for name in ("RNN", "GRU")},
    "LSTMCell": ((4, 3), ROWS, (floats(2, 3), floats(2, 3))),
    "LSTM": ((4, 3), SEQUENCES, (floats(1, 4, 3), floats(1, 4, 3))),
    **{f"{kind}Norm{rank}d": ((4,), x) for rank, x in BY_RANK.items() for kind in ("Batch", "Instance")},
    **{f"Conv{rank}d": ((4, 2, 3), x) for rank, x in BY_RANK.items()},
    **{f"ConvTranspose{rank}d": ((4, 2, 3, 2), BY_RANK[rank]) for rank in (1, 2)},
    **{f"Dropout{rank}d": ((), BY_RANK[rank]) for rank in (1, 2)},
    "EmbeddingBag": ((5, 3), integers(4), integers(2)),
    "GroupNorm": ((2, 4), IMAGES),
    "RMSNorm": ((4,), ROWS),
    "Transformer": ((4, 2, 1, 1, 3), SEQUENCES, SEQUENCES),
    "TransformerDecoder": ((DECODER, 1), SEQUENCES, SEQUENCES),
    "TransformerDecoderLayer": ((4, 2, 3), SEQUENCES, SEQUENCES),
    "TransformerEncoder": ((ENCODER, 1), SEQUENCES),
    "TransformerEncoderLayer": ((4, 2, 3), SEQUENCES),
    "Upsample": ((None, 2), IMAGES),
    "Dropout": ((), ROWS),
    "Embedding": ((5, 3, 0), integers(2)),
    "Flatten": ((), IMAGES),
    "Identity": ((), ROWS),
    "LayerNorm": ((4,), ROWS),
    "Linear": ((4, 3), ROWS),
    "MultiheadAttention": ((4, 2), SEQUENCES, SEQUENCES, SEQUENCES),
    "Sequential": ((nn.ReLU(), nn.tanh), ROWS),
}
FUNCTIONS = [
    *((f"{kind}_pool{rank}d", (x, 2), {}) for rank, x in BY_RANK.items() for kind in ("max", "avg")),
    *((f"adaptive_{kind}_pool{rank}d", (BY_RANK[rank], 2), {}) for rank in (1, 2) for kind in ("max", "avg")),
    *((f"conv{rank}d", (x, floats(2, 4, *[3] * rank), floats(2)), {}) for rank, x in BY_RANK.items()),
    *((f"conv_transpose{rank}d", (BY_RANK[rank], floats(4, 2, *[3] * rank)), {"stride": 2}) for rank in (1, 2)),
    *((name, (x,), {}) for name, x in (("dropout", ROWS), ("dropout1d", SEQUENCES), ("dropout2d", IMAGES))),
    *(("interpolate", (IMAGES, (3, 9)), {"mode": mode}) for mode in ("nearest", "bilinear", "bicubic", "area")),
    ("batch_norm", (IMAGES, floats(4), floats(4), floats(4), floats(4)), {"training": True}),
    ("instance_norm", (IMAGES, floats(4), floats(4), floats(4), floats(4)), {}),
    ("group_norm", (IMAGES, 2, floats(4), floats(4)), {}),
    ("layer_norm", (ROWS, (4,), floats(4), floats(4)), {}),
    ("rms_norm", (ROWS, (4,), floats(4)), {}),
    ("normalize", (ROWS,), {}),
    ("linear", (ROWS, floats(3, 4), floats(3)), {}),
    ("embedding", (integers(2), ROWS), {}),
    ("embedding_bag", (integers(2, 3), ROWS), {"mode": "max"}),
    ("one_hot", (integers(2),), {}),
    ("scaled_dot_product_attention", (IMAGES, IMAGES, IMAGES, floats(6, 6)), {"dropout_p": 0.5}),
    ("kl_div", (ROWS, floats(2, 4)), {"reduction": "batchmean"}),
    ("mse_loss", (ROWS, floats(2, 4)), {}),
    ("l1_loss", (ROWS, floats(2, 4)), {}),
    ("binary_cross_entropy_with_logits", (ROWS, floats(2, 4)), {"weight": floats(4), "pos_weight": floats(4)}),
    ("nll_loss", (ROWS, integers(2)), {"weight": floats(4)}),
    ("cross_entropy", (SEQUENCES, integers(2, 4)), {"weight": floats(4), "label_smoothing": 0.1}),
    ("cross_entropy", (ROWS, floats(2, 4)), {}),
    ("ctc_loss", (SEQUENCES, integers(4, 1), integers(4), integers(4)), {}),
    ("ctc_loss", (SEQUENCES, integers(4), integers(4), integers(4)), {}),
]
OPTIMISERS = {"SGD": {"momentum": 0.9}, "Adagrad": {}, "Adam": {}, "AdamW": {}}
SMALL = {"hidden_size": 4, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 3}
MODELS = {
    "resnet18": ({}, floats(2, 3, 32, 32)),
    "resnet50": ({}, floats(2, 3, 32, 32)),
    "squeezenet": ({}, floats(2, 3, 32, 32)),
    "deepspeech2": ({"frequencies": 21, "hidden_size": 8, "num_layers": 1}, floats(2, 21, 24), integers(2)),
    "gpt2": ({"vocab_size": 5, "n_embd": 4, "n_layer": 1, "n_head": 2}, integers(2, 3), integers(2, 3)),
    "bert": ({"vocab_size": 5, **SMALL}, integers(2, 3), integers(2, 3)),
    "vit": ({"image_size": 8, "patch_size": 4, **SMALL}, floats(2, 3, 8, 8)),
}


def apply(f, arguments, options):
    return f(*arguments, **options)


def test_nothing_is_left_out():
    containers = {"Module", "ModuleDict", "ModuleList"}
    assert {name for name in nn.__all__ if name[0].isupper()} == LAYERS.keys() | containers
    functions = {name for name in nn.__all__ if name[0].islower() and name not in ACTIVATIONS}
    assert functions == {name for name, *_ in FUNCTIONS} | {"init", "utils"}
    assert {name for name in optim.__all__ if name[0].isupper()} == OPTIMISERS.keys()
    assert set(zoo.__all__) == MODELS.keys()


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    made_from, *arguments = LAYERS[name]
    layer = getattr(nn, name)(*made_from)
    options = {"lengths": integers(4)} if name in ("RNN", "GRU", "LSTM") else MASKS if "Attention" in name else {}
    stage_with_free_sizes(apply, layer, tuple(arguments), options)
    if name.startswith(("BatchNorm", "Dropout")):
        stage_with_free_sizes(apply, layer.eval(), tuple(arguments), options)


@pytest.mark.parametrize("name, arguments, options", FUNCTIONS)
def test_function(name, arguments, options):
    stage_with_free_sizes(apply, getattr(nn, name), arguments, options)


@pytest.mark.parametrize("name", OPTIMISERS)
def test_optimiser(name):
    def step(model, optimizer, tokens):
        grads = lantern.grad(lambda model: np.sum(model(tokens)))(model)
        nn.utils.clip_grad_norm_(grads, 1.0)
        optimizer.update(model, grads)
        return optimizer.lr

    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 3, bias=False))
    schedule = optim.warmup(optim.cosine_decay(0.1, 10), 2)
    stage_with_free_sizes(step, model, getattr(optim, name)(model, schedule, **OPTIMISERS[name]), integers(2))


@pytest.mark.parametrize("name", MODELS)
def test_model(name):
    options, *arguments = MODELS[name]
    model = getattr(zoo, name)(**options)
    if name.startswith("resnet"):  # the later stages repeat the blocks of these two
        model.layer1, model.layer2 = model.layer1[:2], model.layer2[:1]
        model.layer3 = model.layer4 = nn.Identity()
    stage_with_free_sizes(apply, model, tuple(arguments), {})
