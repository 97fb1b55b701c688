"""The vision transformer (Dosovitskiy and others, 2020), with the names of its published weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from lantern import nn
from lantern.nn.options import for_each_axis
from lantern.zoo.configs import Config, activation, configure, drawn, published_state
from lantern.zoo.encoders import Dense, SelfAttention
from lantern.zoo.weights import Source, loaded

_DEFAULTS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "intermediate_size": 3072,
    "hidden_act": "gelu",
    "hidden_dropout_prob": 0.0,
    "attention_probs_dropout_prob": 0.0,
    "layer_norm_eps": 1e-12,
    "image_size": 224,
    "patch_size": 16,
    "num_channels": 3,
    "qkv_bias": True,
    "initializer_range": 0.02,
}


class Embeddings(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.image_size, patch = (
            for_each_axis(name, getattr(config, name), 2) for name in ("image_size", "patch_size")
        )
        count = (self.image_size[0] // patch[0]) * (self.image_size[1] // patch[1])
        self.cls_token = np.zeros((1, 1, config.hidden_size), np.float32)
        self.position_embeddings = np.zeros((1, 1 + count, config.hidden_size), np.float32)
        projection = nn.Conv2d(config.num_channels, config.hidden_size, patch, patch)
        self.patch_embeddings = nn.ModuleDict({"projection": projection})
        self.dropout = nn.Dropout(config.hidden_dropout_prob)

    def forward(self, images: np.ndarray) -> np.ndarray:
        if images.ndim != 4 or images.shape[2:] != self.image_size:
            raise ValueError(f"the images must be (batch, channels) of {self.image_size}, but have {images.shape}")
        patches = self.patch_embeddings["projection"](images).transpose((0, 2, 3, 1)).copy()
        batch, rows, columns, width = patches.shape
        tokens = [np.broadcast_to(self.cls_token, (batch, 1, width)), patches.reshape((batch, rows * columns, width))]
        return self.dropout(np.concatenate(tokens, 1) + self.position_embeddings)


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, inner, p = config.hidden_size, config.intermediate_size, config.hidden_dropout_prob
        parts = {"attention": SelfAttention(config, config.qkv_bias), "output": Dense(width, width, nn.Dropout(p))}
        self.attention = nn.ModuleDict(parts)
        self.intermediate, self.output = (
            Dense(width, inner, activation(config.hidden_act)),
            Dense(inner, width, nn.Dropout(p)),
        )
        self.layernorm_before, self.layernorm_after = (nn.LayerNorm(width, config.layer_norm_eps) for _ in range(2))

    def forward(self, x: np.ndarray) -> np.ndarray:
        x = x + self.attention["output"](self.attention["attention"](self.layernorm_before(x)))
        return x + self.output(self.intermediate(self.layernorm_after(x)))


class Body(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embeddings = Embeddings(config)
        self.encoder = nn.ModuleDict(
            {"layer": nn.Sequential(*(Layer(config) for _ in range(config.num_hidden_layers)))}
        )
        self.layernorm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)

    def forward(self, images: np.ndarray) -> np.ndarray:
        """The hidden states of the class token and of each patch."""
        return self.layernorm(self.encoder["layer"](self.embeddings(images)))


class VisionTransformer(nn.Module):
    """What `vit` returns. It maps images shaped (batch, channels, image_size, image_size) to logits."""

    def __init__(self, config: Config, num_classes: int) -> None:
        super().__init__()
        self.vit, self.classifier = Body(config), nn.Linear(config.hidden_size, num_classes)

    def features(self, images: np.ndarray) -> np.ndarray:
        """The input of the last layer `classifier`: the hidden state of each image's class token."""
        return self.vit(images)[:, 0]

    def forward(self, pixel_values: np.ndarray) -> np.ndarray:
        return self.classifier(self.features(pixel_values))


def vit(num_classes: int | None = None, *, pretrained: Source = None, **config: Any) -> VisionTransformer:
    """A vision transformer for classifying images, by default of the base size and for 1000 classes.

    The keywords are those of transformers' `ViTConfig`. A `pretrained` model, such as `"google/vit-base-patch16-224"`,
    takes its sizes from `config.json` and starts in eval mode. With another `num_classes` than the weights have, the
    last layer starts anew.
    """
    settings = configure(pretrained, _DEFAULTS, {"model_type": "vit"}, config)
    if pretrained is None:
        return drawn(
            VisionTransformer(settings, 1000 if num_classes is None else num_classes), settings.initializer_range
        )
    stored = published_state(pretrained, "vit")
    stored_classes = len(stored["classifier.weight"]) if "classifier.weight" in stored else None
    if (classes := stored_classes if num_classes is None else num_classes) is None:
        raise ValueError(f"{pretrained} has no classifier; give `num_classes` for a new one")
    model = VisionTransformer(settings, classes)
    head = (
        stored
        if classes == stored_classes
        else drawn(nn.ModuleDict({"classifier": model.classifier}), settings.initializer_range).state_dict()
    )
    state = {f"vit.{name}": x for name, x in stored.items() if not name.startswith(("classifier.", "pooler."))}
    return loaded(
        model, state | {name: x for name, x in head.items() if name.startswith("classifier.")}, pretrained
    ).eval()
