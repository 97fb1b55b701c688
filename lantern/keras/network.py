"""The module that `load` returns."""

from __future__ import annotations

import json
from typing import Any, Self

import numpy as np

from lantern.compiler.stage.calls import call
from lantern.compiler.stage.containers import Dict
from lantern.compiler.stage.iteration import items
from lantern.compiler.stage.operators import keywords
from lantern.compiler.stage.outputs import throw
from lantern.compiler.stage.rules import declare
from lantern.compiler.stage.values import python_type
from lantern.keras.layers.base import Layer
from lantern.nn.paths import call_layer


class Network(Layer):
    """A Sequential or Functional model. `layers` has them by their Keras names.

    `_wiring` is JSON, so it is a setting. Its `steps` call the layers in order. An argument is a constant, a list, or
    one of {"tensor": key}, {"mask": key}, {"slice": bounds}, {"ellipsis": 0} and {"dict": entries}.
    """

    def __init__(self, layers: dict[str, Layer], wiring: dict[str, Any], in_inference: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.layers, self._wiring, self._in_inference = layers, json.dumps(wiring), in_inference

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self._in_inference:
            self.layers[name].eval()
        return self

    def forward(self, /, *inputs: Any, **named: Any) -> Any:
        return _run(self._wiring, self.layers, inputs, named, None)[0]

    def flow(self, mask: Any, /, *inputs: Any, **named: Any) -> tuple[Any, Any]:
        return _run(self._wiring, self.layers, inputs, named, mask)


def _filled(wiring: Any, found: dict[str, Any]) -> Any:
    """`found` has the tensors and the masks, by their keys."""
    if not isinstance(wiring, dict):
        return tuple(_filled(each, found) for each in wiring) if isinstance(wiring, list) else wiring
    ((kind, content),) = wiring.items()
    if kind == "dict":
        return Dict.of({name: _filled(each, found) for name, each in content.items()})
    return slice(*content) if kind == "slice" else ... if kind == "ellipsis" else found[kind].get(content)


def masks_of(wiring: Any) -> Any:
    if isinstance(wiring, dict) and "dict" in wiring:
        return {"dict": {name: masks_of(each) for name, each in wiring["dict"].items()}}
    if isinstance(wiring, dict):
        return {"mask": wiring["tensor"]} if "tensor" in wiring else None
    return list(map(masks_of, wiring)) if isinstance(wiring, list) else None


def _flat(x: Any) -> list[Any]:
    """As Keras counts the results of a call."""
    if isinstance(x, Dict):
        return [part for _, each in sorted(keywords(x).items()) for part in _flat(each)]
    return [part for each in x for part in _flat(each)] if isinstance(x, tuple) else [x]


def _in_order(names: list[str], given: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
    """The inputs may also come as Keras takes them, in one list or dict."""
    if len(given) == 1 and isinstance(given[0], Dict):
        return _in_order(names, (), keywords(given[0]) | named)
    if len(given) == 1 and issubclass(python_type(given[0]), list | tuple):
        parts = tuple(items(given[0]))
        is_batch = len(names) == 1 and (len(parts) != 1 or python_type(parts[0]) is not np.ndarray)
        given = given if is_batch else parts
    if sorted(named) != sorted(names[len(given) :]) or len(given) > len(names):
        got = ", ".join([f"{len(given)} by position", *map(repr, named)])
        throw(TypeError, "the model takes the inputs {}, but was given {}", ", ".join(map(repr, names)), got)
    return [*given, *(named[name] for name in names[len(given) :])]


@declare(split="none")
def _run(text: str, layers: Any, given: tuple[Any, ...], named: Any, masks: Any) -> tuple[Any, Any]:
    wiring, found = json.loads(text), {"tensor": dict[str, Any](), "mask": dict[str, Any]()}
    names = [each["name"] for each in wiring["inputs"]]
    own_masks = [None] * len(names) if masks is None else _in_order(names, (masks,), {}) if names[1:] else _flat(masks)
    for each, x, mask in zip(wiring["inputs"], _in_order(names, given, keywords(named)), own_masks, strict=True):
        shape = None if each["shape"] is None else tuple(each["shape"])
        found["tensor"][each["key"]] = call(_conformed, x, each["name"], each["dtype"], shape)
        found["mask"][each["key"]] = mask
    by_name = keywords(layers)
    for step in wiring["steps"]:
        arguments, options = _filled(step["args"], found), {key: _filled(x, found) for key, x in step["kwargs"].items()}
        results = call_layer(by_name[step["layer"]], "flow", _filled(step["mask"], found), *arguments, **options)
        found["mask"] |= dict.fromkeys(step["used_up"])
        for kind, parts in zip(found, map(_flat, results), strict=True):
            found[kind] |= {f"{step['key']}:{number}": part for number, part in enumerate(parts)}
        if missing := [key for key in step["needed"] if key not in found["tensor"]]:
            throw(ValueError, "the model's file asks for {}, which that layer does not give", missing[0])
    return _filled(wiring["outputs"], found), _filled(masks_of(wiring["outputs"]), found)


def _conformed(given: Any, name: str, dtype: str, shape: tuple[int | None, ...] | None) -> np.ndarray:
    """As in Keras, it is converted, and a last axis of one may be left out."""
    x = np.asarray(given).astype(dtype)
    if shape is None:
        return x
    if x.ndim == len(shape) - 1 and shape[-1] == 1:
        x = x[..., None]
    pairs = zip(x.shape[1:], shape[1:], strict=False)
    if x.ndim != len(shape) or not all([wanted is None or size == wanted for size, wanted in pairs]):
        raise ValueError(f"the input {name!r} must have the shape {(None, *shape[1:])}, not {x.shape}")
    return x
