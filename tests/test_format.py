"""What each released format version stored must open in every later release.

The files in fixtures/ are never rewritten. For a new version, add a folder with
`python tests/test_format.py tests/fixtures/vN`.
"""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from command import STREAMBLR
from models import MAKERS
from oracle import close

import streamblr

VERSIONS = sorted((Path(__file__).parent / "fixtures").iterdir()) if __name__ != "__main__" else []
every_version = pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)

STEPS = np.arange(120.0)
X = np.c_[np.sin(STEPS), np.cos(STEPS / 3)]
Y = 2 + X @ [1, -3] + np.sin(STEPS**2) / 2
SKIES = "sun", "rain", "fog"
FEED = ["t,id,sky,x,y\n"] + [
    f"{1700000000 + 600 * i},{'ab'[i % 2]},{SKIES[i % 3]},{X[i, 0]:.4f},{Y[i]:.4f}\n"
    for i in range(120)
]
FLAGS = ["--target", "y", "--feature", "x", "--feature", "sky", "--lag", "2", "--key", "id"]
FLAGS += ["--time", "t", "--season", "1d", "--hold", "1h", "--dedupe", "1s"]


def carry_on(model):
    forecasts = model.predict_learn_many(X[90:], Y[90:], t=STEPS[90:])
    return [forecasts.mean.tolist(), forecasts.std.tolist()]


@every_version
def test_models_and_pickles_carry_on_as_they_did(folder):
    expected = json.loads((folder / "expected.json").read_text())["models"]
    saved = streamblr.load(folder / "models.state")
    pickled = pickle.loads((folder / "models.pickle").read_bytes())
    assert len(expected) >= 10
    for name, forecasts in expected.items():
        close(carry_on(saved[name]), forecasts, 1e-7)
        close(carry_on(pickled[name]), forecasts, 1e-7)
    close(carry_on(streamblr.load(folder / "one.state")), expected["factored"], 1e-7)


@every_version
def test_other_pickles_open(folder):
    expected = json.loads((folder / "expected.json").read_text())
    pipeline, posterior, forecast = pickle.loads((folder / "values.pickle").read_bytes())
    close(pipeline.predict_one({"x": 0.3}), expected["pipeline"], 1e-7)
    close([*posterior.std, *forecast.interval()], expected["values"])


@every_version
def test_a_run_resumes(folder, run, tmp_path):
    state = shutil.copy(folder / "run.state", tmp_path)
    result = run("".join(FEED), *FLAGS, "--state", state)
    assert result.column("row") == list(range(91, 121))
    close(result.column("mean"), json.loads((folder / "expected.json").read_text())["run"], 1e-7)


def write_fixtures(folder):
    from streamblr.bases import Fourier, GaussianRBF, Polynomial, RandomFourier

    folder.mkdir(parents=True)
    models = streamblr.ModelsByKey({name: make() for name, make in MAKERS.items()})
    for model in models.values():
        model.learn_many(X[:90], Y[:90], t=STEPS[:90])
    models["young"] = streamblr.AdaptiveRegression()
    models["young"].learn_many(X[:5], Y[:5] + 1e6 * (STEPS[:5] == 1))
    models.save(folder / "models.state")
    models["factored"].save(folder / "one.state")
    (folder / "models.pickle").write_bytes(pickle.dumps(models))

    union = Polynomial(2) + GaussianRBF([0, 1], 1) + Fourier(3) + RandomFourier(4)
    pipeline = union | streamblr.BayesianLinearRegression(alpha=1)
    for x, y in zip(X[:, 0], Y, strict=True):
        pipeline.learn_one({"x": x}, y)
    posterior, forecast = models["prior"].posterior, models["factored"].predict_dist_one({0: 1})
    (folder / "values.pickle").write_bytes(pickle.dumps((pipeline, posterior, forecast)))

    feed = folder / "feed.csv"
    feed.write_text("".join(FEED[:91]))
    subprocess.check_output([*STREAMBLR, "run", feed, *FLAGS, "--state", folder / "run.state"])
    feed.write_text("".join(FEED))
    records = subprocess.check_output([*STREAMBLR, "run", feed, *FLAGS]).splitlines()
    for leftover in feed, folder / ".run.state.lock":
        leftover.unlink()
    expected = {
        "pipeline": pipeline.predict_one({"x": 0.3}),
        "values": [*posterior.std, *forecast.interval()],
        "run": [json.loads(record)["mean"] for record in records[90:]],
        "models": {name: carry_on(model) for name, model in models.items()},
    }
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
