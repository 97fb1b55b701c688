"""Sparse matrices in files, and in the state of modules."""

import copy
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from scipy import sparse

import lantern
from lantern import nn, optim, patterns
from tests.stored.matrices import CLASSES, Graph, everything, matrix

STORED = Path(__file__).parent / "stored" / "matrices.safetensors"
X = np.arange(1.0, 5)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.safetensors"


def assert_identical(found, wanted):
    assert (type(found), found.shape) == (type(wanted), wanted.shape)
    ours, theirs = patterns.arrays_of(found), patterns.arrays_of(wanted)
    assert ours.keys() == theirs.keys()
    for key in ours:
        np.testing.assert_array_equal(ours[key], theirs[key], strict=True)
    np.testing.assert_array_equal(found.toarray(), wanted.toarray())


def untidy():
    """With a duplicate, a stored zero, unsorted and 64-bit indices, and five entries."""
    return sparse.csr_array((np.array([1.0, 0, 2, 3, 4]), np.array([3, 1, 3, 2, 0]), np.array([0, 3, 3, 5])), (3, 4))


@dataclass
class Box:
    held: object


@pytest.mark.parametrize("cls", CLASSES)
def test_the_pattern_is_the_files(path, cls):
    saved, like = cls(untidy()), matrix(1, cls)
    lantern.save(path, saved)
    assert_identical(lantern.load(path, like=like), saved)
    assert_identical(lantern.load(path)["value"], saved)
    assert_identical(like, matrix(1, cls))


@pytest.mark.parametrize(
    "saved",
    [
        sparse.csr_array((0, 3)),
        sparse.csr_array(np.array([0, 2j, 0])),
        sparse.coo_array(np.ones((2, 1, 2), bool)),
        sparse.csc_matrix(np.eye(2, dtype=np.int8)),
        sparse.coo_array(([1.0], ([2**40], [1])), (2**41, 2)),
    ],
)
def test_unusual_matrices(path, saved):
    lantern.save(path, {"x": saved})
    found = lantern.load(path, like={"x": None})["x"]
    assert (type(found), found.shape, found.dtype, repr(found)) == (type(saved), saved.shape, saved.dtype, repr(saved))
    assert patterns.are_alike(found, saved) and np.array_equal(found.data, saved.data)


def test_anywhere_in_a_structure(path):
    a, b = untidy(), matrix(0, sparse.coo_matrix)
    b.label, b.maxprint = "links", 3
    lantern.save(path, {"list": [a, b, a], "box": Box((b, 1.5))})
    found = lantern.load(path, like={"list": [matrix(1)], "box": Box((matrix(1, sparse.coo_matrix), 0.0))})
    assert_identical(found["list"][0], a)
    assert_identical(found["list"][1], b)
    assert found["list"][0] is found["list"][2] and found["list"][1] is found["box"].held[0]
    assert (found["list"][1].label, found["list"][1].maxprint) == ("links", 3)
    flat = lantern.load(path)
    assert [key for key in flat if sparse.issparse(flat[key])] == ["list.0", "list.1", "list.2", "box.held.0"]
    assert_identical(flat["box.held.0"], b)
    np.testing.assert_array_equal(flat["list.0.indices"], a.indices)


def test_notes_on_the_order_are_neither_saved_nor_believed(path):
    lying = untidy()
    lying.has_canonical_format = True
    lantern.save(path, lying)
    assert set(safetensors.numpy.load_file(path)) == {"_shape.0", "_shape.1", "data", "indices", "indptr"}
    lantern.save(path, _record("csr_array", vars(lying)))
    assert not lantern.load(path)["value"].has_canonical_format


def test_sorting_one_does_not_spoil_its_transpose(path):
    lantern.save(path, [a := untidy(), a.T])
    first, second = lantern.load(path, like=[])
    first.sum_duplicates()
    np.testing.assert_array_equal(second.toarray(), a.toarray().T)


@pytest.mark.parametrize(
    ("like", "message"),
    [
        (sparse.csr_array(np.eye(3)), r"has the shape \(3, 4\) in the file, but \(3, 3\)"),
        (matrix(0).astype(np.float32), "'data' is float64"),
        (matrix(0, sparse.csc_array), "a csr_array in the file, but a csc_array"),
        (np.ones((3, 4)), "a csr_array in the file, but float64"),
    ],
)
def test_like_must_fit(path, like, message):
    lantern.save(path, matrix(0))
    with pytest.raises(ValueError, match=message):
        lantern.load(path, like=like)


def test_a_matrix_without_entries_accepts_any_shape(path):
    lantern.save(path, matrix(0))
    assert_identical(lantern.load(path, like=sparse.csr_array((1, 1))), matrix(0))


def _record(name, attributes):
    """Is saved as an instance of any class of that name would be."""
    made = type(name, (), {})()
    vars(made).update({key: x for key, x in attributes.items() if x is not None})
    return made


@pytest.mark.parametrize(
    ("cls", "changes", "message"),
    [
        (sparse.csr_array, {"indices": np.array([0, 2, 1, 4])}, "holds 4, which is outside an axis of 4"),
        (sparse.csr_array, {"indices": np.array([0, -1, 1, 3])}, "holds -1"),
        (sparse.csr_array, {"indices": np.zeros(4)}, "not a vector of integers"),
        (sparse.csr_array, {"indices": np.zeros(3, int)}, "has the length 3, and needs 4"),
        (sparse.csr_array, {"indptr": np.array([0, 9, 2, 4])}, "does not rise"),
        (sparse.csr_array, {"indptr": np.array([0, 2, 2, 5])}, "does not rise"),
        (sparse.csr_array, {"indptr": np.array([1, 2, 2, 4])}, "does not rise"),
        (sparse.csr_array, {"indptr": None}, "missing from the file: 'indptr'"),
        (sparse.csr_array, {"data": np.ones((4, 1))}, "not a vector"),
        (sparse.csr_array, {"data": "text"}, "not a vector|is a str"),
        (sparse.csr_array, {"_shape": (3, -4)}, "not a tuple of sizes"),
        (sparse.csr_array, {"_shape": (3.0, 4)}, "not a tuple of sizes"),
        (sparse.csr_array, {"_shape": ()}, "cannot have the shape"),
        (sparse.csc_matrix, {"_shape": (4,)}, "cannot have the shape"),
        (sparse.csc_array, {"_shape": (2, 4)}, "outside an axis of 2"),
        (sparse.coo_array, {"coords": (np.zeros(4, int),)}, "a vector for each axis"),
        (sparse.coo_array, {"coords": (np.full(4, 3), np.zeros(4, int))}, "outside an axis of 3"),
        (sparse.dia_array, {"offsets": np.zeros(4, int)}, "twice"),
    ],
)
def test_a_malformed_matrix_is_named(path, cls, changes, message):
    lantern.save(path, _record(cls.__name__, vars(matrix(0, cls)) | changes))
    for like in None, matrix(0, cls):
        with pytest.raises(ValueError, match=f"cannot load .*({message})"):
            lantern.load(path, like=like)


def test_a_file_cannot_replace_what_scipy_defines(path):
    lantern.save(path, _record("csr_array", vars(matrix(0)) | {"_format": "csc"}))
    with pytest.raises(ValueError, match="replaces SciPy's own '_format'"):
        lantern.load(path, like=matrix(0))
    assert_identical(lantern.load(path)["value"], matrix(0))


def test_scipy_is_imported_only_for_a_matrix(path):
    script = """if True:
        import sys, warnings, numpy, lantern
        lantern.save(sys.argv[1], value := [lantern.nn.Linear(1, 1), numpy.ones(2)])
        lantern.load(sys.argv[1]), lantern.load(sys.argv[1], like=value)
        assert "scipy" not in sys.modules
        sys.modules["scipy"] = None
        with warnings.catch_warnings(record=True) as caught:
            assert "matrices.csr_array.data" in lantern.load(sys.argv[2])
        assert "SciPy is not installed" in str(caught[0].message)
        del sys.modules["scipy"]
        assert lantern.load(sys.argv[2])["matrices.csr_array"].nnz == 4
    """
    subprocess.run([sys.executable, "-c", script, path, STORED], check=True)


def test_the_files_of_an_earlier_release_open_whole():
    wanted, like = everything(0), everything(1)
    like["matrices"]["blocks"] = matrix(0, sparse.bsr_array) * 2
    found, flat = lantern.load(STORED, like=like), lantern.load(STORED)
    for cls in CLASSES:
        assert_identical(found["matrices"][cls.__name__], wanted["matrices"][cls.__name__])
        assert_identical(flat[f"matrices.{cls.__name__}"], wanted["matrices"][cls.__name__])
    np.testing.assert_array_equal(found["matrices"]["blocks"].toarray(), matrix(0).toarray())
    assert_identical(found["model"].weight, wanted["model"].weight)
    assert_identical(found["model"].links, wanted["model"].links)
    assert found["optimizer"].lr == 0.1 and list(found["optimizer"].state) == ["weight.data"]


def loaded_from_a_file(model, like, path):
    lantern.save(path, model)
    return lantern.load(path, like=like)


def loaded_from_bare_tensors(model, like, path):
    safetensors.numpy.save_file(model.state_dict(), path)
    return lantern.load(path, like=like)


def loaded_from_a_state(model, like, path):
    lantern.save(path, model)
    assert like.load_state_dict(lantern.load(path)) == ([], [])
    return like


WAYS = pytest.mark.parametrize("loaded", [loaded_from_a_file, loaded_from_bare_tensors, loaded_from_a_state])


@WAYS
@pytest.mark.parametrize("cls", [sparse.csr_array, sparse.coo_matrix, sparse.dia_array])
def test_a_module_gets_the_saved_patterns(path, loaded, cls):
    model, like = Graph(untidy(), cls(untidy())), Graph(outside := matrix(1), matrix(1, cls))
    sharing = sparse.csr_array((outside.data, outside.indices, outside.indptr), outside.shape)
    assert like.weight.has_canonical_format
    found = loaded(model, like, path)
    assert_identical(found.weight, model.weight)
    assert_identical(found.links, model.links)
    assert not found.weight.has_canonical_format
    assert not np.shares_memory(found.weight.indices, model.weight.indices)
    assert_identical(sharing, matrix(1))


@WAYS
def test_a_modules_malformed_matrix_is_named(path, loaded):
    model, like = Graph(matrix(0), matrix(0)), Graph(matrix(1), matrix(1))
    model.links.indices = model.links.indices.astype(np.int64) + 2**32
    with pytest.raises(ValueError, match=r"'links' .* outside an axis of 4"):
        loaded(model, like, path)
    assert_identical(like.weight, matrix(1))


@pytest.mark.parametrize("other", [matrix(0, sparse.csc_array), sparse.csr_array(np.ones((3, 5)))])
def test_a_modules_matrix_keeps_its_format_and_shape(path, other):
    with pytest.raises(ValueError, match=r"'weight' is csr of shape \(3, 4\) in the file, but cs"):
        loaded_from_a_file(Graph(matrix(0), None), Graph(other, None), path)


def test_a_state_with_the_same_pattern_is_copied_in_place():
    model = Graph(matrix(0), None)
    (values,) = model.parameters()
    assert list(model.state_dict()) == ["weight.indptr", "weight.indices", "weight.data"]
    model.load_state_dict(Graph(matrix(0) * 2, None).state_dict())
    assert model.weight.data is values and values.tolist() == [2, 4, 6, 8]
    with pytest.raises(ValueError, match=r"missing=\['weight.indptr', 'weight.indices'\]"):
        model.load_state_dict({"weight.data": values})


def test_a_matrix_that_modules_share_stays_consistent(path):
    def holders(links):
        return Graph(np.ones(1), links), Graph(np.ones(1), links), links

    lantern.save(path, holders(untidy()))
    first, second, outside = lantern.load(path, like=holders(matrix(0)))
    assert first.links is second.links
    outside.sort_indices()
    np.testing.assert_array_equal(first.links.toarray(), untidy().toarray())


def test_a_state_of_complex_values_is_refused():
    with pytest.raises(ValueError, match=r"'weight\.data' is complex128"):
        Graph(matrix(0), None).load_state_dict(Graph(matrix(1) * 1j, None).state_dict())


def with_transpose(x):
    model = nn.Module()
    model.there, model.back = x, x.T
    return model


@pytest.mark.parametrize(
    "loaded",
    [
        loaded_from_a_file,
        loaded_from_a_state,
        lambda model, *_: copy.deepcopy(model),
        lambda model, *_: pickle.loads(pickle.dumps(model)),
    ],
)
def test_a_transpose_stays_tied(path, loaded):
    unsorted = sparse.csr_array((X.copy(), np.array([2, 0, 3, 1], np.int32), matrix(0).indptr), (3, 4))
    wanted = unsorted.toarray()
    found = loaded(with_transpose(unsorted), with_transpose(matrix(1)), path)
    found.there.sort_indices()
    found.there.data *= 2
    np.testing.assert_array_equal(found.there.toarray(), 2 * wanted)
    np.testing.assert_array_equal(found.back.toarray(), 2 * wanted.T)


@WAYS
def test_tied_matrices_keep_their_number_of_entries(path, loaded):
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        loaded(with_transpose(sparse.csr_array(np.eye(3, 4))), with_transpose(matrix(1)), path)


@lantern.diff
def step(model, optimizer):
    loss, grads = lantern.value_and_grad(lambda model: np.sum(model(X) ** 2))(model)
    optimizer.update(model, grads)
    return loss


def test_training_resumes_with_the_saved_pattern(path):
    def start(shift):
        model = Graph(matrix(shift), matrix(shift, sparse.coo_array))
        return model, optim.SGD(model, lr=0.001, momentum=0.5)

    run = start(0)
    step(*run)
    rows, columns = matrix(0).nonzero()
    slopes = 2 * (matrix(0) @ (X + X * X))[rows] * X[columns]
    np.testing.assert_allclose(run[0].weight.data, matrix(0).data - 0.001 * slopes)
    assert_identical(run[0].links, matrix(0, sparse.coo_array))
    lantern.save(path, run)
    resumed = lantern.load(path, like=start(1))
    assert [step(*resumed) for _ in range(3)] == [step(*run) for _ in range(3)]


def test_an_optimiser_takes_a_bare_matrix_and_only_its_own_pattern():
    weight = matrix(0)
    optimizer = optim.SGD(weight, lr=0.5)
    optimizer.update(weight, matrix(0))
    assert_identical(weight, matrix(0) / 2)
    with pytest.raises(ValueError, match="pattern"):
        optimizer.update(weight, matrix(1))
    assert_identical(weight, matrix(0) / 2)
