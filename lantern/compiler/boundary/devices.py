"""Which device a call's arrays are on, and so its program. Staging shows each array here, and asks no more."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from lantern import arrays


class OnOtherDevice(Exception):
    """An array is on a device other than the CPU, so the whole program will be."""

    def __init__(self, device: str) -> None:
        self.device = device


class OnWorkers(Exception):
    """An input's rows are divided among workers, so the whole program will be."""

    def __init__(self, count: int) -> None:
        self.count = count


@dataclass
class Device:
    name: str = "cpu"
    takes_examples: bool = False  # whether NumPy's arrays stand for those of the device
    ordinals: set[int] = field(default_factory=set)  # of the GPUs on which it has met arrays

    def admit(self, array: Any, what: str, may_be_mirrored: bool) -> None:
        if arrays.is_on_gpu(array):
            if self.name != "cuda":
                raise OnOtherDevice("cuda")
            self.ordinals.update([array.device.id] if array.size else [])
        elif self.mirrors(array) and not (may_be_mirrored or self.takes_examples):
            raise ValueError(
                f"the arrays of this call are on mixed devices: {what} is on the CPU, and others are on a GPU;"
                ' move it with `lantern.to_device(..., "cuda")`'
            )

    def mirrors(self, array: Any) -> bool:
        """Whether each call must copy it to the device and back."""
        return self.name == "cuda" and not arrays.is_on_gpu(array)


# What a program on workers says of a result in place of its split axis, and in place of the input whose rows it has.
WHOLE, POINTERS, NEW_DEALING = -1, -2, -1
