"""First weights: drawn at random, or pretrained."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from lantern import nn, storage

M = TypeVar("M", bound=nn.Module)
Source = str | os.PathLike[str] | None
WEIGHTS = "model.safetensors"


def classifier(
    make: Callable[[int], M], head: str, num_classes: int | None, pretrained: Source, default: int = 1000
) -> M:
    """`head` is the path of the last layer, which starts anew if the weights are for another number of classes."""
    if pretrained is None:
        return make(default if num_classes is None else num_classes)
    state = storage.load(file_of(pretrained))
    if f"{head}.weight" not in state:
        raise ValueError(f"{pretrained} is for another kind of model: it has no '{head}.weight'")
    stored_classes = len(state[f"{head}.weight"])
    model = make(stored_classes if num_classes is None else num_classes)
    if num_classes not in (None, stored_classes):
        state |= {name: array for name, array in model.state_dict().items() if name.startswith(f"{head}.")}
    return loaded(model, state, pretrained)


def loaded(model: M, state: Mapping[str, Any], source: Source) -> M:
    try:
        model.load_state_dict(state)
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None
    return model


def file_of(source: str | os.PathLike[str], name: str = WEIGHTS) -> Path:
    """`source` is a safetensors file, a folder that holds one, or the name of a repository on Hugging Face."""
    path = Path(source)
    if path.exists() or not (isinstance(source, str) and re.fullmatch(r"\w[\w.-]*/[\w.-]+(?<!\.safetensors)", source)):
        return path / name if path.is_dir() else path if name == WEIGHTS else path.with_name(name)
    try:
        from huggingface_hub import hf_hub_download
    except ImportError as error:
        raise ImportError(f'downloading {source} needs huggingface_hub: pip install "lantern-ad[hub]"') from error
    return Path(hf_hub_download(source, name))
