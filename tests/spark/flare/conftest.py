from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.spark.flare.oracle")


@pytest.hookimpl(tryfirst=True)
def pytest_itemcollected(item):
    if item.path.is_relative_to(Path(__file__).parent):
        item.add_marker(pytest.mark.xdist_group("spark"))


@pytest.fixture
def session(spark):
    """It has settings and views of its own."""
    from tests.spark.flare.oracle import LOCAL_ROWS_UNFOLDED

    made = spark.newSession()
    made.conf.set("spark.sql.shuffle.partitions", 1)
    made.conf.set("spark.sql.session.timeZone", "UTC")
    for name, value in LOCAL_ROWS_UNFOLDED.items():
        made.conf.set(name, value)
    return made
