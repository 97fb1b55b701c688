"""Every walker agrees on what a structure holds, and none leaves an array out in silence."""

import collections
import copy
import functools
import logging
import pickle
import subprocess
import threading
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from types import MappingProxyType, SimpleNamespace
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pytest

import lantern
from lantern import nn, optim
from tests.stored.structures import Partly, gradient

T = TypeVar("T")


@dataclass
class Further:
    size: int = 2

    def __post_init__(self):
        self.w = None


@dataclass(frozen=True, slots=True)
class FrozenSlots:
    w: np.ndarray


@dataclass
class OwnNew:
    w: np.ndarray

    def __new__(cls, w):
        return super().__new__(cls)

    def __getnewargs__(self):
        return (self.w,)


class Slotted:
    __slots__ = ("unset", "w")


class SlotsAndDict(Slotted):
    pass


class Private:
    __slots__ = "__w"

    @property
    def w(self):
        return self.__w

    @w.setter
    def w(self, w):
        self.__w = w


class Space(SimpleNamespace):
    pass


class Box(Generic[T]):
    pass


class SlottedModule(nn.Module):
    __slots__ = ("w",)


@dataclass
class DataModule(nn.Module):
    size: int = 2

    def __post_init__(self):
        super().__init__()


class Pair(NamedTuple):
    w: np.ndarray
    name: str = "pair"


def setting(cls):
    def make(w):
        made = cls()
        made.w = w
        return made

    return make


class Holder(nn.Module):
    def __init__(self, part):
        super().__init__()
        self.bias, self.part = np.ones(2), part


RECORDS = {
    cls.__name__: setting(cls) for cls in (Further, Slotted, SlotsAndDict, Private, Space, SlottedModule, DataModule)
}
RECORDS |= {"generic": setting(Box[int]), "frozen": FrozenSlots, "own_new": OwnNew, "named": Pair}


@pytest.mark.parametrize("make", RECORDS.values(), ids=RECORDS)
def test_every_walker_finds_the_array_of_a_record(make, tmp_path):
    w = np.array([2.0, 3.0])
    model = Holder(make(w.copy()))
    assert len(model.state_dict()) == len(model.parameters()) == len(lantern.tree_leaves(model)) == 2
    for value, like in (
        (model, Holder(make(0 * w))),
        (SimpleNamespace(part=model.part), SimpleNamespace(part=make(0 * w))),
    ):
        lantern.save(tmp_path / "file", value)
        np.testing.assert_array_equal(lantern.load(tmp_path / "file", like).part.w, w)
        assert not like.part.w.any()
    for copied in copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copied.part.w, w)

    def step(model):
        found = lantern.grad(lambda model: np.sum(model.part.w**2))(model)
        return found, lantern.tree_map(lambda p, g: p - g, model, found)

    found, moved = lantern.diff(step)(model)
    np.testing.assert_array_equal(moved.part.w, -w)
    np.testing.assert_array_equal(lantern.tree_map(lambda p, g: p - g, model, found).part.w, -w)
    np.testing.assert_array_equal(model.part.w, w)
    optim.SGD(model, lr=1.0).update(model, found)
    np.testing.assert_array_equal(model.part.w, -w)


class Mirrored(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


class Row(list):
    pass


class Plain(tuple):
    pass


class Allocated:
    def __new__(cls, w):
        return super().__new__(cls)

    def __init__(self, w):
        self.inner = [w]


CONTAINERS = {
    "Allocated": (Allocated, lambda x: x.inner[0]),
    "OrderedDict": (lambda w: collections.OrderedDict(w=w), lambda x: x["w"]),
    "defaultdict": (lambda w: collections.defaultdict(list, w=w), lambda x: x["w"]),
    "Mirrored": (lambda w: Mirrored(w=w), lambda x: x["w"]),
    "deque": (lambda w: collections.deque([w], 3), lambda x: x[0]),
    "Row": (lambda w: Row([w]), lambda x: x[0]),
    "Plain": (lambda w: Plain([w]), lambda x: x[0]),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_that_compiled_code_cannot_open_is_saved_and_mapped_but_not_trained(kind, tmp_path):
    (make, get), w = CONTAINERS[kind], np.array([2.0, 3.0])
    model = Holder(make(w))
    doubled = lantern.tree_map(lambda x: 2 * x, model.part)
    assert type(doubled) is type(model.part) and get(model.part) is lantern.tree_leaves(model.part)[0] is w
    np.testing.assert_array_equal(get(doubled), 2 * w)
    lantern.save(tmp_path / "file", model)
    loaded = lantern.load(tmp_path / "file", Holder(make(0 * w)))
    np.testing.assert_array_equal(get(loaded.part), w)
    of_bias = lantern.grad(lambda model: np.sum(model.bias))
    for refused in optim.SGD, of_bias, lantern.diff(lambda model: lantern.tree_leaves(model)):
        with pytest.raises(TypeError, match=f"the {kind} at 'part' would be left out"):
            refused(model)
    model.register_buffer("part", model.part)
    optim.SGD(model, lr=1.0).update(model, of_bias(model))
    assert not model.bias.any()


@pytest.mark.parametrize("kind", CONTAINERS)
def test_compiled_code_takes_no_such_container_for_a_leaf(kind):
    tree = {"bias": np.ones(2), "part": CONTAINERS[kind][0](np.ones(2))}
    for walk in lantern.tree_leaves, lambda tree: lantern.tree_map(lambda x: x, tree):
        with pytest.raises(TypeError, match=f"cannot look into a {kind}"):
            lantern.diff(walk)(tree)
    with pytest.raises(TypeError, match=f"the {kind} at 'part' would be left out"):
        nn.utils.clip_grad_norm_(tree, 1.0)
    with pytest.raises(TypeError, match=f"the {kind} at 'part' would be left out"):
        optim.SGD({"bias": tree["bias"]}).update(tree, tree)


def test_a_parameter_of_a_subclass_of_arrays_is_refused(tmp_path):
    mapped = np.memmap(tmp_path / "file", float, "w+", shape=2)
    model, of_bias = Holder(mapped), lantern.grad(lambda model: np.sum(model.bias))
    for refused in optim.SGD, of_bias, lambda model: nn.utils.clip_grad_norm_({"part": model.part}, 1.0):
        with pytest.raises(TypeError, match="the memmap at 'part' would be left out; convert it with `np.asarray`"):
            refused(model)
    model.part = np.asarray(mapped)
    optim.SGD(model).update(model, of_bias(model))


def test_entries_that_are_also_attributes_stay_so():
    assert lantern.tree_map(lambda x: 2 * x, Mirrored(w=1.0)).w == 2


class Layers(list):
    """It can be called, and reaches an item in two ways."""

    def __init__(self, *layers):
        super().__init__(layers)
        self.first = layers[0]

    def __call__(self):
        return self.first.part


def test_an_attribute_that_mirrors_an_item_follows_it(tmp_path):
    model = Holder(Layers(SimpleNamespace(part=np.ones(1))))
    assert lantern.tree_map(lambda x: 2 * x, model).part() == 2
    lantern.save(tmp_path / "file", model)
    assert lantern.load(tmp_path / "file", Holder(Layers(SimpleNamespace(part=np.zeros(1))))).part() == 1


class WithMore(Pair):
    pass


def test_arrays_beside_the_items_of_a_container_are_refused_outside_modules_too(tmp_path):
    named = WithMore(np.ones(1))
    named.more = np.ones(1)
    for value in named, with_attribute(np.ones(1)):
        for refused in lantern.tree_leaves, lambda x: lantern.tree_map(np.negative, x), optim.SGD:
            with pytest.raises(TypeError, match="the attributes of the .* at '0' would be left out"):
                refused([value])
    with pytest.raises(TypeError, match="'0' cannot be saved: the arrays in the attributes of this WithMore"):
        lantern.save(tmp_path / "file", [named])


@pytest.mark.parametrize("base", [object, nn.Module])
@pytest.mark.parametrize(
    "hooks",
    [
        {"__copy__": lambda self: self, "__deepcopy__": lambda self, memo: self},
        {"__reduce_ex__": lambda self, protocol: (type(self), ())},
        {"__getstate__": lambda self: {}},
        {"__getattr__": lambda self, name: getattr(self.w, name)},
    ],
    ids=lambda hooks: next(iter(hooks)),
)
def test_a_class_with_its_own_way_to_copy_loses_nothing(base, hooks, tmp_path):
    make = setting(type("Own", (base,), hooks))
    model, like = Holder(make(np.ones(1))), Holder(make(np.zeros(1)))
    assert lantern.tree_map(lambda x: 2 * x, model).part.w == 2
    lantern.save(tmp_path / "file", model)
    assert lantern.load(tmp_path / "file", like).part.w == model.part.w == 1
    assert like.part.w == 0


@pytest.mark.parametrize("hold", [lambda x: x, lambda x: [x], lambda x: {"a": x}])
def test_a_layer_on_the_class_is_refused_unless_it_is_frozen(hold, tmp_path):
    layer = nn.Linear(1, 1)

    class Forgetful(Holder):
        head, activation, table, everyone = hold(layer), nn.ReLU(), np.ones(2), []

    model = Forgetful(None)
    Forgetful.everyone.append(model)
    uses = (
        optim.SGD,
        lantern.tree_leaves,
        lantern.grad(lambda model: np.sum((model if isinstance(model, Forgetful) else model.part).bias)),
        lambda model: lantern.save(tmp_path / "file", model),
    )
    for use in uses:
        for given in model, Holder(model):
            with pytest.raises(TypeError, match="'head' on the class of th.* Forgetful .*would be left out"):
                use(given)
    layer.requires_grad_(False)
    assert list(model.state_dict()) == ["bias"]
    model.head = layer.requires_grad_(True)
    assert list(model.state_dict()) == ["bias", "head.weight", "head.bias"]


def test_a_layer_on_the_class_of_a_plain_object_is_refused(tmp_path):
    class Forgetful:
        head = nn.Linear(1, 1)

    given = Forgetful()
    given.w = np.ones(1)
    for use in (
        optim.SGD,
        lantern.tree_leaves,
        lantern.diff(lambda x: lantern.tree_leaves(x)),
        lambda x: lantern.save(tmp_path / "file", x),
    ):
        with pytest.raises(TypeError, match="'head' on the class of this Forgetful would be left out"):
            use(given)
    assert not list(tmp_path.iterdir())


def test_what_its_own_new_makes_is_a_leaf_if_it_holds_no_array():
    single = Allocated("name")
    assert lantern.tree_leaves([single]) == [single] and lantern.tree_map(np.negative, Holder(single)).part is single


@dataclass
class Described:
    w: np.ndarray
    rate: float

    def __post_init__(self):
        self.name, self.size, self.more = "a", len(self.w), {"unit": "m", "twice": 2 * self.w, "one": np.ones(())}


@pytest.mark.parametrize("run", [lambda f: f, lantern.diff], ids=["python", "compiled"])
def test_beyond_the_fields_of_a_dataclass_only_arrays_are_leaves(run):
    def halve(x):
        return lantern.tree_map(lambda a: a * 0.5, x), lantern.tree_leaves(x)

    half, leaves = run(halve)(given := Described(np.ones(2), 3.0))
    assert (half.w.tolist(), half.rate, half.name, half.size) == ([0.5, 0.5], 1.5, "a", 2)
    assert (half.more["unit"], half.more["twice"].tolist(), half.more["one"].tolist()) == ("m", [1, 1], 0.5)
    assert len(leaves) == len(lantern.tree_leaves(half)) == 4
    hidden = np.ones(2)
    given.name = lambda: hidden
    with pytest.raises(TypeError, match="the function at 'name' holds would be left out"):
        run(halve)(given)


@pytest.mark.parametrize("dtype", [float, complex])
def test_training_refuses_a_parameter_that_only_a_function_holds(dtype):
    gain = np.ones(2, dtype)
    with pytest.raises(TypeError, match="the function at '0' holds would be left out"):
        lantern.optim.SGD(nn.Sequential(lambda h: h * gain, nn.Linear(2, 1)), lr=0.1)


def test_an_array_that_a_function_of_a_module_captured_is_a_constant_of_the_gradient():
    mask, of_sum = np.array([1.0, 0.0]), lantern.grad(lambda model: np.sum(model(np.ones(2))))
    model = nn.Sequential(lambda h: h * mask, nn.Linear(2, 1, dtype=np.float64))
    assert of_sum(model)[1].weight.tolist() == [[1, 0]]
    mask[1] = 3
    assert of_sum(model)[1].weight.tolist() == [[1, 3]]
    row = model[1].weight[0]
    with pytest.raises(TypeError, match="the function at '0' holds would be left out"):
        of_sum(nn.Sequential(lambda h: h * row, model[1]))


class Hashable:
    def __init__(self, w):
        self.w = w

    def method(self):
        return self.w


class Value:
    def __new__(cls, w=None):
        made = super().__new__(cls)
        made.w = w
        return made

    def __eq__(self, other):
        return np.array_equal(self.w, other.w)


def with_attribute(w):
    made = Row()
    made.w = w
    return made


def on_a_function(w):
    def function():
        pass

    function.w = w
    return function


def in_objects(w):
    made = np.empty(1, object)
    made[0] = w
    return made


def as_tensor(w):
    import torch

    return torch.from_numpy(w)


HIDERS = {
    "set": lambda w: {Hashable(w)},
    "frozenset": lambda w: frozenset([Hashable(w)]),
    "function": lambda w: lambda x: x * w,
    "default": lambda w: lambda x, w=w: x * w,
    "partial": lambda w: functools.partial(np.multiply, w),
    "method": lambda w: Hashable(w).method,
    "builtin_method": lambda w: w.dot,
    "compiled": lambda w: lantern.diff(lambda x: x * w),
    "proxy": lambda w: MappingProxyType({"w": w}),
    "values": lambda w: {"w": w}.values(),
    "own_new": Value,
    "attribute": with_attribute,
    "function_attribute": on_a_function,
    "key": lambda w: {Hashable(w): 1},
    "objects": in_objects,
    "tensor": as_tensor,
}


@pytest.mark.parametrize("hide", HIDERS.values(), ids=HIDERS)
def test_an_array_that_no_walk_would_reach_is_refused_by_name(hide, tmp_path):
    model = Holder(hide(np.ones(2)))
    for refused in (
        nn.Module.state_dict,
        nn.Module.parameters,
        optim.Adam,
        lantern.tree_leaves,
        lambda model: optim.Adam({"bias": model.bias, "part": model.part}),
        lambda model: lantern.tree_map(np.negative, model),
        lambda model: lantern.save(tmp_path / "file", model),
    ):
        with pytest.raises(TypeError, match="at 'part' .*would be left out|'part' has the dtype object"):
            refused(model)
    if callable(model.part):
        model.part = hide(model.bias)  # any other array would be a constant
    with pytest.raises((TypeError, lantern.CompileError), match="'part' .*would be left out|is an array of object"):
        lantern.grad(lambda model: np.sum(model.bias))(model)
    with pytest.raises(lantern.CompileError, match="'part' .*would be left out"):
        lantern.export(lambda model: model.bias, model, path=tmp_path / "program", build=False)
    assert not list(tmp_path.iterdir())


def test_a_function_beside_a_model_may_hold_only_what_is_saved(tmp_path):
    model, rates = nn.Linear(2, 2), np.ones(3)
    lantern.save(tmp_path / "file", (model, model.forward, optim.SGD(model, lambda step: rates[step])))
    with pytest.raises(TypeError, match="'predict' is a method that holds arrays"):
        lantern.save(tmp_path / "file", {"predict": model.forward})


class Plateau:
    def __init__(self, lr):
        self.lr = lr

    def __call__(self, step):
        return self.lr


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: x.__call__, lambda x: optim.warmup(x, 1)])
def test_methods_and_schedules_use_what_was_loaded_beside_them(wrap, tmp_path, recwarn):
    def run(w):
        model, plateau = Hashable(np.array([w])), Plateau(w)
        return model.method, optim.SGD(model, wrap(plateau)), model, plateau

    lantern.save(tmp_path / "file", run(2.0))
    method, optimizer, model, plateau = lantern.load(tmp_path / "file", like := run(1.0))
    assert method() is model.w and model.w == optimizer.lr == 2
    plateau.lr = 3.0
    assert (optimizer.lr, like[1].lr) == (3, 1) and not recwarn.list


def test_a_function_that_goes_on_using_like_is_named(tmp_path):
    model = nn.Linear(2, 2)
    lantern.save(tmp_path / "file", run := {"model": model, "predict": lambda x: model(x)})
    with pytest.warns(UserWarning, match="'predict' still uses objects of `like`"):
        lantern.load(tmp_path / "file", run)


def test_an_exported_program_reads_the_arrays_of_every_record(tmp_path):
    def models(w):
        return {name: Holder(make(w * np.ones(2))) for name, make in RECORDS.items()}

    program = lantern.export(lambda all: [each.part.w for each in all.values()], models(0), path=tmp_path / "program")
    lantern.save(tmp_path / "in", {"all": models(3)})
    subprocess.run([program, tmp_path / "in", tmp_path / "out"], check=True)
    assert [w.tolist() for w in lantern.load(tmp_path / "out").values()] == [[3, 3]] * len(RECORDS)


def test_a_file_still_opens_like_a_model_with_a_function_that_holds_arrays(tmp_path):
    w = np.ones(2)
    lantern.save(tmp_path / "file", Holder(np.tanh))
    with pytest.warns(UserWarning, match="keep the values in `like`.*at 'part'"):
        loaded = lantern.load(tmp_path / "file", Holder(lambda x: x * w))
    assert loaded.part(3).tolist() == [3, 3]


def test_settings_that_hold_no_arrays_are_left_alone(tmp_path):
    scale = 2.0
    settings = [logging.getLogger("test"), threading.Lock(), Path("a"), Fraction(1, 3), {"a"}, np.random.RandomState(0)]
    settings += [np.tanh, nn.relu, lambda x: scale * x, functools.partial(np.clip, a_min=0), np.float32, np.dtype("f")]
    model = Holder(settings)
    found = lantern.grad(lambda model: np.sum(model.bias))(model)
    optim.SGD(model, lr=1.0).update(model, found)
    lantern.save(tmp_path / "file", lantern.tree_map(lambda x: x + 5, model))
    assert lantern.load(tmp_path / "file", model).state_dict()["bias"].tolist() == [5, 5]


def test_a_checkpoint_without_the_further_attributes_of_a_dataclass_still_opens(tmp_path):
    path, model = Path(__file__).parent / "stored" / "dataclass.safetensors", Partly(2)
    with pytest.warns(UserWarning, match="an earlier Lantern left out '0.body.weight'"):
        loaded, optimizer = lantern.load(path, (model, optim.Adam(model)))
    stored = lantern.load(path)
    np.testing.assert_array_equal(loaded.head.weight, stored["0.head.weight"])
    np.testing.assert_array_equal(loaded.body.weight, model.body.weight)
    np.testing.assert_array_equal(optimizer.state["head.bias"]["exp_avg"], stored["1.state.head.bias.exp_avg"])
    optimizer.update(loaded.requires_grad_(True), gradient(loaded))
    assert (optimizer.state["head.bias"]["step"], optimizer.state["body.weight"]["step"]) == (2, 1)
    del loaded.body
    lantern.save(tmp_path / "new", loaded)
    with pytest.raises(ValueError, match="missing from the file: 'body.weight'"):
        lantern.load(tmp_path / "new", model)
