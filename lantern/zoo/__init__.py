"""Well-known models. Their parameters have the names that torchvision, timm and transformers give them.

`pretrained` is a safetensors file, a folder that holds `model.safetensors`, or the name of a Hugging Face repository,
which needs the `hub` extra. Without it, the weights are random.
"""

from lantern.compiler.stage.rules import declare as _declare
from lantern.zoo.berts import bert
from lantern.zoo.deepspeech import deepspeech2
from lantern.zoo.gpts import gpt2
from lantern.zoo.resnets import resnet18, resnet50
from lantern.zoo.squeezenets import squeezenet
from lantern.zoo.vits import vit

__all__ = ["bert", "deepspeech2", "gpt2", "resnet18", "resnet50", "squeezenet", "vit"]

_declare(package=__name__, compiled=True)


def __dir__() -> list[str]:
    return __all__
