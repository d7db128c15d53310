import pytest

from tests.support.command import call


@pytest.fixture
def here(capfd, tmp_path, monkeypatch):
    """The command line, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: call(capfd, *words)
