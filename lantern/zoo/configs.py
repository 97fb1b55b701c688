"""What the transformers share: the `config.json` beside published weights, and their first weights."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping
from types import SimpleNamespace
from typing import Any

from lantern import nn, storage
from lantern.zoo.weights import M, Source, file_of

Config = SimpleNamespace

_TANH_GELU = functools.partial(nn.GELU, "tanh")
_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh"), _TANH_GELU),
    **{"gelu": nn.GELU, "relu": nn.ReLU, "silu": nn.SiLU, "swish": nn.SiLU, "tanh": nn.Tanh},
}


def configure(
    pretrained: Source, defaults: Mapping[str, Any], fixed: Mapping[str, Any], given: Mapping[str, Any]
) -> Config:
    """The settings in `defaults`, as the file and then the caller change them. Those in `fixed` must not differ."""
    if unknown := sorted(given.keys() - defaults.keys()):
        raise TypeError(f"{fixed['model_type']} has no setting {unknown[0]!r}; it has {', '.join(defaults)}")
    stored = {}
    if pretrained is not None and (path := file_of(pretrained, "config.json")).exists():
        try:
            stored = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{path} is not a model's configuration: {error}") from None
    for name, value in fixed.items():
        if stored.get(name) not in (None, value):
            raise ValueError(f"{pretrained} has {name}={stored[name]!r}, and only {value!r} is supported here")
    return Config(**{name: given.get(name, stored.get(name, value)) for name, value in defaults.items()})


def activation(name: str) -> nn.Module:
    if name not in _ACTIVATIONS:
        raise ValueError(f"the activation {name!r} is not supported; there are {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[name]()


def published_state(pretrained: Source, body: str) -> dict[str, Any]:
    """Without the prefix of the model's `body`, which a file has only if it also holds a head."""
    assert pretrained is not None

    def renamed(name: str) -> str:
        name = name.removeprefix(f"{body}.")
        return name.replace("LayerNorm.gamma", "LayerNorm.weight").replace("LayerNorm.beta", "LayerNorm.bias")

    return {renamed(name): array for name, array in storage.load(file_of(pretrained)).items()}


def drawn(model: M, deviation: float) -> M:
    """Normal weights and zero biases, as transformers starts them."""
    for name, array in model.named_parameters():
        if name.endswith("bias"):
            nn.init.zeros_(array)
        elif array.ndim > 1:
            nn.init.normal_(array, std=deviation)
    for table in model.modules():
        if isinstance(table, nn.Embedding) and table.padding_idx is not None:
            table.weight[table.padding_idx] = 0
    return model
