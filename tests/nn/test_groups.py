import numpy as np
import pytest
import torch

import lantern
from lantern import nn, optim
from tests.nn.twins import assert_same_state, normal, with_state_of

X = normal(5, 3)


def models():
    torch.manual_seed(0)
    theirs, ours = (lib.Sequential(lib.Linear(3, 4), lib.Tanh(), lib.Linear(4, 2)) for lib in (torch.nn, nn))
    return with_state_of(theirs.double(), ours), theirs


def groups_of(model, **options):
    """The last bias is in none."""
    return [{"params": model[0].parameters(), "lr": 0.03, **options}, {"params": [model[2].weight]}, {"params": []}]


@lantern.diff
def step(model, optimizer):
    optimizer.update(model, lantern.grad(lambda model: np.sum(model(X) ** 2))(model))


@pytest.mark.parametrize(
    ("name", "options"),
    [("AdamW", {"weight_decay": 0.5, "amsgrad": True}), ("SGD", {"momentum": 0.9}), ("Adagrad", {"lr_decay": 0.2})],
)
def test_groups_step_as_pytorchs_do_and_their_options_can_be_set(name, options):
    ours, theirs = models()
    own, peer = (
        getattr(optim, name)(groups_of(ours, **options), 0.01),
        getattr(torch.optim, name)(groups_of(theirs, **options), 0.01),
    )
    compiles = step.cache_info().compiles
    for _ in range(3):
        step(ours, own)
        peer.zero_grad()
        theirs(torch.tensor(X)).square().sum().backward()
        peer.step()
        for group in *own.param_groups, *peer.param_groups:
            group["lr"] *= 0.5
            group["weight_decay"] += 0.1
    assert_same_state(ours, theirs)
    assert step.cache_info().compiles == compiles + 1 and own.lr == 0.03 / 8


def test_a_run_with_groups_and_schedules_resumes_exactly(tmp_path):
    def start():
        model = models()[0]
        return {"model": model, "optimizer": optim.Adam(groups_of(model, eps=1e-3), optim.cosine_decay(0.1, 4))}

    step(**(whole := start()))
    lantern.save(tmp_path / "run.safetensors", whole)
    resumed = lantern.load(tmp_path / "run.safetensors", like=start())
    step(**whole), step(**resumed)
    np.testing.assert_equal(resumed["model"].state_dict(), whole["model"].state_dict())
    assert resumed["optimizer"].param_groups[1]["lr"] == pytest.approx(0.05)


def test_update_takes_any_module_that_held_the_groups():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    optimizer, before = optim.SGD([{"params": model[1], "lr": 1.0}]), lantern.tree_map(np.copy, model)
    ones = lantern.tree_map(np.ones_like, lantern.grad(lambda m: m(np.ones(2, np.float32)).sum())(model))
    optimizer.update(model, ones), optimizer.update(model[1], ones[1])
    np.testing.assert_allclose(model[1].weight, before[1].weight - 2, 1e-6)
    np.testing.assert_array_equal(model[0].weight, before[0].weight)


def test_dicts_with_the_key_params_are_still_a_model():
    model = [{"params": {"w": np.ones(2)}}, {"params": np.ones(2)}]
    optim.SGD(model, 0.25).update(model, lantern.tree_map(np.ones_like, model))
    assert [leaf.tolist() for leaf in lantern.tree_leaves(model)] == [[0.75, 0.75]] * 2


def test_mistakes():
    model, other = nn.Linear(2, 2), nn.Linear(2, 2)
    with pytest.raises(TypeError, match="the option 'weight_decai'"):
        optim.AdamW([{"params": model.parameters(), "weight_decai": 0}])
    with pytest.raises(ValueError, match="listed twice"):
        optim.SGD([{"params": model.parameters()}, {"params": model.bias, "lr": 1}])
    with pytest.raises(ValueError, match="of one module"):
        optim.SGD([{"params": model.parameters()}, {"params": other.parameters()}])
    with pytest.raises(ValueError, match="eps must be"):
        optim.Adam(model).param_groups[0]["eps"] = -1


def ones_for(model):
    return lantern.tree_map(np.ones_like, lantern.grad(lambda m: m(np.ones(2, np.float32)).sum())(model))


def test_a_name_that_means_another_layer_in_another_module_is_not_confused():
    model = nn.Sequential(*(nn.Linear(2, 2) for _ in range(3)))
    head, before = model[1:], lantern.tree_map(np.copy, model)
    optimizer = optim.SGD([{"params": head[0].parameters()}], 1.0)
    optimizer.update(head, ones_for(head))
    np.testing.assert_allclose(model[1].bias, before[1].bias - 1, 1e-6)
    np.testing.assert_array_equal(model[2].bias, before[2].bias)
    wrapped = nn.Sequential(nn.Linear(2, 2), model)
    with pytest.raises(TypeError, match="a module that held the optimiser's groups"):
        optimizer.update(wrapped, ones_for(wrapped))


def test_a_checkpoint_does_not_depend_on_the_other_modules(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    optimizer = optim.SGD([{"params": model[1].parameters(), "momentum": 0.5}], 1.0)
    optimizer.update(model, ones_for(model)), lantern.save(tmp_path / "saved", optimizer)
    wrapped, before = nn.Sequential(model), model[1].bias.copy()
    like = optim.SGD([{"params": model[1].parameters(), "momentum": 0.5}], 1.0)
    lantern.load(tmp_path / "saved", like=like).update(wrapped, ones_for(wrapped))
    np.testing.assert_allclose(model[1].bias, before - 1.5, 1e-6)


def test_an_option_that_is_set_beside_the_groups_is_not_ignored():
    model = nn.Linear(2, 2)
    optimizer = optim.SGD([{"params": model.parameters()}], 1.0)
    optimizer.weight_decay = 0.1
    with pytest.raises(ValueError, match="set weight_decay in each of its `param_groups`"):
        optimizer.update(model, ones_for(model))
