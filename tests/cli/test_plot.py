"""`streamblr plot`, by the axes that it saves."""

from unittest import mock

import numpy as np
import pytest
from matplotlib.dates import num2date
from matplotlib.figure import Figure

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
KEYS = "a", "$b^$", "c" * 190


@pytest.fixture
def plot(run, cli, tmp_path):
    hours = np.datetime64("2026-03-01T00:00") + np.timedelta64(60, "m") * np.arange(240)
    noise = np.random.default_rng(0).normal(size=240)
    rows = (f"{t}+02:00,{key},{y}\n" for t, y in zip(hours, noise, strict=True) for key in KEYS)
    flags = "--target", "y", "--time", "t", "--key", "id", "--output", tmp_path / "out.csv"
    assert run("t,id,y\n" + "".join(rows), *flags).status == 0

    def plot(*flags):
        with mock.patch.object(
            Figure, "savefig", autospec=True, side_effect=Figure.savefig
        ) as save:
            result = cli("plot", tmp_path / "out.csv", "--output", tmp_path / "out.png", *flags)
        return save.call_args[0][0] if result.status == 0 else result

    return plot


def test_it_has_a_title_labels_the_keys_and_the_range_asked_for(plot):
    flags = "--title", "Cost in $ and $", "--ylabel", "kW", "--key", KEYS[1], "--key", "a"
    figure = plot(*flags, "--since", "2026-03-02T22:00Z", "--until", "2026-03-04")
    assert figure.get_suptitle() == "Cost in $ and $"
    assert [ax.get_title("left") for ax in figure.axes] == [KEYS[1], "a"]
    assert (figure.axes[1].get_xlabel(), figure.axes[0].get_ylabel()) == ("time (UTC+02:00)", "kW")
    times = num2date(figure.axes[0].lines[1].get_xydata()[[0, -1], 0], "Etc/GMT-2")
    assert [f"{time:%d %H:%M}" for time in times] == ["03 00:00", "04 23:00"]


def test_long_texts_and_single_rows_leave_the_layout_whole(plot):
    figure = plot("--title", "x" * 999, "--ylabel", "y " * 999, "--since", "2026-03-10T23:00")
    assert all(ax.get_position().width > 0.8 for ax in figure.axes)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (("--key", "z"), "its keys are 'a'"),
        (("--since", "5"), "--since takes a time"),
        (("--since", "2030-01-01"), "in that range"),
    ],
)
def test_what_cannot_be_drawn_is_named(plot, flags, complaint):
    assert complaint in plot(*flags).err
