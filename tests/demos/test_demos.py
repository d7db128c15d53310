"""Every demo runs, and figures show what the posterior says."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from rich.console import Console

from streamblr import BayesianLinearRegression, plot
from streamblr.bases import Polynomial
from streamblr.demos.playing import _SCENES
from streamblr.runner.controls import Controls
from tests.support.oracle import Batch, close, learn, linear_data

SCRIPTS = sorted(Path(__file__).parents[2].glob("demos/*.py"))


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_scripts_save_their_figures(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, name = runpy.run_path(str(script)), script.stem[3:]
    assert plt.imread(f"{name}.png").std() > 0.05
    if name in _SCENES:  # the terminal plays the same experiment
        scene = _SCENES[name][0]()
        scene.advance(scene.remaining)
        close(scene.model.posterior.mean, names["model"].posterior.mean)
    assert names.get("best", 3) == 3


@pytest.mark.parametrize(
    ("name", "summary"),
    [
        ((), "1,268 rows: 1,244 learned"),
        (("tomorrow",), "total of 24 steps"),
        (("fault",), "events: 1 spike, 1 shift, 1 stuck, 1 silent"),
        (("service",), "celsius stuck at"),
        (("drift",), "after a shift"),
        (("race",), "river's random forest"),
        (("cubic",), "after 10 rows"),
        (("line",), "after 20 rows"),
        (("sine",), "after 25 rows"),
    ],
)
def test_with_no_terminal_a_demo_prints_a_summary(cli, name, summary):
    result = cli("demo", *name)
    assert result.status == 0 and summary in result.out


@pytest.mark.parametrize("name", _SCENES)
def test_scenes_change_as_they_play(name):
    scene, console, frames = _SCENES[name][0](), Console(width=80, height=24), set()
    for rows in 0, 1, scene.remaining - 1:
        scene.advance(rows)
        with console.capture() as captured:
            console.print(scene.draw(80, 24, Controls()))
        frames.add(captured.get())
    assert len(frames) == 3


def test_figures_draw_the_posterior_on_the_axes_given():
    x, y = linear_data(20, 1)
    posterior, oracle = (
        learn(BayesianLinearRegression(beta=4), x, y).posterior,
        Batch(x, y, None, 0, 4),
    )
    _, (left, middle, right) = plt.subplots(3)
    assert plot.band(posterior, [0, 1], data=(x, y), ax=left) is left
    mean, inflation = oracle.predict([1])
    close(left.lines[0].get_ydata()[1], mean)
    at_one = [v for u, v in left.collections[0].get_paths()[0].vertices if u == 1]
    close(max(at_one), mean + 1.959964 * np.sqrt(inflation / 4), 1e-6)
    assert len(plot.curves(posterior, [0, 1], n=7, seed=0, ax=middle).lines) == 7
    offsets = plot.contours(posterior, ax=right).patches[0].get_xy() - oracle.mean
    close(np.einsum("ij,jk,ik->i", offsets, 4 * oracle.gram, offsets), [9] * len(offsets))
    with pytest.raises(ValueError, match="not named 'x'"):
        plot.band(posterior, [0, 1], Polynomial(1))


@pytest.mark.parametrize(
    ("module", "extra", "arguments"),
    [
        ("matplotlib", "plot", ["plot", "/dev/null", "--output", "figure.png"]),
        ("paho.mqtt.client", "mqtt", ["run", "mqtt://127.0.0.1/t", "--target", "y"]),
        ("serial", "serial", ["run", "serial:///dev/absent", "--target", "y"]),
    ],
)
def test_a_missing_extra_names_its_install_command(cli, monkeypatch, module, extra, arguments):
    monkeypatch.setitem(sys.modules, module, None)
    result = cli(*arguments)
    assert result.status == 1 and f"pip install 'streamblr[{extra}]'" in result.err
