import os
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings

from streamblr._kernel import core
from tests.support.command import Process, call

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """The longest files start first, so that no worker is left alone with one."""
    items.sort(key=lambda item: item.path.stem != "test_serving")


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


@pytest.fixture
def cli(capfd):
    return partial(call, capfd)


@pytest.fixture
def run(cli, tmp_path):
    """Run on a file with this content."""

    def run(content, *flags, name="feed.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return cli("run", path, *flags)

    return run


@pytest.fixture
def broker(tmp_path):
    from tests.support.servers import MOSQUITTO, Broker

    if not MOSQUITTO:
        pytest.skip("needs the broker: apt install mosquitto")
    broker = Broker(tmp_path)
    yield broker
    broker.stop()


@pytest.fixture
def start(tmp_path):
    """Start a command as a process, which ends with the test."""
    started = []

    def start(*arguments, **options):
        started.append(Process(tmp_path / f"stderr{len(started)}", *arguments, **options))
        return started[-1]

    yield start
    for running in started:
        running.process.kill()
        running.process.wait()
