"""docs/reference/sql.md lists the functions that run natively."""

import pytest

from tests.spark.flare.function_names import PAGE, current_page, release_of


@pytest.mark.thorough
def test_the_page_is_current(spark):
    if release_of(spark) not in (page := PAGE.read_text()):
        pytest.skip(f"the page was not made with {release_of(spark)}")
    assert page == current_page(spark), "run `python -m tests.spark.flare.function_names`"
