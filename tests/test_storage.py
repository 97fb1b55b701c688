import dataclasses
import errno
import json
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import lantern
from lantern import data, nn, optim
from tests.stored.kinds import Color, Leaf, Point, Tree, everything

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "saved.safetensors"


@pytest.fixture
def reloaded(path):
    def reloaded(value, like):
        lantern.save(path, value)
        return lantern.load(path, like)

    return reloaded


def assert_equal(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, dict):
        assert_equal(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_equal(*pair)
    else:
        assert repr(found) == repr(expected)


def metadata_in(path):
    with safetensors.safe_open(path, "np") as file:
        return file.metadata()


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def __call__(self):
        return self.a

    @cached_property
    def double(self):
        return 2 * self.a


def holding(**attributes):
    module = nn.Module()
    vars(module).update(attributes)
    return module


def tied():
    model = holding(first=nn.Linear(2, 2), second=nn.Linear(2, 2))
    model.second.weight = model.first.weight
    return model


@pytest.mark.filterwarnings("ignore:.*loaded apart")
def test_arrays_of_every_dtype_and_layout(reloaded, path):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = [grid.astype(code) for code in "?bhilBHILefd"]
    arrays += [grid.T, grid[::-1, ::2], grid[:0], np.array(2.5), np.broadcast_to(grid[0], (2, 4)), grid.astype(">f8")]
    for found in reloaded(arrays, arrays), [lantern.load(path)[str(i)] for i in range(len(arrays))]:
        assert_equal(found, [array.astype(array.dtype.name) for array in arrays])
        assert all(each.flags.carray and not np.shares_memory(each, grid) for each in found)


@pytest.mark.parametrize(
    "value", [np.ones(2), 1, -0.0, np.nan, True, np.float32(1), np.uint64(2**63), -(2**80), "\0é", ()]
)
def test_a_value_at_the_root(reloaded, path, value):
    assert_equal(reloaded(value, value), value)
    assert list(load_file(path)) == (["value"] if np.asarray(value).dtype.kind in "biuf" and np.size(value) else [])


def test_keys_are_dotted_paths_and_never_confused(reloaded, path):
    value = {"a.b": 1, "a": {"b": 2}, "a.b~2": 3, 1: 4, "1": 5, False: 6, (1, ("x",)): 7, "": {"": 8}, ".": 9, None: 10}
    value |= {"__metadata__": 11, "\ud800": 12, "p": Point(1.0, 13), "l": [[14]]}
    like = dict(reversed(lantern.tree_map(lambda x: 0 * x, value).items()))
    assert_equal(reloaded(value, like), dict(reversed(value.items())))
    assert {key: load_file(path)[key] for key in ("a.b", "p.y", "l.0.0")} == {"a.b": 1, "p.y": 13, "l.0.0": 14}


def test_records(reloaded):
    class Slotted:
        __slots__ = ("a", "unset")

    def make(n):
        slotted = Slotted()
        slotted.a = n
        return slotted, Plain(a=n), SimpleNamespace(a=n), Leaf(n, Color(n)), Point(float(n), n)

    value, like = make(2), make(1)
    assert like[1].double == 2
    found = reloaded(value, like)
    assert list(map(type, found)) == list(map(type, value))
    assert (found[0].a, found[1](), found[1].double, found[2:]) == (2, 2, 4, value[2:])
    assert not hasattr(found[0], "unset") and like[1].a == 1


def test_lists_and_trees_take_their_shape_from_the_file(reloaded):
    tree = Tree(1.0, [Leaf(1, Color.BLUE), Tree(2.0, [Leaf(2)])])
    value = {
        "tree": tree,
        "ragged": [np.ones(3), np.ones(1), [np.ones(2)]],
        "best": np.ones(2),
        "words": {"a": 1},
        "n": 0.5,
    }
    like = {"tree": Tree(0.0, []), "ragged": [np.zeros(9)], "best": None, "words": {}, "n": 0}
    assert_equal(reloaded(value, like), value)
    assert like["tree"] == Tree(0.0, [])


def test_functions_in_a_tree_go_by_name(reloaded):
    value = Plain(op=np.sin, child=Plain(op=np.cos, child=Plain(op=np.cos, child=None)))
    found = reloaded(value, Plain(op=np.cos, child=Plain(op=np.sin, child=None)))
    assert (found.op, found.child.op, found.child.child.op) == (np.sin, np.cos, np.cos)
    with pytest.raises(ValueError, match="'op' is the function 'sin' in the file, and `like` has none"):
        reloaded(value, Plain(op=np.cos, child=None))
    assert reloaded({"f": np.sin}, {"f": np.cos}) == {"f": np.cos}


def test_sharing_and_cycles(reloaded):
    array, loop, ring = np.ones(2), ([],), Plain()
    loop[0].append(loop)
    ring.next, wide = Plain(next=ring), [array]
    for _ in range(60):
        wide = [wide, wide]
    value = {"a": array, "b": array, "loop": loop, "ring": ring, "wide": wide}
    found = reloaded(value, value)
    assert found["a"] is found["b"] is not array
    assert found["loop"][0][0] is found["loop"] is not loop
    assert found["ring"].next.next is found["ring"] is not ring
    assert found["wide"][0] is found["wide"][1]


def test_one_placeholder_can_stand_for_several_values(reloaded, path):
    one, two, blank = nn.Linear(2, 2), nn.Linear(2, 2), nn.Linear(2, 2)
    value, like = {"a": one, "b": two, "c": one.bias + 1, "d": two.bias + 1}, dict.fromkeys("ab", blank)
    like |= dict.fromkeys("cd", blank.bias)
    own = reloaded(value, like)
    save_file(load_file(path), path)
    for found in own, lantern.load(path, like):
        assert_equal(lantern.tree_leaves(found), lantern.tree_leaves(value))


@pytest.mark.parametrize("algorithm", ["PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64"])
def test_a_generator_goes_on(reloaded, algorithm):
    rng = np.random.Generator(getattr(np.random, algorithm)(5))
    rng.random(3, np.float32), rng.spawn(1)
    found = reloaded(holding(rng=rng), holding(rng=np.random.default_rng())).rng
    assert_equal(found.random(5, np.float32), rng.random(5, np.float32))
    assert found.spawn(1)[0].random() == rng.spawn(1)[0].random()


def test_a_module_has_the_keys_of_its_state_dict_and_the_settings_of_like(reloaded, path):
    def make(p):
        norm = nn.BatchNorm1d(2)
        return holding(norm=norm, drop=nn.Dropout(p), more={"a.b": [tied()], "again": norm}, lock=threading.Lock())

    model, like = make(0.5), make(0.25).eval().requires_grad_(False)
    before = {key: array.copy() for key, array in like.state_dict().items()}
    found = reloaded(model, like)
    assert load_file(path).keys() == model.state_dict().keys()
    assert_equal(found.state_dict(), model.state_dict())
    assert_equal(like.state_dict(), before)
    assert (found.drop.p, found.norm.training, found.norm._frozen, found.lock) == (0.25, False, True, like.lock)
    assert found.more["again"] is found.norm is not like.norm
    assert found.more["a.b"][0].first.weight is found.more["a.b"][0].second.weight
    assert_equal(found.drop._stream.state, model.drop._stream.state)
    lantern.manual_seed(3)
    assert_equal(found.drop._stream.state, model.drop._stream.state)
    assert_equal(lantern.load(path, like.state_dict()), model.state_dict())
    assert_equal(reloaded(model.state_dict(), like).state_dict(), model.state_dict())


def test_what_modules_share_with_the_rest_stays_shared(reloaded):
    model, like = tied(), tied()
    weight, found, head = reloaded((model.first.weight, model, model.second), (like.first.weight, like, like.second))
    assert weight is found.second.weight and head is found.second


def test_files_go_to_and_from_pytorch(path):
    import safetensors.torch
    import torch

    theirs = torch.nn.Sequential(
        torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2), torch.nn.Dropout(), torch.nn.Linear(2, 2)
    )
    ours = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout(), nn.Linear(2, 2))
    theirs[3].weight, ours[3].weight = theirs[0].weight, ours[0].weight
    lantern.save(path, ours)
    theirs.load_state_dict(safetensors.torch.load_file(path))
    assert_equal({key: x.numpy() for key, x in theirs.state_dict().items()}, ours.state_dict())
    for dtype in torch.float16, torch.bfloat16:
        safetensors.torch.save_model(theirs.to(dtype), str(path))
        assert len(lantern.load(path)) == len(ours.state_dict()) - 1
        found = lantern.load(path, ours)
        assert_equal(found.state_dict(), {key: x.numpy() for key, x in theirs.float().state_dict().items()})
        assert found[0].weight is found[3].weight
        assert found[2]._stream is not ours[2]._stream
    assert_equal(lantern.load(path)["0.bias"], found[0].bias)


def test_a_file_without_metadata_loads_by_paths(path):
    save_file({"w": np.ones(2, np.float16), "p.x": np.array(1.5), "p.y": np.array(2), "l.0": np.ones(3)}, path)
    like = {"w": np.zeros(2), "p": Point(0.0, 0), "l": [np.zeros(1)], "name": "kept"}
    assert_equal(lantern.load(path, like), {"w": np.ones(2), "p": Point(1.5, 2), "l": [np.ones(3)], "name": "kept"})
    with pytest.raises(ValueError, match="missing from the file: 'v'; unexpected in the file: 'l.0', 'p.x', 'p.y'"):
        lantern.load(path, {"w": like["w"], "v": 0})
    with pytest.raises(ValueError, match=r"'p.x' is float64 of shape \(\) in the file, but must be a single int"):
        lantern.load(path, like | {"p": Point(0, 0)})


def test_the_rate_of_an_optimizer(reloaded, path):
    model = nn.Linear(1, 1)
    plain, scheduled = optim.SGD(model, 0.5), optim.SGD(model, lambda step: step / 4)
    plain.steps[...], scheduled.steps[...] = 3, 1
    assert reloaded(plain, optim.SGD(model, 0.1)).lr == 0.5
    assert reloaded(plain, scheduled).lr == 0.75
    assert reloaded(scheduled, optim.SGD(model, Plain.__call__)).schedule is Plain.__call__
    assert reloaded(scheduled, plain).lr == 0.5
    save_file(load_file(path), path)
    assert lantern.load(path, plain).lr == 0.5


SMALL, LARGE = nn.Linear(2, 3), nn.Linear(2, 4)
MISFITS = [
    (SMALL, LARGE, r"'weight' is float32 of shape \(3, 2\) in the file, but float32 of shape \(4, 2\) in `like`"),
    ([SMALL], [LARGE], r"'0.weight' is float32 of shape \(3, 2\)"),
    ([optim.Adam(SMALL)], [optim.Adam(LARGE)], r"'0.state.weight.exp_avg' is float32 of shape \(3, 2\).*\(4, 2\)"),
    ({"w": np.ones(2)}, {"w": np.ones(3)}, r"'w' is float64 of shape \(2,\).*\(3,\)"),
    (nn.Linear(2, 3, dtype=np.float64), SMALL, "'weight' is float64 of shape.*but float32"),
    ([np.ones(2, int)], [np.ones(2)], "'0' is int64 of shape.*but float64"),
    (nn.Linear(2, 3, bias=False), SMALL, "missing from the file: 'bias'"),
    (SMALL, nn.Linear(2, 3, bias=False), "unexpected in the file: 'bias'"),
    (optim.SGD(SMALL), optim.SGD(SMALL, momentum=0.9), "missing from the file: 'state.weight.momentum_buffer'"),
    ([optim.AdamW(SMALL)], [optim.Adam(SMALL)], "'0' is a AdamW in the file, but a Adam in `like`"),
    ({"a": 1}, {"b": 1}, "missing from the file: 'b'; unexpected in the file: 'a'"),
    ((1, 2), (1,), "unexpected in the file: '1'"),
    ({"a": "text"}, {"a": np.ones(2)}, "'a' is a str in the file, but float64"),
    ({"a": np.ones(2)}, {"a": 1.0}, r"'a' is float64 of shape \(2,\) in the file, but a float"),
    (Plain(a=1, b=2), Plain(a=1), "unexpected in the file: 'b'"),
    ([Plain()], [], "'0' is of the class 'Plain' in the file, and `like` has none"),
    ([dataclasses.make_dataclass("Tree", ["weight"])(1.0)], [Tree(0.0, [])], "missing from the file: '0.children'"),
    (holding(first=nn.Linear(2, 2), second=nn.Linear(2, 2)), tied(), "'first.weight' and 'second.weight' must be one"),
]


@pytest.mark.parametrize(("value", "like", "message"), MISFITS, ids=range(len(MISFITS)))
def test_a_file_that_does_not_fit(reloaded, value, like, message):
    with pytest.raises(ValueError, match=f"saved.safetensors: .*{message}"):
        reloaded(value, like)


def test_damaged_and_foreign_files(path):
    lantern.save(path, {"w": np.arange(4.0), "name": "abc"})
    good = path.read_bytes()
    for contents, cause in [
        (b"", "it is empty"),
        (good[:5], "truncated"),
        (good[:40], "truncated"),
        (good[:-1], "truncated"),
        (good[:-1] + b"\1", "the data of 'w' does not match its checksum"),
        (good.replace(b"abc", b"abd"), "nodes does not match its checksum"),
        (good.replace(b'"shape"', b'"shapx"'), "header is damaged"),
        (good.replace(b'format":"1"', b'format":"2"'), "format 2.*upgrade"),
        (pickle.dumps({"w": list(range(99))}), "a pickle"),
        (b"PK\3\4" + bytes(99), "a zip archive"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"),
        (b"some other text", "not a safetensors file"),
    ]:
        path.write_bytes(contents)
        with pytest.raises(ValueError, match=f"saved.safetensors: .*{cause}"):
            lantern.load(path)


def test_any_table_of_nodes_is_loaded_or_refused(path):
    tensors, like = load_file(STORED / "format1.safetensors"), everything(blank=True)
    table, rng = metadata_in(STORED / "format1.safetensors")["lantern.nodes"], np.random.default_rng(0)
    originals, refused = json.loads(table), 0
    for _ in range(400):
        nodes = json.loads(table)
        node, other = (each[rng.integers(len(nodes))] for each in (nodes, originals))
        if "items" in node and rng.random() < 0.7:
            node["items"][rng.integers(len(node["items"]))] = int(rng.integers(-1, len(nodes) + 1))
        else:
            node.update(
                other if rng.random() < 0.5 else {str(rng.choice(list(node))): [None, "os", {}][rng.integers(3)]}
            )
        save_file(tensors, path, {"lantern.format": "1", "lantern.nodes": json.dumps(nodes)})
        try:
            lantern.load(path, like)
        except ValueError as error:
            assert str(path) in str(error)
            refused += 1
    assert refused > 200


def test_limits_of_nesting(reloaded, path):
    def nested(depth, wrap=lambda x: [x]):
        value = 1
        for _ in range(depth):
            value = wrap(value)
        return value

    found = reloaded(nested(1000), [])
    for _ in range(1000):
        (found,) = found
    assert found == 1
    assert reloaded(*[nested(97, lambda x: holding(x=x))] * 2).x
    with pytest.raises(ValueError, match="more than 1000 levels"):
        lantern.save(path, nested(1001))
    with pytest.raises(ValueError, match="more than 100 levels"):
        lantern.save(path, nested(1001, lambda x: holding(x=x)))
    for too_large in {"k" * 10**6: [0] * 1000}, [0.5] * 10**6:
        with pytest.raises(ValueError, match="100 MB"):
            lantern.save(path, too_large)
    for table, message in ('[{"kind":"tuple","items":[0]}]', "more than 1000 levels"), ("[" * 10**5, "damaged"):
        save_file({}, path, {"lantern.format": "1", "lantern.nodes": table})
        with pytest.raises(ValueError, match=message):
            lantern.load(path, ())


def test_the_remedy_for_pytorchs_state_dict_works(path):
    torch = pytest.importorskip("torch")
    state = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).state_dict()
    with pytest.raises(TypeError, match=r"is an OrderedDict, which cannot be saved; convert it with `dict\(...\)`"):
        lantern.save(path, state)
    lantern.save(path, dict(state))
    loaded = lantern.load(path, like=nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))).state_dict()
    np.testing.assert_equal(loaded, {name: tensor.numpy() for name, tensor in state.items()})


def test_a_failure_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    lantern.save(path, 1)
    for value, message in [
        ({"a": [{1}]}, "'a.0' is a set"),
        ([np.ones(1, "m8[s]")], "'0' has the dtype timedelta64"),
        ([np.ma.zeros(1)], "MaskedArray"),
        ({"x": pandas.Series([1.0])}, r"'x' is a Series, which cannot be saved; convert it with `.to_numpy\(\)`"),
        (pandas.DataFrame({"x": [1.0]}), r"the value is a DataFrame, .* `.to_numpy\(\)`"),
        (pandas.Series([np.ones(2)]).to_numpy(), "dtype object.*`np.stack`"),
        ({b"k": 1}, "key of type bytes"),
    ]:
        with pytest.raises(TypeError, match=message):
            lantern.save(path, value)
    with pytest.raises(ValueError, match="two parts of this Module have the path 'a.b'"):
        lantern.save(path, holding(**{"a.b": np.ones(1), "a": {"b": np.ones(1)}}))
    with pytest.raises(TypeError, match="the path first"):
        lantern.save(SMALL, path)
    with pytest.raises(FileNotFoundError, match="absent/x"):
        lantern.save(path.parent / "absent" / "x", 2)
    with pytest.raises(IsADirectoryError):
        lantern.save(path.parent, 2)

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**4, limits[1]))
    try:
        with pytest.raises(OSError, match="saved.safetensors") as caught:
            lantern.save(path, np.ones(10**4))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG

    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lantern.save(path, 2)
    assert os.listdir(path.parent) == [path.name] and lantern.load(path, 0) == 1


def test_permissions_and_links_are_kept(path):
    usual, link = path.with_name("usual"), path.with_name("link")
    usual.touch()
    lantern.save(path, 1)
    assert path.stat().st_mode == usual.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    lantern.save(link, 2)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640 and lantern.load(path, 0) == 2


def test_a_file_of_format_1_still_opens():
    found, expected = lantern.load(STORED / "format1.safetensors", everything(blank=True)), everything()
    for key in "tree", "keys", "point", "twice", "code":
        assert_equal(found[key], expected[key])
    model, optimizer = found["model"], found["optimizer"]
    assert_equal(model.state_dict(), expected["model"].state_dict())
    assert model[0].weight is model[2].weight and found["twice"][0] is found["twice"][1]
    assert model[1]._stream.state.tolist() == [7, 2**63]
    assert (optimizer.lr, optimizer.momentum) == (0.05, 0.9)
    assert_equal(optimizer.state, expected["optimizer"].state)
    assert found["rng"].random() == expected["rng"].random()
    assert [batch.tolist() for batch in found["loader"]] == [[1, 3], [2, 0]]


def test_a_loader_keeps_its_position(reloaded, path):
    def make(seed, batch_size=2):
        return data.DataLoader(np.arange(10), batch_size, shuffle=True, seed=seed)

    unbroken = make(1)
    epochs = [np.array(list(unbroken)).tolist() for _ in range(3)]
    loader = make(1)
    list(loader)
    assert np.array(list(reloaded(loader, make(2)))).tolist() == epochs[1]
    assert reloaded(loader, make(2, batch_size=5)).epoch == 1
    for done, _ in enumerate(loader, 1):
        found = reloaded(reloaded(loader, loader), make(2))
        assert (found.epoch, found.batches_done) == (1, done)
        assert [np.array(list(found)).tolist() for _ in range(2)] == [epochs[1][done:], epochs[2]]
    assert all(array.size == 1 for array in load_file(path).values())
    with pytest.raises(ValueError, match="saved inside an epoch with batch_size=2, but now has batch_size=5"):
        lantern.load(path, make(1, batch_size=5))


def test_a_run_that_is_killed_and_resumed_has_the_same_losses(path):
    def command(path, last_step):
        return [sys.executable, STORED / "training_run.py", path, str(last_step)]

    environment = os.environ | {"PYTHONPATH": str(Path(lantern.__file__).parents[1])}
    unbroken = subprocess.check_output(command(path.with_name("unbroken"), 0), env=environment).splitlines()
    with subprocess.Popen(command(path, 7), stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as child:
        before = [child.stdout.readline().rstrip() for _ in range(7)]
        child.kill()
        assert child.wait() == -signal.SIGKILL
    after = subprocess.check_output(command(path, 0), env=environment).splitlines()
    assert before + after == unbroken and len(set(unbroken)) == 15
