import pytest

from lantern import _runtime


@pytest.fixture(params=[16, 32, 64])
def vector_bytes(request):
    widest = _runtime.limit_vector_bytes(64)
    if request.param > widest:
        pytest.skip("this processor has no such vectors")
    _runtime.limit_vector_bytes(request.param)
    yield
    _runtime.limit_vector_bytes(64)
