"""Reads Keras's two formats: an archive of a configuration and weights, and one HDF5 file that holds both."""

from __future__ import annotations

import io
import itertools
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

MOST_COMPRESSION = 2000  # more than deflate can reach
_PARTS = "config.json", "metadata.json", "model.weights.h5"


class Saved:
    """Only hard links are followed, so nothing is read from another file."""

    def __init__(self, config: Any, version: Any, store: h5py.File, is_archive: bool) -> None:
        self.config, self.is_archive, self.items = json.loads(config), is_archive, dict[str, Any]()
        self.version = tuple(map(int, re.findall(r"\d+", _text(version))[:2]))
        store.visititems(lambda name, item: self.items.update({_canonical(name) if is_archive else name: item}))
        self.unread = {name for name, item in self.items.items() if isinstance(item, h5py.Dataset)}

    def array(self, name: str) -> np.ndarray:
        if not isinstance(stored := self.items.get(name), h5py.Dataset) or stored.shape is None:
            raise ValueError(f"its weight {name!r} is missing")
        if stored.external or stored.is_virtual or stored.nbytes > MOST_COMPRESSION * stored.id.get_storage_size():
            raise ValueError(f"the numbers of its weight {name!r} are not in the file")
        self.unread.discard(name)
        if stored.dtype == "V2":  # HDF5 has no bfloat16, which is the upper half of a float32
            return np.asarray(np.asarray(stored).view("<u2").astype(np.uint32) << 16).view(np.float32)
        if stored.dtype.kind not in "fiu":
            raise ValueError(f"its weight {name!r} holds {stored.dtype}, and not numbers")
        return np.asarray(stored)

    def listed_weights(self, layer: str) -> list[str]:
        """In an HDF5 file, those of one of the model's own layers. A long list is stored in numbered pieces."""
        attributes = self.items[group].attrs if (group := f"model_weights/{layer}") in self.items else {}
        numbered = itertools.takewhile(attributes.__contains__, map("weight_names{}".format, itertools.count()))
        keys = ["weight_names"] if "weight_names" in attributes else numbered
        return [f"{group}/{_text(name)}" for key in keys for name in attributes[key]]


def _text(stored: Any) -> str:
    return stored.decode() if isinstance(stored, bytes) else str(stored)


def _canonical(name: str) -> str:
    """Keras 2 wrote the names of private attributes, and on Windows its separator."""
    parts = name.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers").split("/")
    return "/".join(part.lstrip("_") for part in parts)


@contextmanager
def opened(path: str) -> Iterator[Saved]:
    """A file's format is known by its contents, whatever its name."""
    Path(path).stat()
    try:
        if not Path(path).is_dir() and h5py.is_hdf5(path):
            with h5py.File(path, "r", locking=False) as store:
                if "model_config" not in store.attrs:
                    raise ValueError("it holds no model, as when only weights were saved; use `model.save`")
                yield Saved(store.attrs["model_config"], store.attrs.get("keras_version", "2"), store, False)
        else:
            config, metadata, weights = _parts_of(Path(path))
            with h5py.File(io.BytesIO(weights), "r") as store:
                yield Saved(config, json.loads(metadata)["keras_version"], store, True)
    except PermissionError:
        raise
    except (OSError, EOFError, RuntimeError, KeyError, TypeError, zlib.error, zipfile.BadZipFile) as error:
        if isinstance(error, RecursionError):
            raise
        raise ValueError(f"it is damaged, or is no Keras model: {error}") from error
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"its configuration is damaged: {error}") from error


def _parts_of(path: Path) -> list[bytes]:
    if (path / "saved_model.pb").exists():
        raise ValueError("it is a TensorFlow SavedModel; save it as a `.keras` file, or convert it to ONNX")
    if path.is_dir():
        return [(path / name).read_bytes() for name in _PARTS]
    with zipfile.ZipFile(path) as archive:
        return [archive.read(name) for name in _PARTS]
