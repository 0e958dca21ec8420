import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def one_blas_thread():
    """The matrices here are so small that a second thread costs more than it gives."""
    with threadpool_limits(1, "blas"):
        yield
