"""An option is declared once, and is then an argument, a flag and a TOML key."""

import inspect
import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import streamblr
from streamblr import Monitor
from streamblr._errors import OptionError
from streamblr.config.monitor import MonitorConfig

WATCH = '[[watch]]\nname = "a"\nsource = "feed.csv"\ntarget = "y"\n'
NEW_OPTION = """    patience: int = _input(rules.count_from(2), "How long to bear it.", 7)\n\n"""
FRONT_ENDS = """
import inspect, sys, streamblr
from streamblr.cli import main
print(inspect.signature(streamblr.Monitor).parameters["patience"])
print(streamblr.Monitor("y", patience=3))
print("How long to bear it." in streamblr.Monitor.__doc__)
try:
    streamblr.Monitor("y", patience=1)
except ValueError as error:
    print(error)
for words in "run --help", "run - --target y --patience 1", "serve plant.toml":
    sys.argv[1:] = words.split()
    try:
        main()
    except SystemExit:
        pass
"""


def test_one_new_line_makes_an_option_everywhere(tmp_path):
    shutil.copytree(Path(streamblr.__file__).parent, tmp_path / "streamblr")
    module = tmp_path / "streamblr/config/monitor.py"
    module.write_text(module.read_text().replace("    level: ", NEW_OPTION + "    level: "))
    (tmp_path / "plant.toml").write_text(WATCH + "patience = 1")
    command = [sys.executable, "-c", FRONT_ENDS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    complaint = "patience must be a whole number, 2 or more; got 1"
    assert done.stdout.splitlines()[:4] == [
        "patience=7",
        "Monitor('y', patience=3, model=AdaptiveRegression)",
        "True",
        complaint,
    ]
    assert "--patience" in done.stdout and "How long to bear it (default 7)." in done.stdout
    assert done.stderr.splitlines() == [
        f"streamblr: error: --{complaint}",
        f"streamblr: error: plant.toml: watch 'a': {complaint}",
    ]


@pytest.mark.parametrize(
    ("name", "flag", "value"),
    [
        ("lags", "--lag", "0"),
        ("seasons", "--season", "daily"),
        ("tz", "--tz", "Mars/Olympus"),
        ("level", "--level", 95.0),
        ("event_rate", "--event-rate", 0.5),
        ("max_memory", "--max-memory", "lots"),
        ("time_format", "--time-format", "iso"),
    ],
)
def test_one_rule_words_a_mistake_for_each_front_end(name, flag, value, cli, tmp_path):
    with pytest.raises(OptionError) as caught:
        Monitor("y", **{name: value})
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.field == name and str(error) == f"{name} {error.complaint}"
    assert f"error: {flag} {error.complaint}" in cli("run", "-", "--target", "y", flag, value).err
    (plan := tmp_path / "plant.toml").write_text(f"{WATCH}{name} = {json.dumps(value)}")
    assert f"watch 'a': {error}" in cli("serve", plan).err


def test_the_signature_has_every_option():
    assert set(inspect.signature(Monitor).parameters) == {
        "model",
        "future",
        *MonitorConfig.declared,
    }
    with pytest.raises(TypeError, match="no argument 'lag'"):
        Monitor("y", lag=1)


def test_an_event_rate_implies_alarms_everywhere(run, cli, tmp_path):
    assert Monitor("y", event_rate=1e-4).step({"y": 1}).score == 0
    assert run("y\n1\n", "--target", "y", "--event-rate", 1e-4).column("score") == [0]
    (tmp_path / "feed.csv").write_text("y\n1\n")
    (tmp_path / "plant.toml").write_text(WATCH + 'event_rate = 1e-4\noutput = "out.jsonl"')
    assert cli("serve", tmp_path / "plant.toml").status == 0
    assert json.loads((tmp_path / "out.jsonl").read_text())["score"] == 0
    Monitor("y").save(tmp_path / "plain")
    assert Monitor.load(tmp_path / "plain", event_rate=1e-3).step({"y": 1}).score == 0
    assert not hasattr(Monitor("y", alarms=False, event_rate=1e-3).step({"y": 1}), "score")


def test_python_is_told_of_arguments(tmp_path):
    monitor = Monitor("y", time="t", key="id", max_keys=1)
    monitor.step({"y": 1, "t": "2026-01-01", "id": "a"})
    assert "raise max_keys" in monitor.step({"y": 1, "t": "2026-01-01", "id": "b"}).reason
    reasons = monitor.process(pd.DataFrame({"y": [1], "t": ["01/02/2026"], "id": "a"}))["reason"]
    assert "give time_format='dmy' or time_format='mdy'" in reasons[0]
    monitor.save(tmp_path / "state")
    with pytest.raises(ValueError, match="lags was absent and is now '1'"):
        Monitor.load(tmp_path / "state", lags=1)


def test_braces_in_a_users_text_are_no_options(run):
    result = run("y,{time}\n1,2\n", "--target", "y")
    assert "features: '{time}' (choose with --feature or --lag)" in result.err
