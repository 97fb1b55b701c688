import itertools
import math

import pytest
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.linalg import Vectors

from tests.spark.flare.oracle import agree, fail_alike

ARRAYS = [
    (None, None, None, None),
    ([], [], [], {}),
    ([None], [None], [None], {"a": None}),
    ([3, 1, 2, 1], [math.nan, 1.0, -math.inf, math.nan], ["b", "é", "", "b"], {"b": 1, "a": 2}),
    ([2, None, -5, None], [0.0, None, -2.5], ["a", None, "1"], {"é": 3}),
]


@pytest.fixture
def arrays(session):
    others = [(None, None), (1, "a"), (2, "b"), (-1, "é"), (-9, ""), (9, "z")]
    rows = [(n, *a, *b) for n, (a, b) in enumerate(itertools.product(ARRAYS, others))]
    schema = "id int, a array<int>, x array<double>, s array<string>, m map<string, int>, n int, t string"
    return session.createDataFrame(rows, schema)


def agree_on(frame, expressions, **options):
    return agree(frame.selectExpr("id", *(x.strip() for x in expressions.split(";"))), **options)


def test_functions_of_an_array(arrays):
    each = "size({0}); get({0}, 1); try_element_at({0}, -1); array_min({0}); array_max({0}); sort_array({0});"
    each += "sort_array({0}, false); array_distinct({0}); slice({0}, 2, 2); reverse({0}); concat({0}, {0});"
    agree_on(
        arrays,
        "".join(map(each.format, "axs"))
        + """array_contains(a, 1); array_contains(x, double('nan')); array_position(x, -0.0d); array_join(s, '-');
        cast(a as array<double>); cast(x as array<float>); cast(a as array<string>); try_cast(s as array<int>);
        m['a']; map_keys(m); map_values(m); size(m)""",
    )


def test_functions_of_several_columns(arrays):
    agree_on(
        arrays,
        """array(n, 1, null); array(t, 'x'); array(a, a); get(a, n); try_element_at(s, n); slice(a, n, 2);
        array_contains(s, t); array_position(a, n); array_contains(array('a', 'é', null), t); get(array(1.5, 2.5), n);
        array_position(array(2, 1, 2), n); array_join(s, t, t); concat(a, array(n), array(7)); element_at(m, t);
        element_at(map('a', 1.5, 'b', null, 'c', 2.5), t); struct(n, t, a); if(n > 1, struct(n, t), null).t;
        if(n > 1, array(struct(n, t)), null).n; if(n > 1, named_struct('n', 1, 't', 'é'), struct(n, t))""",
    )


@pytest.mark.thorough
def test_without_ansi_mode(session, arrays):
    session.conf.set("spark.sql.ansi.enabled", False)
    agree_on(arrays, "size(a); array_size(a); a[n]; element_at(a, n); cast(s as array<double>); split_part(t, 'a', n)")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("expression", "condition"),
    [
        ("a[n]", "INVALID_ARRAY_INDEX"),
        ("element_at(a, 4)", "INVALID_ARRAY_INDEX_IN_ELEMENT_AT"),
        ("try_element_at(a, n - 1)", "INVALID_INDEX_OF_ZERO"),
        ("slice(a, 1, n)", "INVALID_PARAMETER_VALUE"),
        ("cast(x as array<int>)", "CAST_OVERFLOW"),
    ],
)
def test_errors(arrays, expression, condition):
    fail_alike(arrays.selectExpr(expression), condition)


@pytest.mark.parametrize(
    "generator",
    [
        "explode(s)",
        "posexplode_outer(x)",
        *(
            pytest.param(x, marks=pytest.mark.thorough)
            for x in [
                "explode_outer(m)",
                "posexplode(split(t, ''))",
                "inline(array(struct(n), null))",
                "explode(array(1))",
            ]
        ),
    ],
)
def test_generators(arrays, generator):
    agree(arrays.selectExpr("id", generator), ordered=True)


@pytest.mark.thorough
def test_words_are_counted(arrays):
    agree(arrays.selectExpr("explode(split(concat_ws(' ', s, t), ' ')) word").groupBy("word").count())
    agree(arrays.where("id < 0").selectExpr("explode(a)"))


@pytest.mark.thorough
def test_merged_subqueries(session, arrays):
    arrays.createOrReplaceTempView("arrays")
    frame = session.sql(
        """select id, (select max(t) from arrays), (select struct(min(id) a, 'x' b) from arrays where n > 0)
        from arrays where n > (select avg(n) from arrays) and id > (select min(id) from arrays)"""
    )
    assert "mergedValue" in frame._jdf.queryExecution().optimizedPlan().toString()
    agree(frame)


@pytest.mark.thorough
def test_columns_that_are_null_or_empty_and_literals_that_are_known_late(session, arrays):
    arrays.createOrReplaceTempView("arrays")
    late = {
        "t": "(select max(t) from arrays where id < 0)",
        "u": "(select min(t) from arrays where t > '')",
        "a": "(select first(a) from arrays where id < 0)",
        "b": "(select first(a) from arrays where id = 20)",
    }
    expressions = """upper(t); initcap(t); trim(t); split(t, ','); regexp_extract(t, '(a)$'); double(t); hash(t, n);
        concat_ws(t, s); concat_ws(','); array_join(s, t); sort_array(s); array_distinct(x); array_max(x); m[t];
        array_contains(s, t); slice(a, 1, 1); concat(a, a); string(get(x, 0)); cast(s as array<int>);
        t like {t}; t like {u}; concat(t, {t}); lpad(t, 3, {t}); replace({u}, t, {u}); m[{t}]; m[{u}]; btrim(t, {t});
        get({a}, n); get({b}, n); array_contains({a}, n); array_contains({b}, n); size({a}); sort_array({b});
        split_part({u}, t, 1); split_part(t, {t}, 1); concat({a}, a); instr({u}, {u});
        size(array(null, null))""".format(**late)
    session.conf.set("spark.sql.ansi.enabled", False)
    for rows in ("id = 0", "id = 11", "id < 0"):
        frame = session.createDataFrame(arrays.where(rows).collect(), arrays.schema)
        agree_on(frame, expressions, modes=["interpreted"])


def test_vectors(session):
    vectors = [
        Vectors.sparse(4, [1, 3], [2.0, 0.1]),
        Vectors.dense(1.0, -0.0),
        Vectors.sparse(2, [], []),
        Vectors.dense([]),
    ]
    frame = session.createDataFrame([(n, x, [n, 2]) for n, x in enumerate(vectors)], ["id", "v", "a"])
    agree(frame.select("id", vector_to_array("v"), vector_to_array("v", "float32"), array_to_vector("a")))
