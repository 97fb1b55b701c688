"""Residual networks (He, Zhang, Ren and Sun, 2015), with the stride on the 3 by 3 convolution as in torchvision."""

from __future__ import annotations

import math

import numpy as np

from lantern import nn
from lantern.nn.randomness import normal
from lantern.zoo.weights import Source, classifier


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
    layer.weight = normal(layer.weight.shape, math.sqrt(2 / (outputs * size * size)), np.float32)
    return layer


def _shortcut(inputs: int, outputs: int, stride: int) -> nn.Module:
    if stride == 1 and inputs == outputs:
        return nn.Identity()
    return nn.Sequential(_convolution(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    expansion = 1

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(inputs, width, 3, stride), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _convolution(width, width, 3), nn.BatchNorm2d(width)
        self.downsample = _shortcut(inputs, width, stride)

    def forward(self, x: np.ndarray) -> np.ndarray:
        y = nn.relu(self.bn1(self.conv1(x)))
        return nn.relu(self.bn2(self.conv2(y)) + self.downsample(x))


class Bottleneck(nn.Module):
    expansion = 4

    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _convolution(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = _convolution(width, 4 * width, 1), nn.BatchNorm2d(4 * width)
        self.downsample = _shortcut(inputs, 4 * width, stride)

    def forward(self, x: np.ndarray) -> np.ndarray:
        y = nn.relu(self.bn1(self.conv1(x)))
        y = nn.relu(self.bn2(self.conv2(y)))
        return nn.relu(self.bn3(self.conv3(y)) + self.downsample(x))


class ResNet(nn.Module):
    """What `resnet18` and `resnet50` return. It maps images shaped (batch, 3, height, width) to logits."""

    def __init__(self, block: type[BasicBlock | Bottleneck], depths: tuple[int, ...], num_classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _convolution(3, 64, 7, stride=2), nn.BatchNorm2d(64)
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        stages, inputs = [], 64
        for depth, width, stride in zip(depths, (64, 128, 256, 512), (1, 2, 2, 2), strict=True):
            first, inputs = block(inputs, width, stride), width * block.expansion
            stages.append(nn.Sequential(first, *(block(inputs, width, 1) for _ in range(depth - 1))))
        self.layer1, self.layer2, self.layer3, self.layer4 = stages
        self.fc = nn.Linear(inputs, num_classes)

    def features(self, images: np.ndarray) -> np.ndarray:
        """The input of the last layer `fc`, with one row for each image."""
        x = self.maxpool(nn.relu(self.bn1(self.conv1(images))))
        return np.mean(self.layer4(self.layer3(self.layer2(self.layer1(x)))), (2, 3))

    def forward(self, images: np.ndarray) -> np.ndarray:
        return self.fc(self.features(images))


def resnet18(num_classes: int | None = None, *, pretrained: Source = None) -> ResNet:
    """ResNet-18, which maps images shaped (batch, 3, height, width) to logits. It starts in training mode.

    By default it has 1000 classes, or those of the `pretrained` weights, such as `"timm/resnet18.a1_in1k"`. With
    another `num_classes`, the last layer starts anew.
    """
    return classifier(lambda classes: ResNet(BasicBlock, (2, 2, 2, 2), classes), "fc", num_classes, pretrained)


def resnet50(num_classes: int | None = None, *, pretrained: Source = None) -> ResNet:
    """ResNet-50, which maps images shaped (batch, 3, height, width) to logits. It starts in training mode.

    By default it has 1000 classes, or those of the `pretrained` weights, such as `"timm/resnet50.a1_in1k"`. With
    another `num_classes`, the last layer starts anew.
    """
    return classifier(lambda classes: ResNet(Bottleneck, (3, 4, 6, 3), classes), "fc", num_classes, pretrained)
