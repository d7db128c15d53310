"""Dask, on a real cluster of worker processes on loopback."""

import os
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import streamblr
from streamblr import BayesianLinearRegression as Model
from streamblr.dask import fit, fit_by_key, predict
from tests.support.oracle import Batch, close, linear_data

X, Y = linear_data(4000, 3)
W = np.tile([1, 2.0], 2000)
DEVICE = np.sort(np.random.default_rng(0).integers(1, 4, 4000))
TABLE = pd.DataFrame(X).add_prefix("x").assign(y=Y, device=DEVICE, note="text")
TABLE["row"] = TABLE.index.astype(str)


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def frame(tmp_path_factory):
    folder = tmp_path_factory.mktemp("history")
    for index, rows in enumerate(np.array_split(np.arange(4000), 20)):
        TABLE.iloc[rows].to_parquet(folder / f"part.{index}.parquet")
    return dd.read_parquet(folder)


def test_fit_equals_the_single_pass_and_keeps_what_the_model_knew(frame):
    model = Model(alpha=2.0)
    model.learn_many(TABLE.iloc[:100, :3], Y[:100])
    frame = frame.assign(w=frame.row.astype(int) % 2 + 1.0).drop(columns="device")
    fitted = fit(model, frame[frame.row.astype(int) >= 100], target="y", weight="w")
    oracle = Batch(X, Y, np.r_[np.ones(100), W[100:]], alpha=2.0)
    close(fitted.posterior.mean, oracle.mean)
    close(fitted.posterior.covariance, oracle.noise * oracle.inverse)
    assert model.posterior.n == 100
    found = predict(fitted, frame).compute()
    means, inflations = np.transpose([oracle.predict(row) for row in X])
    close(found["mean"], means)
    close(found["variance"], oracle.noise * inflations)


def test_backfill_by_key_then_go_live(frame, run, tmp_path):
    models = fit_by_key(Model(), frame[frame.row.astype(int) % 10 > 0], target="y", key="device")
    found = predict({key: models[key] for key in (1, 2)}, frame, key="device").compute()
    assert found["mean"].isna().tolist() == (DEVICE == 3).tolist()
    close(found["mean"][DEVICE == 2], models[2].predict_many(TABLE[DEVICE == 2].iloc[:, :3]))
    models.save(state := tmp_path / "state")
    live = run(
        TABLE[::10].to_csv(index=False), "--target", "y", "--key", "device", "--state", state
    )
    assert live.column("status") == ["learned"] * 400
    for key, model in streamblr.load(state).items():
        close(
            model.posterior.mean, Batch(X[int(key) == DEVICE], Y[int(key) == DEVICE], alpha=0).mean
        )


def test_a_worker_killed_midway_costs_nothing(frame, client, tmp_path):
    marker = tmp_path / "killed"

    def die_once(part):
        if len(part) and part.index[0] == 2400 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return part

    frame = frame.map_partitions(die_once, meta=frame._meta)
    fitted = fit(Model(), frame, target="y", features=["x0", "x1", "x2"])
    assert marker.exists() and fitted.posterior.n == 4000
    close(fitted.posterior.mean, Batch(X, Y, alpha=0).mean)
    client.wait_for_workers(2)


def test_mistakes_are_explained(frame):
    with pytest.raises(ValueError, match="forgetting"):
        fit(Model(forgetting=0.9), frame, target="y")
    with pytest.raises(ValueError, match="no column 'z'"):
        fit(Model(), frame, target="z")
    with pytest.raises(ValueError, match="feature 'x1' is nan"):
        fit(Model(), frame.assign(x1=frame.x1.where(frame.x1 < 3)), target="y")
