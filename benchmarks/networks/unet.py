"""One step of Adam on a U-Net that predicts the noise in 8 images of 32 by 32."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

import lantern
from benchmarks.networks.rivals import Run, in_lantern, in_torch, with_weights_of
from lantern import nn, optim

IMAGES, NOISE = np.random.default_rng(0).standard_normal((2, 8, 3, 32, 32), np.float32)


def new_model(layers: Any) -> Any:
    def double(inputs: int, outputs: int) -> Any:
        return layers.Sequential(
            *(layers.Conv2d(inputs, outputs, 3, padding=1), layers.GroupNorm(8, outputs), layers.SiLU()),
            *(layers.Conv2d(outputs, outputs, 3, padding=1), layers.GroupNorm(8, outputs), layers.SiLU()),
        )

    lantern.manual_seed(0)
    down = {"down1": double(3, 32), "down2": double(32, 64), "middle": double(64, 128), "pool": layers.MaxPool2d(2)}
    grow = {"grow2": layers.ConvTranspose2d(128, 64, 2, 2), "grow1": layers.Upsample(scale_factor=2)}
    up = {"up2": double(128, 64), "up1": double(96, 32), "out": layers.Conv2d(32, 3, 1)}
    return layers.ModuleDict(down | grow | up)


def objective(model: Any, images: Any, noise: Any, join: Any) -> Any:
    first = model.down1(images + noise)
    second = model.down2(model.pool(first))
    y = model.up2(join([model.grow2(model.middle(model.pool(second))), second], 1))
    return ((model.out(model.up1(join([model.grow1(y), first], 1))) - noise) ** 2).mean()


@lantern.diff
def step(model: nn.Module, optimizer: optim.Adam, images: np.ndarray, noise: np.ndarray) -> float:
    loss, grads = lantern.value_and_grad(objective)(model, images, noise, np.concatenate)
    optimizer.update(model, grads)
    return loss


def ours() -> Run:
    optimizer = optim.Adam(model := new_model(nn), 1e-4)
    return lambda: step(model, optimizer, IMAGES, NOISE)


def theirs(torch: Any, compiled: Any, channels_last: bool = False) -> Run:
    layout = torch.channels_last if channels_last else torch.contiguous_format
    model = with_weights_of(new_model(nn), new_model(torch.nn), torch).to(memory_format=layout)
    optimizer, loss_of = torch.optim.Adam(model.parameters(), 1e-4, fused=True), compiled(objective)
    images, noise = (torch.from_numpy(x).contiguous(memory_format=layout) for x in (IMAGES, NOISE))

    def run() -> float:
        (loss := loss_of(model, images, noise, torch.cat)).backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return run


RIVALS = in_lantern(ours) | in_torch(theirs) | in_torch(partial(theirs, channels_last=True), "PyTorch, channels last")
