import gc

import pytest
from hypothesis import HealthCheck, settings

from tests.support import MODES

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Otherwise each full collection of garbage goes through every module and test again.
    gc.freeze()


@pytest.fixture(params=MODES)
def mode(request):
    """Each way of running a function: by primitives, by kernels, and on both `jit` backends."""
    return MODES[request.param]
