"""Makes the layers that a configuration names, and gives them their weights. It imports and calls nothing by name."""

from __future__ import annotations

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from lantern.keras import wiring
from lantern.keras.files import Saved
from lantern.keras.layers import LAYERS, operations
from lantern.keras.layers.activations import Activation
from lantern.keras.layers.base import Layer, Weight, dtype_of
from lantern.keras.network import Network
from lantern.keras.wiring import Config, name_of, plain

_MODELS = "Sequential", "Functional", "Model"
# These shape only how Keras starts a layer, penalises it or runs it.
_IGNORED = re.compile(
    r"name|trainable|dtype|seed|autocast|batch_input_shape|input_length|implementation|unroll|use_cudnn|unit_forget_bias"
    r"|flash_attention|synchronized|fused|renorm_momentum|(query|key|value)_shape|.*_(initializer|regularizer|constraint)"
)


class _Refusal(ValueError):
    """It names its layer already."""


class _Made(NamedTuple):
    layer: Layer
    dtype: np.dtype
    is_trainable: bool
    parts: dict[str, _Made]  # by their paths in an archive
    name: str


def assemble(saved: Saved) -> Network:
    if not isinstance(saved.config, dict) or saved.config.get("class_name") not in _MODELS:
        kind = saved.config.get("class_name") if isinstance(saved.config, dict) else None
        raise ValueError(f"it is a {kind}, and only Sequential and Functional models can be loaded")
    root = _Assembler(saved.version, saved.config).make(saved.config, True)
    if saved.is_archive:
        _fill_by_paths(root, "", saved, set())
    else:
        for part in root.parts.values():
            _fill_in_order(part, saved)
    if unread := sorted(name for name in saved.unread if name.startswith(("layers/", "model_weights/"))):
        raise ValueError(f"no layer takes its weight {unread[0]!r}")
    assert isinstance(root.layer, Network)
    return root.layer


class _Assembler:
    def __init__(self, version: tuple[int, ...], root: Config) -> None:
        self.version, self.known = version, dict[Any, _Made]()
        self.is_all_frozen = isinstance(root.get("config"), dict) and not root["config"].get("trainable", True)

    def make(self, entry: Config, is_trainable: bool) -> _Made:
        what = "a layer"
        try:
            kind, config = entry["class_name"], entry["config"]
            config = {"layers": config, "name": "sequential"} if isinstance(config, list) else config
            what = f"the {kind} {config.get('name')!r}"
            # Keras marks a layer that several models share, though not always where it first comes.
            mark, name = entry.get("shared_object_id"), (kind, config.get("name"))
            made = None if mark is None else self.known.get(mark) or self.known.pop(name, None)
            made = made or self.make_new(entry, config, is_trainable and bool(config.get("trainable", True)))
            self.known[name if mark is None else mark] = made
            return made
        except _Refusal:
            raise
        except ValueError as error:
            raise _Refusal(f"{what}: {error}") from None
        except (KeyError, TypeError, AttributeError, IndexError, StopIteration, OverflowError) as error:
            raise _Refusal(f"the configuration of {what} is damaged: {error!r}") from error

    def make_new(self, entry: Config, config: Config, is_trainable: bool) -> _Made:
        kind, module, parts = entry["class_name"], entry.get("module") or "keras", dict[str, _Made]()
        if kind in ("Lambda", "TFOpLambda"):
            raise ValueError("it holds code, which is never run; use Keras's own layers in its place")
        is_operation = (
            ".ops." in module if "module" in entry else "trainable" not in config and kind in operations.FUNCTIONS
        )
        known = operations.FUNCTIONS if is_operation else {*LAYERS, *_MODELS}
        if module.partition(".")[0] not in ("keras", "tf_keras") or kind not in known:
            raise ValueError("this kind of layer is not supported")
        layer: Layer
        if is_operation:
            layer = operations.Operation(kind, {name: plain(x) for name, x in config.items() if name != "name"})
        elif kind in _MODELS:
            layer = self.network(config, kind == "Sequential", is_trainable, parts)
        else:
            layer = LAYERS[kind](**self.options(LAYERS[kind], config, is_trainable, parts))
        # From Keras 3 on, a trainable layer in a frozen inner model is trained.
        is_trained = is_trainable if self.version < (3,) else config.get("trainable", True) and not self.is_all_frozen
        layer._frozen = not is_trained
        return _Made(layer, dtype_of(config.get("dtype")), is_trainable, parts, str(config.get("name")))

    def network(self, config: Config, is_sequential: bool, is_trainable: bool, parts: dict[str, _Made]) -> Network:
        layers, counts = dict[str, Layer](), Counter[str]()
        for entry in (each for each in config["layers"] if each["class_name"] != "InputLayer"):
            if name_of(entry) in layers:
                raise ValueError(f"two of its layers are named {name_of(entry)!r}")
            layers[name_of(entry)] = (made := self.make(entry, is_trainable)).layer
            if not isinstance(made.layer, operations.Operation):
                stem = _snake_case(entry["class_name"])
                parts[f"layers/{stem}{f'_{counts[stem]}' * bool(counts[stem])}"] = made
                counts[stem] += 1
        if is_sequential:
            return Network(layers, wiring.of_sequential(config["layers"], layers))
        graph = wiring.of_functional(config, layers)
        is_overruled = (3,) <= self.version < (3, 16)  # there, the mode of the model replaces that of each call
        return Network(layers, graph, () if is_overruled else wiring.always_in_inference(graph))

    def options(self, kind: type[Layer], config: Config, is_trainable: bool, parts: dict[str, _Made]) -> Config:
        """An option that Lantern does not know is refused, unless it is switched off."""
        known, options = inspect.signature(kind).parameters, dict[str, Any]()
        for name, value in kind.completed(config, self.version).items():
            if name in known and name.endswith("activation"):
                options[name] = self.activation(value)
            elif name in kind.inner_layers:
                parts[kind.inner_layers[name]] = made = self.make(value, is_trainable)
                options[name] = made.layer
            elif name in known:
                options[name] = plain(value)
            elif value and not _IGNORED.fullmatch(name):
                raise ValueError(f"its option {name}={value!r} is not supported")
        return options

    def activation(self, config: Any) -> Layer | str:
        if isinstance(config, dict) and config.get("class_name") in ("ReLU", "LeakyReLU", "ELU", "Softmax"):
            return self.make(config, True).layer
        name: Any = config.get("config") if isinstance(config, dict) else config or "linear"
        if isinstance(config, dict) and not str(config.get("module")).startswith("keras"):
            raise ValueError(f"its activation {config.get('registered_name') or name!r} is code, which is never run")
        return Activation("hard_sigmoid of Keras 2" if name == "hard_sigmoid" and self.version < (3,) else name)


def _snake_case(kind: str) -> str:
    """As Keras spells a class in the paths of an archive."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", kind).lower()


def _set(made: _Made, weight: Weight, array: np.ndarray) -> None:
    sizes = zip(array.shape, weight.shape or (), strict=False)
    if weight.shape is not None and (array.ndim != len(weight.shape) or any(b not in (None, a) for a, b in sizes)):
        raise ValueError(
            f"the {weight.name} of the layer {made.name!r} has the shape {array.shape}, not {weight.shape}"
        )
    own = np.array(array, np.int64 if weight.name == "count" else made.dtype)
    made.layer.register_buffer(weight.name, own) if weight.is_buffer else setattr(made.layer, weight.name, own)


def _fill_by_paths(made: _Made, path: str, saved: Saved, done: set[int]) -> None:
    """A layer that several models share is stored with the first."""
    if id(made.layer) not in done:
        done.add(id(made.layer))
        counts = Counter[str]()
        for weight in made.layer.expected_weights():
            _set(made, weight, saved.array(f"{path}{weight.group}vars/{counts[weight.group]}"))
            counts[weight.group] += 1
        for name, part in made.parts.items():
            _fill_by_paths(part, f"{path}{name}/", saved, done)


def _weights_within(made: _Made, done: set[int]) -> Iterator[tuple[_Made, Weight]]:
    if id(made.layer) not in done:
        done.add(id(made.layer))
        yield from ((made, weight) for weight in made.layer.expected_weights())
        for part in made.parts.values():
            yield from _weights_within(part, done)


def _fill_in_order(made: _Made, saved: Saved) -> None:
    """An HDF5 file lists all that is trained in a layer or an inner model, and then the rest."""
    wanted = sorted(_weights_within(made, set()), key=lambda pair: pair[1].is_buffer or not pair[0].is_trainable)
    if len(names := saved.listed_weights(made.name)) != len(wanted):
        raise ValueError(f"the layer {made.name!r} has {len(names)} weights, and needs {len(wanted)}")
    for (owner, weight), name in zip(wanted, names, strict=True):
        _set(owner, weight, saved.array(name))
