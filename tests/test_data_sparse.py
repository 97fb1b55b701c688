"""Batches of the rows of sparse matrices."""

import numpy as np
import pytest
from scipy import sparse

import lantern
from lantern import data, nn, optim
from lantern.data.batching import collate

RNG = np.random.default_rng(0)
DENSE = (RNG.random((12, 5)) * (RNG.random((12, 5)) < 0.4)).astype(np.float32)
DENSE[:8], DENSE[5, 1] = 0, 1  # batches of four have no entry, one entry and several


@pytest.mark.parametrize(
    ("cls", "wanted"),
    [
        (sparse.csr_array, sparse.csr_array),
        (sparse.coo_array, sparse.csr_array),
        (sparse.dok_array, sparse.csr_array),
        (sparse.csc_matrix, sparse.csr_matrix),
    ],
)
@pytest.mark.parametrize("collate_fn", [None, collate])
def test_a_batch_is_one_matrix(cls, wanted, collate_fn):
    dataset = data.TensorDataset(cls(DENSE), np.arange(12))
    batches = list(data.DataLoader(dataset, 5, shuffle=True, collate_fn=collate_fn))
    assert len(dataset) == 12 and [len(rows) for _, rows in batches] == [5, 5, 2]
    for batch, rows in batches:
        assert type(batch) is wanted
        np.testing.assert_array_equal(batch.toarray(), DENSE[rows], strict=True)


def test_a_batch_takes_one_indexing_and_the_dataset_no_copy(monkeypatch):
    indexed, original = [], sparse.csr_array.__getitem__
    monkeypatch.setattr(sparse.csr_array, "__getitem__", lambda x, key: indexed.append(x) or original(x, key))
    loader = data.DataLoader(whole := sparse.csr_array(DENSE), 4)
    np.testing.assert_array_equal(sparse.vstack(list(loader)).toarray(), DENSE)
    assert len(loader) == len(indexed) == 3 and all(x is whole for x in indexed)


def test_a_loader_of_a_bare_matrix_resumes(tmp_path):
    loader = data.DataLoader(sparse.coo_array(DENSE), 4, bucket_by=lambda row: -row.nnz)
    batches = iter(loader)
    assert next(batches).nnz == np.count_nonzero(DENSE[8:])
    lantern.save(tmp_path / "loader", loader)
    assert [x.nnz for x in lantern.load(tmp_path / "loader", like=loader)] == [x.nnz for x in batches] == [1, 0]


def test_only_rows_are_stacked():
    graphs = [sparse.eye_array(size) for size in (1, 3)]
    assert [x.shape for x in collate(graphs)] == [(1, 1), (3, 3)]
    with pytest.raises(ValueError, match=r"item\['x'\]: one sparse row has 2 columns, and another 3"):
        collate([{"x": sparse.csr_array((1, size))} for size in (2, 3)])


def test_unfit_matrices_are_refused():
    broken = sparse.csr_array(DENSE)
    broken.indptr[3] = 10**6
    with pytest.raises(ValueError, match="the dataset is a malformed csr_array"):
        data.DataLoader(broken)
    with pytest.raises(ValueError, match="needs two axes"):
        data.TensorDataset(sparse.coo_array(np.ones(3)))
    with pytest.raises(ValueError, match="the same number of rows"):
        data.TensorDataset(sparse.csr_array(DENSE), np.arange(3))


def test_a_step_compiles_once_and_trains_as_on_dense_batches():
    def step(model, optimizer, x):
        loss, grads = lantern.value_and_grad(lambda model: np.mean((model(x) - 1) ** 2))(model)
        optimizer.update(model, grads)
        return loss

    def losses(step, dataset, **options):
        lantern.manual_seed(0)
        optimizer = optim.SGD(model := nn.Linear(5, 2), lr=0.1)
        return [step(model, optimizer, x) for _ in range(2) for x in data.DataLoader(dataset, 4, **options)]

    compiled, wanted = lantern.diff(step), losses(lantern.diff(step), DENSE)
    for collate_fn in None, collate:
        np.testing.assert_allclose(losses(compiled, sparse.csr_array(DENSE), collate_fn=collate_fn), wanted, 1e-5)
    assert not compiled.cache_info().reasons


@pytest.mark.parametrize("x", [sparse.csr_matrix(DENSE), sparse.csr_array(DENSE)[9]])
def test_linear_outside_compiled_code(x):
    layer = nn.Linear(5, 2)
    found = layer(x)
    assert type(found) is np.ndarray and found.dtype == np.float32
    np.testing.assert_allclose(found, x.toarray() @ layer.weight.T + layer.bias, 1e-5)
    with pytest.raises(lantern.CompileError, match="float32 weights, but its input is float64"):
        layer(x.astype(np.float64))
