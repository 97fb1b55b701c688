import os
import tempfile

import pytest

from lantern.backends import pipeline

pytest.register_assert_rewrite("tests.oracle")
pipeline.check_every_pass = True

if "LANTERN_CACHE_DIR" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="lantern-tests-")
    os.environ["LANTERN_CACHE_DIR"] = _cache.name
