"""SqueezeNet 1.1 (Iandola and others, 2016)."""

from __future__ import annotations

import math

import numpy as np

from lantern import nn
from lantern.nn.randomness import normal, uniform
from lantern.zoo.weights import Source, classifier


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1, padding: int = 0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding)
    layer.weight = uniform(layer.weight.shape, math.sqrt(6 / (inputs * size * size)), np.float32)
    layer.bias = np.zeros(outputs, np.float32)
    return layer


class Fire(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.squeeze = _convolution(inputs, width, 1)
        self.expand1x1 = _convolution(width, 4 * width, 1)
        self.expand3x3 = _convolution(width, 4 * width, 3, padding=1)

    def forward(self, x: np.ndarray) -> np.ndarray:
        x = nn.relu(self.squeeze(x))
        return np.concatenate([nn.relu(self.expand1x1(x)), nn.relu(self.expand3x3(x))], axis=1)


class SqueezeNet(nn.Module):
    """What `squeezenet` returns: its `features` and then its `classifier`, with torchvision's names."""

    def __init__(self, num_classes: int, dropout: float) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(_convolution(3, 64, 3, stride=2), nn.ReLU()),
            *(nn.MaxPool2d(3, 2, ceil_mode=True), Fire(64, 16), Fire(128, 16)),
            *(nn.MaxPool2d(3, 2, ceil_mode=True), Fire(128, 32), Fire(256, 32)),
            *(nn.MaxPool2d(3, 2, ceil_mode=True), Fire(256, 48), Fire(384, 48), Fire(384, 64), Fire(512, 64)),
        )
        last = _convolution(512, num_classes, 1)
        last.weight = normal(last.weight.shape, 0.01, np.float32)
        self.classifier = nn.Sequential(nn.Dropout(dropout), last, nn.ReLU())

    def forward(self, images: np.ndarray) -> np.ndarray:
        return np.mean(self.classifier(self.features(images)), (2, 3))


def squeezenet(num_classes: int | None = None, *, dropout: float = 0.5, pretrained: Source = None) -> SqueezeNet:
    """SqueezeNet 1.1, which maps images shaped (batch, 3, height, width) to logits. It starts in training mode.

    Images are at least 17 by 17. By default it has 1000 classes, or those of the `pretrained` weights. With another
    `num_classes`, the last layer starts anew.
    """
    return classifier(lambda classes: SqueezeNet(classes, dropout), "classifier.1", num_classes, pretrained)
