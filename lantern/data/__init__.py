"""Batches for training, and readers of images and audio."""

from lantern.data.audio import read_audio
from lantern.data.batching import TensorDataset, pad_sequence
from lantern.data.images import ImageFolder, read_image
from lantern.data.loader import DataLoader
from lantern.data.samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from lantern.hints import not_in_package as _not_in_package

__all__ = [
    "BatchSampler",
    "DataLoader",
    "ImageFolder",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "pad_sequence",
    "read_audio",
    "read_image",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> object:
    raise _not_in_package(__name__, name)
