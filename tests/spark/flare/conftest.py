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
    made = spark.newSession()
    made.conf.set("spark.sql.shuffle.partitions", 1)
    made.conf.set("spark.sql.session.timeZone", "UTC")
    # Or Spark would compute a query on local rows while planning it, and leave nothing to test.
    made.conf.set("spark.sql.optimizer.excludedRules", "org.apache.spark.sql.catalyst.optimizer.ConvertToLocalRelation")
    return made
