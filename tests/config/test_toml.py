"""The service's file, and the service on files, in this process."""

import json
import re
import sqlite3
from contextlib import closing

import numpy as np
import pytest

import streamblr
from streamblr.config.service import watch_keys
from tests.support.command import records_in

WATCH = '[[watch]]\nname = "a"\nsource = "feed.csv"\ntarget = "y"\n'
ON_BROKER = WATCH.replace("feed.csv", "mqtt://127.0.0.1:1/#")


@pytest.fixture
def serve(cli, tmp_path):
    def serve(text, *flags):
        (tmp_path / "plant.toml").write_text(text)
        return cli("serve", tmp_path / "plant.toml", *flags)

    return serve


def feed(folder, count):
    """y = 2 x + 0.5 p, where p is far from 0."""
    x, p, noise = np.random.default_rng(0).normal(size=(3000, 3))[:count].T
    p = 1000 + 4 * p
    rows = np.c_[1.8e9 + 60 * np.arange(count), x, p, 2 * x + 0.5 * p + 0.1 * noise].round(4)
    (folder / "feed.csv").write_text(
        "t,x,p,y\n" + "".join(f"{t:.0f},{x},{p},{y}\n" for t, x, p, y in rows)
    )
    return [dict(zip("txpy", row.tolist(), strict=True)) for row in rows]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "no [[watch]]"),
        ("state = \n", "line 1"),
        (WATCH + "lag = 1", "watch 'a': there is no key 'lag'; did you mean 'lags'?"),
        (WATCH + "metrics = 1", "put it above"),
        (WATCH + "min = 0", "'bounds'"),
        (WATCH + "lags = [0]", "watch 'a': lags must be"),
        (WATCH + 'follow = "yes"', "follow is true or false"),
        (WATCH + 'seasons = "1d"', "seasons needs each row's time"),
        (WATCH + "forgetting = 2", "forgetting"),
        (WATCH + 'encoding = "x"', "watch 'a': encoding is unknown"),
        (WATCH + 'output = "feed.csv"', "output of watch 'a' and a source"),
        (WATCH + 'notify = ["nothing://token123"]', "notify 1 is not a URL"),
        (WATCH + 'notify = "json://host/${UNSET_NAME}"', "notify 1 needs UNSET_NAME"),
        (WATCH + 'publish = "mqtt://host/a/#"', "publish needs a plain topic"),
        (WATCH + 'publish = "mqtt://ann:token123@host/a"', "publish: a password"),
        (WATCH.replace("feed.csv", "http://host"), "source: cannot read http://"),
        (WATCH.replace('target = "y"', ""), "watch 'a': target is missing"),
        (WATCH.replace('name = "a"', ""), "watch 1: name is missing"),
        (WATCH + WATCH.replace('"a"', '"A"'), "name is that of an earlier watch"),
        ('metrics = "here"\n' + WATCH, "metrics is an address"),
        ("save_every = 0\n" + WATCH, "save_every takes a time"),
        (ON_BROKER + ON_BROKER.replace('"a"', '"b"') + 'tag = "n"', "tag must be as in watch 'a'"),
    ],
)
@pytest.mark.parametrize("flags", [(), ("--check",)])
def test_a_mistake_is_named_before_anything_starts(serve, tmp_path, text, complaint, flags):
    result = serve(text, *flags)
    assert result.status == 2 and complaint in result.err and "token123" not in result.err
    assert [path.name for path in tmp_path.iterdir()] == ["plant.toml"]


def test_a_check_starts_nothing_and_warns_of_missing_files(serve, tmp_path):
    result = serve(WATCH + 'output = "no/out.csv"', "--check")
    assert result.status == 0 and result.err.count("warning") == 2
    assert not (tmp_path / "state").exists()


def test_every_key_is_documented(pytestconfig):
    known = re.findall(r"`(\w+)`", (pytestconfig.rootpath / "docs/config.md").read_text())
    assert not set(watch_keys()) - set(known)


def test_watches_give_the_records_of_monitors_and_a_bad_one_fails_alone(serve, tmp_path):
    rows = feed(tmp_path, 300)
    keys = (
        'features = ["x"]\nlags = [1]\nbounds = [0, inf]\noutput = "a.jsonl"\nforgetting = 0.99\n'
    )
    typo = WATCH.replace('"a"', '"typo"').replace('"y"', '"yy"')
    result = serve(typo + WATCH + keys)
    assert result.status == 1 and "typo has failed" in result.err and "no column 'yy'" in result.err
    model = streamblr.BayesianLinearRegression(forgetting=0.99)
    alone = streamblr.Monitor("y", features="x", lags=1, bounds=(0, None), model=model)
    assert [r["upper"] for r in records_in(tmp_path / "a.jsonl")] == [
        alone.step(r).upper for r in rows
    ]


def test_a_new_watch_of_a_file_reads_its_history(serve, tmp_path):
    first, second = (
        WATCH + 'output = "a.jsonl"\n',
        WATCH.replace('"a"', '"b"') + 'output = "b.jsonl"',
    )
    feed(tmp_path, 100)
    assert serve(first).status == 0
    for count in 200, 300:
        feed(tmp_path, count)
        assert serve(first + second).status == 0
    assert len(records_in(tmp_path / "a.jsonl")) == 300
    assert records_in(tmp_path / "a.jsonl") == records_in(tmp_path / "b.jsonl")


def test_a_damaged_state_fails_its_own_watch(serve, tmp_path):
    feed(tmp_path, 50)
    (tmp_path / "state").mkdir()
    (tmp_path / "state/a.state").write_text("PK?")
    result = serve(WATCH + WATCH.replace('"a"', '"../b"'))
    assert result.status == 1 and "not a streamblr state" in result.err
    assert streamblr.Monitor.load(tmp_path / "state/..%2Fb.state").scores.learned == 50


@pytest.mark.parametrize("model", ['model = "exact"', "", "forgetting = 0.999", "alpha = 0.01"])
def test_an_added_feature_keeps_the_old_slope_and_finds_its_own(serve, cli, tmp_path, model):
    common = WATCH + f'{model}\ntime = "t"\nalarms = true\noutput = "a.jsonl"\n'
    feed(tmp_path, 1000)
    assert serve(common + 'features = ["x"]').status == 0
    feed(tmp_path, 3000)
    assert serve(common + 'features = ["p", "x"]').status == 0
    report = json.loads(cli("inspect", tmp_path / "state/a.state", "--json").out)
    slopes = report["models"][0]["coefficients"]
    assert (slopes["x"], slopes["p"]) == pytest.approx((2, 0.5), rel=0.04)
    errors = np.array([r["y"] - r["mean"] for r in records_in(tmp_path / "a.jsonl")[1000:]])
    assert np.abs(errors).max() < 8 and errors[100:200].std() < 0.3
    assert report["scores"]["learned"] == 3000 and not report["events"]


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ('features = ["x", "p"]', 'features = ["x"]', "'p', which features must list"),
        ("", "lags = [1]", "which features must list"),
        ("lags = [1]", "lags = [2]", "lags was '1'"),
        ("", 'key = "x"', "key was absent"),
        ('features = ["x"]', 'features = ["x"]\ncategories = ["x"]', "as a number"),
        ("horizon = 3", "horizon = 4", "horizon = 3"),
        ("alarms = true", "", "alarms"),
        ("alarms = true", 'alarms = true\nseasons = "1h"', "seasons"),
        ("", 'model = "exact"', "adaptive model"),
        ("forgetting = 0.9", "forgetting = 0.8", "forgetting=0.9"),
        ('window = 9\nfeatures = "x"', 'window = 9\nfeatures = ["x", "p"]', "window"),
    ],
)
def test_a_change_that_would_lose_what_was_learned_is_refused(
    serve, tmp_path, before, after, named
):
    feed(tmp_path, 60)
    assert serve(f'{WATCH}time = "t"\n{before}').status == 0
    with closing(sqlite3.connect(tmp_path / "state/store.sqlite")) as store, store:
        store.execute("DELETE FROM readings")  # or it could be learned again
    saved = (tmp_path / "state/a.state").read_bytes()
    for flags in (), ("--check",):
        result = serve(f'{WATCH}time = "t"\n{after}', *flags)
        assert result.status == 2 and named in result.err and " --" not in result.err
    assert (tmp_path / "state/a.state").read_bytes() == saved


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("horizon = 3", 'horizon = "10m"\nevery = "2m"\ntz = "Asia/Tokyo"'),
        ('horizon = 3\nfeatures = ["x", "p"]', 'horizon = 3\nfeatures = ["x"]'),
        ("horizon = 3\nlags = [1]", "horizon = 3\nlags = [2]"),
    ],
)
def test_a_change_is_learned_again_as_if_it_had_always_been_so(serve, tmp_path, before, after):
    feed(tmp_path, 400)
    assert serve(f'{WATCH}time = "t"\n{before}').status == 0
    feed(tmp_path, 500)
    fresh = WATCH.replace('"a"', '"b"')
    assert "learned again" in serve(f'{WATCH}time = "t"\n{after}\n{fresh}time = "t"\n{after}').err
    a, b = (streamblr.Monitor.load(tmp_path / f"state/{name}.state") for name in "ab")
    assert a.forecast().mean.tolist() == b.forecast().mean.tolist() and a.scores.rows == 500


def test_watches_share_defaults_and_limits_differ_by_key(serve, tmp_path):
    (tmp_path / "feed.csv").write_text("id,y\n" + "cold/1,9\ncold/2,9\noven,99\nhall,99\n" * 3)
    limits = 'above = { "*" = 30, "cold/*" = 5, "cold/2" = 10, oven = 250 }'
    assert serve(f'[defaults]\nkey = "id"\nevents = "e.jsonl"\n{WATCH}{limits}').status == 0
    assert [event["key"] for event in records_in(tmp_path / "e.jsonl")] == ["cold/1", "hall"]


def test_a_check_refuses_a_short_token_and_a_damaged_store(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMBLR_WEB_TOKEN", "short")
    assert "of 16 characters or more" in serve(f"web = 8080\n{WATCH}", "--check").err
    (tmp_path / "state").mkdir()
    (tmp_path / "state/store.sqlite").write_bytes(b"\xff" * 5000)
    assert "store.sqlite is damaged" in serve(WATCH, "--check").err
