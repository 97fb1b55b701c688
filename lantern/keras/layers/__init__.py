"""Keras's layers, with its names, options and layouts of weights."""

from lantern.keras.layers import activations, attention, dense, merging, noise, norms, recurrent, shapes, windows
from lantern.keras.layers.base import Layer

_BASES = Layer, shapes.Spatial
LAYERS: dict[str, type[Layer]] = {
    name: kind
    for module in (activations, attention, dense, merging, noise, norms, recurrent, shapes, windows)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, Layer) and kind not in _BASES and not name.startswith("_")
}
