"""What a UDF and a fitted model do with one Arrow batch. These need no Java."""

import decimal
import pickle
import sys

import numpy as np
import pyarrow as pa
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql.pandas.types import to_arrow_type

from lantern import nn
from lantern.spark._columns import table_of
from lantern.spark._pickling import dumps, revived_code
from lantern.spark._scoring import Predictor
from lantern.spark._udf import OverBatch

VECTOR, DOUBLES = to_arrow_type(VectorUDT()), pa.list_(pa.float64())


def vectors(*rows):
    return pa.array([None if each is None else VectorUDT().serialize(each) for each in rows], VECTOR)


MIXED = vectors(Vectors.dense(9, 9, 9), Vectors.sparse(3, {2: 5}), Vectors.dense(1, 2, 3), Vectors.sparse(3, {}))[1:]


def halvings(value, limit, is_wanted=True):
    count = 0
    while value > limit:
        value, count = value / 2, count + 1
    return count if is_wanted else None


def test_numbers_and_nulls():
    values = pa.array([9, 100, None, 8, 1, 50], pa.int16())[1:]
    limits = pa.array([decimal.Decimal("1.5")] * 3 + [None, decimal.Decimal("1.5")])
    found = OverBatch(halvings, pa.int8())(values, limits, is_wanted=pa.array([True] * 4 + [False]))
    assert found.equals(pa.array([7, None, 3, None, None], pa.int8()))
    assert OverBatch(halvings, pa.int8())(pa.nulls(2), pa.nulls(2)).to_pylist() == [None, None]


def test_no_python_runs_for_each_row():
    loop, events = OverBatch(halvings, pa.float64()), []
    columns = pa.array(np.arange(20_000.0)), pa.array(np.ones(20_000))
    loop(*columns)
    sys.setprofile(lambda *event: events.append(event))
    try:
        found = loop(*columns)
    finally:
        sys.setprofile(None)
    assert found.to_pylist() == [halvings(value, 1) for value in range(20_000)]
    assert len(events) < 1000


def test_ragged_and_nested_arrays_go_in_and_out():
    def f(matrix, vector):
        matrix *= 2
        return None if len(matrix) == 3 else (matrix.T, [x for x in vector if x > 1], vector + 1, len(matrix) > 1)

    kind = pa.struct({"turned": pa.list_(DOUBLES), "large": pa.list_(pa.float32()), "next": VECTOR, "tall": pa.bool_()})
    matrices = pa.array([[[1, 2, 3], [4, 5, 6]], [[7]], [[1], [2], [3]]])
    found = OverBatch(f, kind)(matrices, MIXED)
    assert found.type == kind
    assert [each and tuple(each.values()) for each in found.to_pylist()] == [
        ([[2, 8], [4, 10], [6, 12]], [5], {"type": 1, "size": None, "indices": None, "values": [1, 1, 6]}, True),
        ([[14]], [2, 3], {"type": 1, "size": None, "indices": None, "values": [2, 3, 4]}, False),
        None,
    ]
    assert matrices[1].as_py() == [[7]]


@pytest.mark.parametrize(
    ("kind", "column", "error", "message"),
    [
        (pa.int32(), pa.array([1.5]), TypeError, "holds int64, but it returned float64"),
        (pa.int8(), pa.array([300]), ValueError, "300 not in range"),
        (DOUBLES, pa.array([1.5]), TypeError, r"has 1 axes, but it returned the shape \(\)"),
        (pa.struct({"a": pa.int8()}), pa.array([1.5]), TypeError, "must return a tuple of 1 items"),
        (pa.float64(), pa.array([b"a"]), TypeError, "argument 1 of this udf is of type binary"),
        (DOUBLES, pa.array([[1.0, None]]), ValueError, "argument 1 of this udf holds a null"),
    ],
)
def test_what_does_not_fit_is_an_error(kind, column, error, message):
    with pytest.raises(error, match=message):
        OverBatch(lambda x: x, kind)(column)


def test_an_unsigned_integer_does_not_wrap():
    def shifted(x):
        return np.uint64(x) << np.uint64(62)

    class Shifted(nn.Module):
        def forward(self, x):
            return x.astype(np.uint64) << np.uint64(62)

    loop, predict = OverBatch(shifted, pa.int64()), Predictor(Shifted(), np.zeros((0, 2), np.int64), "it")
    assert (loop(pa.array([1])).to_pylist(), predict(pa.array([[0, 1]])).to_pylist()) == ([2**62], [[0, 2**62]])
    for function, column in (loop, [2]), (predict, [[0, 2]]):
        with pytest.raises(ValueError, match="a uint64 that does not fit"):
            function(pa.array(column))


def test_a_prediction_never_uses_the_statistics_of_a_batch():
    example = np.zeros((0, 2), np.float32)
    for layer in nn.BatchNorm1d(2), nn.BatchNorm1d(2, track_running_stats=False).eval(), nn.BatchNorm3d(2):
        with pytest.raises(ValueError, match="the BatchNorm.d at '0' uses the statistics of its batch"):
            Predictor(nn.Sequential(layer), example, "it")
    predict = Predictor(nn.BatchNorm1d(2, eps=0).eval(), example, "it")
    assert predict(pa.array([[1.0, 2.0]])).to_pylist() == [[1, 2]]


def test_dense_and_sparse_vectors_make_one_table():
    table = table_of(MIXED, "it", np.dtype(np.float32))
    np.testing.assert_array_equal(table, np.array([[0, 0, 5], [1, 2, 3], [0, 0, 0]], np.float32), strict=True)
    with pytest.raises(ValueError, match=r"it is ragged: it has rows of the shapes \(1,\) and \(4,\)"):
        table_of(vectors(Vectors.dense([1]), Vectors.sparse(4, {})), "it", table.dtype)
    with pytest.raises(ValueError, match="it holds a null"):
        table_of(vectors(Vectors.dense([1]), None), "it", table.dtype)


class Several(nn.Module):
    def forward(self, x):
        return {"same": x, "pair": (x[:, :1, 0], x[:, 1] > 0)}


def test_a_prediction_has_the_structure_of_the_output():
    predict = Predictor(Several(), np.zeros((0, 2, 1), np.float32), "it")
    found = predict(pa.array([[[n], [n - 1]] for n in range(300)])).to_pylist()
    assert found == [{"same": [[n], [n - 1]], "pair": {"_1": n, "_2": float(n > 1)}} for n in range(300)]
    with pytest.raises(ValueError, match=r"it has a row of the shape \(3,\), but the model was trained on \(2, 1\)"):
        predict(MIXED)


CELL = """
import numpy as np
import lantern
from lantern import nn
from lantern.nn import relu

SCALE = 2.0

@lantern.diff
def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)

@lantern.custom_jvp
def steep(x):
    return x

steep.defjvp(lambda primals, tangents: (primals[0], 10 * tangents[0]))

class Scaled(nn.Module):
    def forward(self, x):
        return SCALE * relu(np.array([x]))[0]

model = Scaled()

def f(x):
    return power.grad(x, 3) + lantern.grad(steep)(x) + model(x)
"""


def test_code_travels_with_its_source_and_leaves_the_original_alone(notebook):
    cell = notebook(CELL)
    pickled, forward = dumps(OverBatch(cell["f"], pa.float64())), cell["Scaled"].forward
    name = cell["f"].__code__.co_filename
    loop = pickle.loads(pickled)
    sys.modules["linecache"].cache[name] = 1, None, ["something_else = 1\n"], name
    cell["SCALE"] = 5.0
    assert loop(pa.array([2.0])).to_pylist() == [12 + 10 + 4]
    assert cell["Scaled"].forward is forward
    assert pickle.loads(dumps(nn.relu)) is nn.relu


def test_code_from_another_python_is_refused():
    with pytest.raises(ValueError, match="only Python 3.8 can run"):
        revived_code("3.8", b"", "")
