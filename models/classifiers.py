"""What the classifiers share: preparing batches of images, and scoring."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from lantern import nn
from models import runs
from models.devices import beside

Batch = tuple[np.ndarray, np.ndarray]  # images shaped (batch, channels, height, width), and their labels


def standardised(batch: Batch, mean: tuple[float, ...], deviation: tuple[float, ...]) -> Batch:
    """Takes bytes, or floats from 0 to 1. The statistics are those of each channel, on the latter scale."""
    images, labels = batch
    pixels = images / np.float32(255) if images.dtype == np.uint8 else images
    centre, spread = (np.array(each, np.float32)[:, None, None] for each in (mean, deviation))
    return np.ascontiguousarray((pixels - centre) / spread), labels


def flipped_at_random(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random((len(images), 1, 1, 1)) < 0.5, images[..., ::-1], images)


def evaluator(
    held_out: Any, batch_size: int, transform: Callable[[Batch], Batch] | None = None
) -> Callable[[Any], runs.Scores]:
    def evaluate(model: nn.Module) -> runs.Scores:
        batches = runs.held_out_batches(held_out, batch_size, transform=transform)
        classify = beside(model, model)
        parts = [(classify(images)[:count], labels[:count]) for (images, labels), count in batches]
        logits, labels = map(np.concatenate, zip(*parts, strict=True))
        return {"loss": nn.cross_entropy(logits, labels), "accuracy": np.mean(logits.argmax(1) == labels)}

    return evaluate
