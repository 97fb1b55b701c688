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
