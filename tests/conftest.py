import os
from pathlib import Path

import pytest
from hypothesis import settings

from streamblr._kernel import core

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    if "STREAMBLR_DATA" not in os.environ:
        pytest.skip("set STREAMBLR_DATA to the folder of public data sets")
    return Path(os.environ["STREAMBLR_DATA"]).resolve()


@pytest.fixture(params=["factored", "sherman-morrison"])
def solver(request):
    return request.param


@pytest.fixture(params=core.engines())
def engine(request):
    """Each build of the inner loops that this processor runs."""
    core.use_engine(request.param)
    yield
    core.use_engine(core.engines()[0])
