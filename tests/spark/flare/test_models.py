"""Functions of the user's inside a query, and gradients through it."""

import datetime
import functools

import numpy as np
import pytest
from pyspark.errors import PythonException
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import lantern
from lantern import nn
from lantern.spark import LanternModel, flare, udf
from tests.spark.flare.oracle import agree

rng = np.random.default_rng(0)
AREAS, CITIES = rng.uniform(1, 3, 12), np.arange(12) % 3
HOUSES, PRICES = rng.integers(0, 14, 60), rng.uniform(2, 9, 60)
SOLD = HOUSES < 12


@pytest.fixture
def model(session):
    session.createDataFrame(
        list(zip(range(12), AREAS.tolist(), CITIES.tolist(), strict=True)), "id long, area double, city int"
    ).createTempView("houses")
    session.createDataFrame(
        list(zip(HOUSES.tolist(), PRICES.tolist(), strict=True)), "id long, price double"
    ).createTempView("sales")
    model = {"w": np.array(1.5), "b": np.array([0.25, -0.5, 1.0]), "scale": 0.75}

    def guess(area, city):
        return model["scale"] * np.tanh(model["w"] * area) * area + model["b"][city]

    session.udf.register("guess", udf(guess, "double"))
    return model


def errors(model):
    area, city = AREAS[HOUSES[SOLD]], CITIES[HOUSES[SOLD]]
    return model["scale"] * np.tanh(model["w"] * area) * area + model["b"][city] - PRICES[SOLD], city


def by_city(e, city):
    return np.array([e[city == n].mean() for n in range(3)])


ERRORS = "(SELECT guess(area, city) - price AS e, city FROM sales JOIN houses USING (id))"
MEANS = f"(SELECT avg(e) m, city FROM {ERRORS} GROUP BY city)"
OBJECTIVES = {
    f"SELECT avg(e * e) + max(e) FROM {ERRORS} WHERE e < -1": lambda e, _: np.mean(e[e < -1] ** 2) + e[e < -1].max(),
    f"SELECT sum(m * m) FROM (SELECT m FROM {MEANS} ORDER BY m LIMIT 2)": lambda *x: np.sum(
        np.sort(by_city(*x))[:2] ** 2
    ),
    f"SELECT sum(e * m) FROM {ERRORS} JOIN {MEANS} USING (city)": lambda e, city: e @ by_city(e, city)[city],
    f"SELECT sum(abs(e - (SELECT avg(e) FROM {ERRORS}))) FROM {ERRORS}": lambda e, _: np.abs(e - e.mean()).sum(),
    f"SELECT var_samp(e) FROM (SELECT e FROM {ERRORS} UNION ALL SELECT 1.0d)": lambda e, _: np.var(
        np.append(e, 1), ddof=1
    ),
}


@pytest.mark.parametrize("text", OBJECTIVES, ids=range(len(OBJECTIVES)))
def test_a_gradient_is_that_of_finite_differences(session, model, text):
    value, gradient = flare(session.sql(text), strict=True).value_and_grad(model)
    assert value == pytest.approx(OBJECTIVES[text](*errors(model)), rel=1e-12)
    for name in model:
        for index in np.ndindex(np.shape(model[name])):
            step = np.zeros(np.shape(model[name]))
            step[index] = 1e-6
            above, below = (OBJECTIVES[text](*errors(model | {name: model[name] + x})) for x in (step, -step))
            assert np.asarray(gradient[name])[index] == pytest.approx((above - below) / 2e-6, rel=1e-6, abs=1e-7)


def test_each_run_reads_the_model_as_it_is_and_so_does_spark(session, model):
    native = flare(session.sql(f"SELECT min(e) FROM {ERRORS}"))
    lowest = flare(session.sql(f"SELECT percentile_approx(e, 0) FROM {ERRORS}"))
    assert native.native and not lowest.native
    for _ in range(2):
        assert native.collect()[0][0] == pytest.approx(errors(model)[0].min())
        assert lowest.collect()[0][0] == pytest.approx(errors(model)[0].min())
        model["b"] -= 3
        model["scale"] *= 2
    with pytest.raises(lantern.CompileError, match="cannot pass through Spark"):
        lowest.value_and_grad(model)


def test_a_module_trains_on_vectors_whatever_the_threads(session):
    network, x = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1)), rng.normal(size=(9, 3))

    def loss(network, features, target):
        return (network(features.astype(np.float32))[0] - target) ** 2

    points = session.createDataFrame([(n, Vectors.dense(row)) for n, row in enumerate(x)], ["n", "features"])
    rows = session.range(45_000).withColumn("n", F.col("id") % 9).join(points, "n")
    query = flare(
        rows.select(F.avg(udf(functools.partial(loss, network), "double")("features", target=F.col("n") / 9)))
    )
    want = lantern.value_and_grad(lambda m: np.mean((m(x.astype(np.float32))[:, 0] - np.arange(9) / 9) ** 2))(network)
    found, threads = [], lantern.settings.num_threads()
    for count in 1, 3, threads:
        lantern.set_num_threads(count)
        found.append(lantern.tree_leaves(query.value_and_grad(network)))
    for first, second, _, right in zip(*found, lantern.tree_leaves(want), strict=True):
        np.testing.assert_array_equal(first, second)
        np.testing.assert_allclose(first, right, rtol=1e-4, atol=1e-6)


def test_a_gradient_that_would_lack_a_part_is_refused(session, model):
    query = flare(session.sql(f"SELECT sum(e) FROM {ERRORS}"))
    with pytest.raises(ValueError, match="not a copy"):
        query.value_and_grad(lantern.tree_map(np.copy, model))
    view = model["b"][1:]
    session.udf.register("viewed", udf(lambda area: view[0] * area * model["w"], "double"))
    with pytest.raises(ValueError, match="a view of"):
        flare(session.sql("SELECT sum(viewed(area)) FROM houses")).value_and_grad(model)
    with pytest.raises(lantern.CompileError, match="GROUP BY or DISTINCT"):
        flare(session.sql(f"SELECT sum(DISTINCT e) FROM {ERRORS}")).value_and_grad(model)
    with pytest.raises(lantern.CompileError, match="through a decimal"):
        flare(session.sql(f"SELECT double(sum(CAST(m AS decimal(20, 9)))) FROM {MEANS}")).value_and_grad(model)
    for constant in f"SELECT round(sum(e), 4) FROM {ERRORS}", "SELECT sum(area) FROM houses":
        with pytest.raises(lantern.CompileError, match="is rounded, or is not computed"):
            flare(session.sql(constant)).value_and_grad(model)
    with pytest.raises(ValueError, match="null"):
        flare(session.sql(f"SELECT sum(e) FROM {ERRORS} WHERE e > 99")).value_and_grad(model)
    with pytest.raises(TypeError, match="one floating-point column"):
        flare(session.sql(f"SELECT count(e) FROM {ERRORS}")).value_and_grad(model)


def test_functions_take_and_give_what_they_do_in_spark(session):
    day, moment = datetime.date(2024, 2, 29), datetime.datetime(2001, 2, 3, 4, 5)
    rows = [("größe", day, [1.0, 2.0], 3, moment), ("", datetime.date(1, 1, 1), [], -1, moment), (None,) * 5]
    frame = session.createDataFrame(rows, "s string, d date, a array<double>, n int, t timestamp")
    agree(
        frame.select(
            udf(lambda s, d: len(s) + d.year if s.startswith("gr") else None, "int")("s", "d"),
            udf(lambda a, n: a.sum() * n, "float")("a", n="n"),
            udf(lambda s, n: (s + "!", np.ones(2) * n), "struct<s: string, a: array<double>>")("s", "n"),
            udf(lambda t: t.minute > 3, "boolean")("t"),
        ),
        modes=["compiled"],
    )
    with pytest.raises(PythonException, match="ZeroDivisionError"):
        flare(frame.select(udf(lambda n: 1 // (n - 3), "long")("n"))).collect()


@pytest.mark.parametrize("width", [3, pytest.param(300_000, marks=pytest.mark.thorough)])
def test_a_fitted_stage_scores_natively(session, width):
    """Spark broadcasts the wide one."""
    network = nn.Sequential(nn.Linear(2, width), nn.Linear(width, 2)).eval()
    stage = LanternModel._of(network, np.zeros((0, 2), np.float32), []).setClassCol("class")
    frame = stage.transform(session.sql("SELECT array(sin(id), id) AS features FROM range(5)"))
    network[1].bias += 1
    agree(frame, tolerance=1e-6, modes=["interpreted"])
