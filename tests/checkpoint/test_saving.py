"""Saving and loading."""

import contextlib
import json
import os
import pickle
import resource
import signal

import numpy as np
import pytest

import streamblr
from streamblr import BayesianLinearRegression as Model
from streamblr.checkpoint import archive
from tests.support.models import every_model
from tests.support.oracle import learn, linear_data, state


@pytest.fixture
def path(tmp_path):
    learn(Model(), *linear_data(20, 3)).save(tmp_path / "model.state")
    return tmp_path / "model.state"


def rewrite(path, change):
    with np.load(path) as archive:
        header, table = json.loads(archive["header"].tobytes()), archive["table0"]
    arrays = {name: table[name] for name in table.dtype.names}
    change(header, arrays)
    table = np.empty(1, [(name, "<f8", array.shape[1:]) for name, array in arrays.items()])
    for name, array in arrays.items():
        table[name] = array
    with path.open("wb") as file:
        np.savez(file, header=np.frombuffer(json.dumps(header).encode(), np.uint8), table0=table)


@every_model
@pytest.mark.parametrize("stop", [0, 5, 100])
def test_save_load_and_go_on_is_bit_for_bit_the_uninterrupted_run(make, stop, tmp_path):
    x, y = linear_data(300, 9)
    y[2] = 1e5
    learn(make(), x[:stop], y[:stop], t=range(stop)).save(tmp_path / "model")
    resumed = learn(streamblr.load(tmp_path / "model"), x[stop:], y[stop:], t=range(stop, 300))
    straight = learn(make(), x, y, t=range(300))
    assert resumed._dump()[1].tobytes() == straight._dump()[1].tobytes()
    assert repr(resumed) == repr(straight)


def test_names_keep_their_types(tmp_path):
    names = ["1", 1, 2.5, ("lag", (3, "x")), None, "°C \udcff", np.int64(7)]
    model = Model(alpha=np.float32(0.5))
    model.learn_one(dict.fromkeys(names, 1.0), 1.0)
    streamblr.ModelsByKey({("site", 4): model}).save(tmp_path / "model")
    assert streamblr.load(tmp_path / "model")["site", 4].posterior.names == ("intercept", *names)
    model.learn_one({frozenset(): 1.0}, 1.0)
    with pytest.raises(TypeError, match="frozenset"):
        model.save(tmp_path / "model")


def test_any_damage_is_refused_by_name_or_harmless(path):
    good, expected = path.read_bytes(), state(streamblr.load(path))
    flipped = [good[:i] + bytes([good[i] ^ 4]) + good[i + 1 :] for i in range(len(good))]
    for content in [b"", b"a,b\n", pickle.dumps(1), good[:200], good[:-30], *flipped]:
        path.write_bytes(content)
        try:
            assert state(streamblr.load(path)) == expected
        except ValueError as error:
            assert "model.state is" in str(error) and "not a streamblr state" in str(error)


def test_a_newer_state_is_refused(path):
    pickled = streamblr.load(path).__getstate__()
    rewrite(path, lambda header, _: header.update(version=99))
    with pytest.raises(ValueError, match=r"model\.state has format version 99, from a newer"):
        streamblr.load(path)
    with pytest.raises(ValueError, match="newer"):
        Model().__setstate__(pickled | {"version": 99})


@pytest.mark.parametrize(
    "change",
    [
        lambda header, _: header["models"][0]["names"].append("more"),
        lambda header, _: header["models"][0].update(names=[0, 0, 1]),
        lambda header, _: header["models"][0].update(table="table7"),
        lambda header, _: header["models"][0].update(kind="adaptive"),
        lambda header, _: header["models"][0]["params"].update(alpha=-1, flat=False),
        lambda header, _: header["models"].append(header["models"][0]),
        lambda header, _: header["models"].clear() or header.pop("run"),
        lambda _, arrays: arrays["target"].fill(np.nan),
        lambda _, arrays: arrays["diagonal"].fill(-1),
        lambda _, arrays: arrays.update(upper=np.zeros((1, 5))),
    ],
)
def test_a_tampered_state_is_refused(path, change):
    rewrite(path, change)
    with pytest.raises(ValueError, match=r"model\.state is damaged"):
        streamblr.load(path)


def test_a_model_may_gain_or_lose_an_array(path):
    def as_another_release(_, arrays):
        del arrays["gate.width"]  # which must start at 1
        arrays["since.dropped"] = np.ones((1, 7))
        arrays["target"] = arrays.pop("target")

    expected = state(streamblr.load(path))
    rewrite(path, as_another_release)
    assert state(streamblr.load(path)) == expected


def test_the_file_and_then_its_folder_are_synced(path, monkeypatch):
    synced, model = [], streamblr.load(path)
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    model.save(path)
    assert synced == [path.stat().st_ino, path.parent.stat().st_ino]


@every_model
def test_no_stored_value_can_crash_the_kernel(make):
    x, y = linear_data(45, 3)
    names, values, _ = learn(make(), x[:5], y[:5], t=range(5))._dump()
    rng, loaded = np.random.default_rng(0), 0
    for _ in range(200):
        tampered, model = values.copy(), make()
        places = rng.integers(0, len(values), 3) * rng.integers(0, 2, 3)
        tampered[places] = rng.choice([-1e300, -1, 0, 0.5, 31, 33, 1e300], 3)
        with contextlib.suppress(ValueError, FloatingPointError):
            model._load(names, tampered)
            loaded += 1
            model.predict_learn_many(x, y, t=np.arange(45))
    assert 0 < loaded < 200


def test_a_full_disk_leaves_the_last_good_file(path):
    good, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    model = learn(Model(), *linear_data(20, 40))
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.state"):
            model.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == good and list(path.parent.iterdir()) == [path]


def test_a_state_that_is_synced_in_pieces_is_whole(tmp_path, monkeypatch):
    monitor, syncs = streamblr.Monitor("y", key="id"), []
    for row in range(2000):
        monitor.step({"id": row % 500, "x": row % 7, "y": row % 11})
    monkeypatch.setattr(os, "fsync", syncs.append)
    saved = monitor._engine.checkpoint()
    archive.write(tmp_path / "state", saved.keys, saved.monitor, is_beside_feed=True)
    assert len(syncs) > (tmp_path / "state").stat().st_size / 3e6 + 1
    row = {"id": 499, "x": 3, "y": 4}
    assert streamblr.Monitor.load(tmp_path / "state").step(row) == monitor.step(row)
