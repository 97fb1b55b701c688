"""A name from PyTorch or JAX raises `AttributeError` with a hint, and nothing else about attributes changes."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas
import pytest

import lantern
from lantern import data, nn, optim

MODEL = nn.Linear(2, 2)
OPTIMIZER = optim.Adam(MODEL)


@pytest.mark.parametrize(
    "owner, name, hint",
    [
        (lantern, "jit", "lantern.diff"),
        (lantern, "no_grad", "lantern.stop_gradient"),
        (data, "Dataset", "__getitem__"),
        (nn, "MSELoss", "losses are functions"),
        (nn, "Parameter", "any float array"),
        (optim, "lr_scheduler", "optim.cosine_decay"),
        (MODEL, "to", "lantern.to_device"),
        (OPTIMIZER, "step", r"update\(model, grads\)"),
        (OPTIMIZER, "zero_grad", "none to clear"),
        (OPTIMIZER, "state_dict", "lantern.save"),
    ],
)
def test_a_habit_gets_a_hint(owner, name, hint):
    with pytest.raises(AttributeError, match=f"has no attribute '{name}'; .*{hint}"):
        getattr(owner, name)
    assert not hasattr(owner, name) and name not in dir(owner)
    with pytest.raises(AttributeError, match="has no attribute 'other'$"):
        _ = owner.other


def test_compiled_code_gives_the_same_hints():
    with pytest.raises(AttributeError, match="'Adam' object has no attribute 'step'; `optimizer.update"):
        lantern.diff(lambda optimizer: optimizer.step())(OPTIMIZER)
    with pytest.raises(AttributeError, match="has no attribute 'no_grad'; gradients are"):
        lantern.diff(lambda: lantern.no_grad())()
    assert lantern.diff(lambda model: (hasattr(model, "to"), getattr(model, "other", 2)))(MODEL) == (False, 2)


@pytest.mark.parametrize("use", [lambda x: 2.0 * x, lambda x: x.values, lambda x: x.sum()])
def test_the_remedy_for_pandas_is_to_convert(use):
    with pytest.raises(lantern.CompileError, match=r"call `\.to_numpy\(\)` on the Series"):
        lantern.diff(use)(pandas.Series([1.0, 2.0]))


def test_source_without_its_runtime_says_what_to_do():
    unbuilt = "import sys; sys.modules['lantern._runtime'] = None; import lantern"
    error = subprocess.run([sys.executable, "-c", unbuilt], capture_output=True, text=True).stderr
    assert "lacks the compiled runtime" in error and "pip install -e ." in error


class Defaults:
    def __getattr__(self, name):
        if name != "scale":
            raise AttributeError(name)
        return 3.0


class Mixed(nn.Module, Defaults):
    def forward(self, x):
        return self.scale * x


class Wrapping(nn.Module):
    def __init__(self):
        super().__init__()
        self.to, self.inner = np.ones(2), Defaults()

    def __getattr__(self, name):
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(self.inner, name)

    def forward(self, x):
        return self.scale * x * self.to


class Misspelt(nn.Module):
    @property
    def cuda(self):
        return self.devise


@pytest.mark.parametrize("cls", [Mixed, Wrapping])
def test_a_models_own_attributes_and_fallbacks_come_first(cls):
    assert cls().scale == 3.0 and cls()(np.ones(2)).tolist() == [3.0, 3.0]


def test_an_error_inside_a_property_is_not_hidden():
    with pytest.raises(AttributeError, match="has no attribute 'devise'$"):
        _ = Misspelt().cuda


def test_models_and_optimisers_can_be_copied_and_pickled():
    for model, optimizer in copy.deepcopy((MODEL, OPTIMIZER)), pickle.loads(pickle.dumps((MODEL, OPTIMIZER))):
        assert np.array_equal(model.weight, MODEL.weight) and optimizer.lr == OPTIMIZER.lr
