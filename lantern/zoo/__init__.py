"""Well-known models. Their parameters have the names that torchvision and timm give them."""

from lantern.compiler.stage.rules import declare as _declare
from lantern.zoo.deepspeech import deepspeech2
from lantern.zoo.resnets import resnet18, resnet50
from lantern.zoo.squeezenets import squeezenet

__all__ = ["deepspeech2", "resnet18", "resnet50", "squeezenet"]

_declare(package=__name__, compiled=True)
