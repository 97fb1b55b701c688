"""Reads from a model's configuration which layer is called on what."""

from __future__ import annotations

import graphlib
import inspect
from collections import defaultdict
from typing import Any

from lantern.keras.layers.base import Layer, dtype_of
from lantern.keras.network import Network, masks_of

Config = dict[str, Any]


def name_of(entry: Config) -> str:
    return str(entry.get("name") or entry["config"]["name"])


def _input(config: Config, name: str, key: str) -> Config:
    if config.get("sparse") or config.get("ragged") or config.get("optional"):
        raise ValueError(f"the input {name!r} is sparse, ragged or optional, which is not supported")
    shape = config.get("batch_shape") or config.get("batch_input_shape")
    sizes = None if shape is None else [None if size is None else int(size) for size in plain(shape)]
    return {"name": name, "key": key, "shape": sizes, "dtype": dtype_of(config.get("dtype")).name}


def plain(value: Any) -> Any:
    """Keras marks its tuples and arrays."""
    if isinstance(value, dict) and value.get("class_name") in ("__tuple__", "__numpy__", "__tensor__"):
        inner = value.get("items", value.get("config"))
        return plain(inner["value"] if isinstance(inner, dict) else inner)
    return list(map(plain, value)) if isinstance(value, list) else value


def _step(name: str, layer: Layer, key: str, args: list[Any], kwargs: Config) -> Config:
    """Gives the layer the masks that its `forward` asks for, as Keras does."""
    if training := kwargs.pop("training", None):
        raise ValueError(f"the layer {name!r} is called with training=True, which is not supported")
    kwargs = {key: x for key, x in kwargs.items() if x is not None and not (key == "mask" and not _keys_in(x))}
    signature = inspect.signature(layer.forward)
    if not args:
        first = next(iter(signature.parameters))
        args = [kwargs.pop(first if first in kwargs else next(iter(kwargs)))]
    mask = kwargs.get("mask") or masks_of(args[0])
    if "mask" not in signature.parameters:
        kwargs.pop("mask", None)
    elif not _keys_in([*args[1:], *kwargs.values()]):  # so a recurrent layer with a first state gets none
        kwargs["mask"] = mask
    try:
        given = {} if isinstance(layer, Network) else signature.bind(*args, **kwargs).arguments
    except TypeError as error:
        raise ValueError(f"the layer {name!r} is called in a way that is not supported: {error}") from None
    asked = [each for each in given if f"{each}_mask" in signature.parameters and f"{each}_mask" not in given]
    kwargs |= {f"{each}_mask": masks_of(given[each]) for each in asked}
    used_up = _keys_in([given[each] for each in asked]) if layer.uses_up_masks else []
    step = {"layer": name, "key": key, "args": args, "kwargs": kwargs, "mask": mask}
    return step | {"needed": [], "used_up": used_up, "is_inference": training is False}


def always_in_inference(wiring: Config) -> tuple[str, ...]:
    """The layers that are called with `training=False`."""
    said, others = ({x["layer"] for x in wiring["steps"] if x["is_inference"] is flag} for flag in (True, False))
    if said & others:
        raise ValueError(f"only some calls of the layer {min(said & others)!r} have training=False")
    return tuple(sorted(said))


def of_sequential(entries: list[Config], layers: dict[str, Layer]) -> Config:
    """A model from Keras 2 may give the input's shape with its first layer."""
    first, last = entries[0], "input:0:0"
    name = name_of(first) if first["class_name"] == "InputLayer" else "input"
    inputs, steps = [_input(first["config"], name, last)], []
    for number, (name, layer) in enumerate(layers.items()):
        steps.append(_step(name, layer, str(number), [{"tensor": last}], {}))
        last = f"{number}:0"
    return {"inputs": inputs, "steps": steps, "outputs": {"tensor": last}}


class _Graph:
    def __init__(self, entries: list[Config]) -> None:
        self.entries = {name_of(entry): entry for entry in entries}
        self.references: list[tuple[str, int, int, Config]] = []  # a layer, its call and its result, and where they go

    def reference(self, layer: str, node: int, result: int) -> Config:
        if layer not in self.entries:
            raise ValueError(f"it refers to a layer {layer!r} that it does not have")
        self.references.append((layer, int(node), int(result), found := dict[str, Any]()))
        return found

    def argument(self, value: Any) -> Any:
        value = plain(value)
        if isinstance(value, list):
            is_reference = len(value) in (3, 4) and [type(each) for each in value[:3]] == [str, int, int]
            return self.reference(*value[:3]) if is_reference else list(map(self.argument, value))
        if not isinstance(value, dict):
            return value
        match value.get("class_name"):
            case "__keras_tensor__":
                return self.reference(*value["config"]["keras_history"])
            case "__slice__":
                return {"slice": [value["config"][bound] for bound in ("start", "stop", "step")]}
            case "__ellipsis__":
                return {"ellipsis": 0}
            case None:
                return {"dict": {name: self.argument(each) for name, each in value.items()}}
        raise ValueError(f"a layer is given a {value['class_name']}, which is not supported")

    def call(self, node: Any) -> tuple[list[Any], Config]:
        if isinstance(node, dict) and "args" in node:
            args, kwargs = self.argument(node["args"]), node.get("kwargs", {})
        else:  # Keras 2 lists the tensors of the first argument, each with all the keywords
            first, listed = self.argument(node), node if isinstance(node, list) else list(node.values())
            args, kwargs = [first[0] if isinstance(first, list) and len(first) == 1 else first], dict(*listed[0][3:])
        return args, {name: self.argument(each) for name, each in kwargs.items()}

    def resolve(self) -> None:
        """Keras may count the construction of an inner model as its first call."""
        firsts = defaultdict(list)
        for layer, node, _, _ in self.references:
            firsts[layer].append(node)
        for layer, node, result, found in self.references:
            calls = max(len(self.entries[layer].get("inbound_nodes") or ()), 1)
            number = 0 if calls == 1 else node - (max(firsts[layer]) == calls)
            if not 0 <= number < calls:
                raise ValueError(f"it refers to a call of the layer {layer!r} that it does not have")
            found["tensor"] = f"{layer}:{number}:{result}"


def _keys_in(wiring: Any) -> list[str]:
    if (
        isinstance(wiring, dict)
        and wiring.keys() & {"tensor", "mask"}
        and isinstance(key := next(iter(wiring.values())), str)
    ):
        return [key]
    parts = wiring.values() if isinstance(wiring, dict) else wiring if isinstance(wiring, list) else ()
    return [key for part in parts for key in _keys_in(part)]


def of_functional(config: Config, layers: dict[str, Layer]) -> Config:
    graph = _Graph(config["layers"])
    calls = {
        (name, number): graph.call(node)
        for name in layers
        for number, node in enumerate(graph.entries[name]["inbound_nodes"])
    }
    given, outputs = graph.argument(config["input_layers"]), graph.argument(config["output_layers"])
    graph.resolve()
    keys = sorted(given["dict"].items()) if "dict" in given else [(None, {"tensor": key}) for key in _keys_in(given)]
    inputs = []
    for alias, reference in keys:
        name = reference["tensor"].rsplit(":", 2)[0]
        inputs.append(_input(graph.entries[name]["config"], alias or name, reference["tensor"]))
    steps = {f"{name}:{n}": _step(name, layers[name], f"{name}:{n}", *call) for (name, n), call in calls.items()}
    uses = {key: _keys_in([step["args"], list(step["kwargs"].values()), step["mask"]]) for key, step in steps.items()}
    for key in {*_keys_in(outputs), *(key for used in uses.values() for key in used)} - {x["key"] for x in inputs}:
        if (maker := key.rpartition(":")[0]) not in steps:
            raise ValueError(f"nothing in it gives the tensor {key!r}")
        steps[maker]["needed"] = sorted([*steps[maker]["needed"], key])
    sources = {key: [each.rpartition(":")[0] for each in used] for key, used in uses.items()}
    ordered = [steps[key] for key in _keras_order([key.rpartition(":")[0] for key in _keys_in(outputs)], sources)]
    return {
        "inputs": inputs,
        "steps": ordered,
        "outputs": outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs,
    }


def _keras_order(outputs: list[str], sources: dict[str, list[str]]) -> list[str]:
    """The calls that are furthest from the outputs go first. The order matters, since attention uses up masks."""
    try:
        graphlib.TopologicalSorter(sources).prepare()
    except graphlib.CycleError as error:
        raise ValueError(f"its layers form a cycle, through {error.args[1][0]!r}") from None
    finished, pending = dict[str, None](), [(key, False) for key in reversed(outputs)]
    while pending:
        key, is_ready = pending.pop()
        if is_ready:
            finished[key] = None
        elif key in sources and key not in finished:
            pending += [(key, True), *((each, False) for each in reversed(sources[key]))]
    depths, of_layers = dict[str, int](), dict[str, int]()
    for key in reversed(finished):
        layer = key.rpartition(":")[0]
        depths[key] = of_layers[layer] = max(depths.get(key, 0), of_layers.get(layer, 0))
        depths |= {each: max(depths.get(each, 0), depths[key] + 1) for each in sources[key] if each in sources}
    return sorted(depths, key=lambda key: -depths[key])
