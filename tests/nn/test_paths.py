"""An error inside a model names the layer."""

import numpy as np
import pytest

import lantern
from lantern import nn
from tests.fuzz.runner import share_every_call

X = np.ones((3, 4), np.float32)


class Block(nn.Module):
    def __init__(self, rows=9, width=4):
        super().__init__()
        self.parts = {"tables": [nn.Embedding(9, 4), nn.Embedding(9, 4)], "out": nn.Linear(width, 4)}
        self.register_buffer("ids", np.array([0, 1, rows - 1]))

    def forward(self, x):
        return self.parts["out"](x + self.parts["tables"][0](self.ids * 0) + self.parts["tables"][1](self.ids))


class Stack(nn.Module):
    def __init__(self, *blocks):
        super().__init__()
        self.body = nn.Sequential(*blocks)

    def forward(self, x):
        return self.body(x)


def test_a_shape_error_has_the_path_and_the_users_lines():
    with pytest.raises(ValueError, match=r"In the layer `body.1.parts.out` \(Linear\)") as raised:
        Stack(Block(), Block(width=5))(X)
    assert "return self.body(x)" in raised.value.__notes__[0] and "lantern/nn" not in raised.value.__notes__[0]


def test_under_a_gradient_the_path_starts_at_the_users_variable():
    with pytest.raises(ValueError, match=r"`network.body.0.parts.out`"):
        lantern.grad(lambda network: network.body(X).sum())(Stack(Block(width=5)))


def test_a_refusal_has_it_too():
    with pytest.raises(lantern.CompileError, match=r"In the layer `head` \(Linear\)\nTo fix"):
        nn.Sequential({"stem": nn.ReLU(), "head": nn.Linear(4, 2)})(X.astype(float))


@pytest.mark.parametrize("keeps", [True, False])
def test_layers_that_share_their_code_keep_their_own_names(keeps, monkeypatch):
    share_every_call(monkeypatch, keeps)

    class Listed(Stack):
        def forward(self, x):
            return self.body[2](self.body[1](self.body[0](x)))

    model = Listed(Block(), Block(), Block())
    for culprit in range(3):
        model.body[culprit].ids[2] = 9
        with pytest.raises(IndexError, match=rf"`body.{culprit}.parts.tables.1` \(Embedding\)"):
            model(X)
        model.body[culprit].ids[2] = 0


def test_deep_in_a_stack_of_like_layers():
    with pytest.raises(IndexError, match=r"`body.37.parts.tables.1`"):
        Stack(*[Block(rows=10 if n == 37 else 9) for n in range(40)])(X)
