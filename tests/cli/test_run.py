"""`streamblr run`: records, features, keys, alarms and errors."""

import csv
import json
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import streamblr
from tests.support.command import STREAMBLR
from tests.support.oracle import Batch, close, linear_data

FIELDS = "row time key y mean std lower upper p_value anomaly status reason"
EXACT = "--model", "exact"


def table(x, y):
    return pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv(index=False)


def lines(*messages):
    return "".join(json.dumps(message) + "\n" for message in messages)


def test_each_record_is_the_batch_forecast_from_the_rows_before(run):
    x, y = linear_data(30, 2)
    result = run(table(x, y), "--target", "y", *EXACT, "--level", 0.8)
    first, last = result.records[0], result.records[-1]
    assert " ".join(first) == FIELDS and result.column("row") == list(range(1, 31))
    assert [first[name] for name in ("std", "lower", "upper", "p_value")] == [None] * 4
    oracle = Batch(x[:-1], y[:-1], alpha=0)
    mean, inflation = oracle.predict(x[-1])
    t = stats.t(26, mean, np.sqrt(oracle.squared_scale * inflation))
    expected = [mean, t.std(), *t.interval(0.8), 2 * min(t.cdf(y[-1]), t.sf(y[-1]))]
    close([last[name] for name in ("mean", "std", "lower", "upper", "p_value")], expected)
    assert "features: 'x0', 'x1'" in result.err and "30 learned" in result.err


def test_the_gas_turbine_ends_on_the_batch_fit(cli, data):
    path = data / "streams/gas_turbine_2015.csv"
    result, values = cli("run", path, "--target", "NOX", *EXACT), pd.read_csv(path).to_numpy()
    assert result.column("status") == ["learned"] * 7384
    x, y = values[:, :-1] - values[:, :-1].mean(axis=0), values[:, -1]
    close(result.records[-1]["mean"], Batch(x[:-1], y[:-1], alpha=0).predict(x[-1])[0], 1e-10)


@pytest.mark.parametrize(
    ("flags", "model"),
    [
        ("", streamblr.AdaptiveRegression()),
        (
            "--alpha 2 --beta 3 --no-intercept --forgetting 0.9 --robust",
            streamblr.BayesianLinearRegression(2, 3, False, forgetting=0.9, robust=True),
        ),
        ("--drift 0.1", streamblr.BayesianLinearRegression(drift=0.1, solver="sherman-morrison")),
        ("--half-life 1m --time t", streamblr.BayesianLinearRegression(half_life=60)),
    ],
)
def test_flags_make_the_same_model_as_python(run, flags, model):
    (x, y), t = linear_data(60, 1), np.arange(60) ** 2
    content = pd.DataFrame({"t": t, "x": x[:, 0], "y": y}).to_csv(index=False)
    found = run(content, "--target", "y", "--feature", "x", *flags.split()).column("mean")
    expected = model.predict_learn_many(x, y, t=t if "--time" in flags else None).mean
    close(found[1:], expected[1:])
    assert found[0] == (0 if "--beta" in flags else None)  # only a proper prior gives a first mean


@pytest.mark.parametrize(
    "word", ["", "unavailable", "unknown", "None", "nan", " NAN", "NA", "null", "-200,0"]
)
def test_a_missing_reading_is_never_zero(run, word):
    content = f"x;y\n1;2\n2;4\n3;{word}\n{word};7\n4;8\n"
    result = run(content, "--target", "y", "--missing", "-200", *EXACT)
    assert result.column("status") == ["learned", "learned", "predicted", "skipped", "learned"]
    assert result.records[3]["reason"] == "line 5: x is missing"
    close(result.records[4]["mean"], 8, 1e-5)


@pytest.mark.parametrize(
    "cell", ["20170408_181100", "inf", "1e200", "0x10", "12 apples", "1.2.3", "½", "10³"]
)
def test_a_bad_row_is_skipped_with_its_line_and_reason(run, cell):
    result = run(f"x,y\n1,2\n{cell},4\n3,{cell}\n5\n4,8,9\n5,10\n6,12\n", "--target", "y")
    assert result.column("status") == ["learned", *["skipped"] * 4, "learned", "learned"]
    assert [reason.split(":")[0] for reason in result.column("reason")[1:5]] == [
        f"line {number}" for number in (3, 4, 5, 6)
    ]
    assert cell in result.records[1]["reason"] and "4 skipped" in result.err


def test_lags_are_per_key_and_a_skipped_rows_target_still_serves(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": rng.choice(["a", "b"], 80), "x": rng.normal(size=80)})
    frame["y"] = rng.normal(size=80)
    frame.loc[[20, 41], "x"] = frame.loc[[30], "y"] = np.nan
    flags = "--target y --feature x --lag 1 --lag 3 --key id"
    result = run(frame.to_csv(index=False), *flags.split(), *EXACT)
    for lag in 1, 3:
        frame[lag] = frame.groupby("id")["y"].shift(lag)
    usable = frame.dropna()
    assert [s == "learned" for s in result.column("status")] == list(frame.index.isin(usable.index))
    assert result.column("key") == list(frame["id"])
    for _, device in usable.groupby("id"):
        x, y = device[["x", 1, 3]].to_numpy(), device["y"].to_numpy()
        close(
            result.records[device.index[-1]]["mean"],
            Batch(x[:-1], y[:-1], alpha=0).predict(x[-1])[0],
        )


def test_categories_switches_and_seasons(run):
    hours = np.arange(200)
    rng = np.random.default_rng(0)
    wind, code, heater = (rng.integers(0, k, 200) for k in (3, 3, 2))
    y = (
        np.array([0, 5, -2])[wind]
        + np.array([1, 9, 2])[code]
        + 3 * heater
        + np.sin(hours * np.pi / 12)
    )
    frame = pd.DataFrame(
        {
            "when": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
            "wind": np.where(
                hours % 2, np.array(["N", "SE", "W"])[wind], np.array(["n", " se", "W "])[wind]
            ),
            "code": code,
            "heater": np.where(
                hours % 2, np.array(["OFF", "ON"])[heater], heater.astype(bool).astype(str)
            ),
            "y": y,
        }
    )
    flags = "--target y --feature wind --category code --feature heater --time when --season 1d"
    result = run(frame.to_csv(index=False), *flags.split(), *EXACT)
    close(result.column("mean")[-20:], y[-20:], 1e-6)
    assert result.records[25]["time"] == "2024-01-02T01:00:00"


def test_a_radio_that_repeats_itself_gives_one_update(run):
    content = lines(
        {"t": "2024-01-01 00:00:00.000", "temp": 13.6, "rssi": -2.7},
        {"t": "2024-01-01 00:00:00.036", "temp": 13.6, "rssi": -2.5},
        {"t": "2024-01-01 00:00:30.000", "temp": 13.6, "rssi": -2.6},
    )
    flags = "--target", "temp", "--time", "t"
    assert run(content, *flags).column("status") == ["learned"] * 3
    assert run(content, *flags, "--dedupe", "1s").column("status") == [
        "learned",
        "skipped",
        "learned",
    ]


@pytest.mark.parametrize(("target", "feature"), [("temp", "rh"), ("rh", "temp")])
def test_partial_messages_are_joined_within_the_hold(run, target, feature):
    content = lines(
        {"t": 0, "temp": 20},
        {"t": 10, "rh": 50},
        {"t": 1000, "temp": 21},
        {"t": 2000, "rh": 55},
        {"t": 2001, "temp": 22},
        {"t": 2002, "rh": 60},
    )
    flags = "--target", target, "--feature", feature, "--time", "t"
    learned = [
        r["y"] for r in run(content, *flags, "--hold", "5m").records if r["status"] == "learned"
    ]
    assert learned == {"temp": [20, 22], "rh": [50, 55, 60]}[target]
    alone = run(content, *flags)
    assert alone.status == 1 and f"{feature} is missing" in alone.err


@pytest.mark.parametrize("model", ["exact", "adaptive"])
@pytest.mark.parametrize("rate", [0.05, 0.01, 0.001])
def test_false_alarms_come_at_the_rate_asked_for(run, model, rate):
    x, y = linear_data(60_000, 2)
    y[-1] += 10
    result = run(table(x, y), "--target", "y", "--model", model, "--alarm-rate", rate)
    alarms = result.column("anomaly")
    print(model, rate, np.mean(alarms[:-1]))
    assert 0.5 * rate < np.mean(alarms[:-1]) < 1.35 * rate and alarms[-1]


def test_csv_output_keeps_text_out_of_formulas(run, tmp_path):
    keys = ["=1+1", "+cmd", "-2", "@x", "a\x1b[2J,b", "plain"]
    content, output = lines(*({"id": key, "y": -1.5} for key in keys)), tmp_path / "out.CSV"
    assert run(content, "--target", "y", "--key", "id", "--output", output).out == ""
    rows = list(csv.DictReader(output.read_text().splitlines()))
    assert " ".join(rows[0]) == FIELDS and (rows[0]["y"], rows[0]["std"]) == ("-1.5", "")
    assert [row["key"] for row in rows] == ["'=1+1", "'+cmd", "'-2", "'@x", r"a\x1b[2J,b", "plain"]


@pytest.mark.parametrize(
    ("content", "flags", "status", "message"),
    [
        ("temp,humidity\n1,2\n", "--target humidty", 2, "Did you mean 'humidity'?"),
        ("temp,y\n1,2\n", "--target y --feature tmp", 2, "Did you mean 'temp'?"),
        ('{"temp": 1}\n', "--target tempp", 2, "Did you mean 'temp'?"),
        ("a,a,y\n1,2,3\n", "--target y --feature a", 2, "'a#1', 'a#2'"),
        ("x,y\n1,2\n", "--target y --feature Y", 2, "named twice"),
        ("intercept,y\n1,2\n", "--target y", 2, "rename"),
        ("1,2\n3,4\n", "--target y", 2, "--columns"),
        ("x\ty\n1\t1,234\n", "--target y", 2, "--decimal"),
        ("t,y\n01/02/2024,1\n02/02/2024,2\n", "--target y --time t", 2, "--time-format dmy"),
        ("t,y\n45362.5,1\n", "--target y --time t --season 1d", 2, "--time-format excel"),
        ("x,y\n1,2\n", "--target y --season 1d", 2, "--time"),
        ("x,y\n1,2\n", "--target y --hold soon", 2, "5m"),
        ("x,y\n1,2\n", "--target y --level 95", 2, "0.95"),
        ("x,y\n1,2\n", "--target y --lag 0", 2, "--lag"),
        ("x,y\n1,2\n", "--target y --forgetting 2", 2, "forgetting"),
        ("x,y\n1,2\n", "--target y --model adaptive --robust", 2, "--robust"),
        ("x,y\n1,2\n", "--target y --tagret z", 2, "--tagret"),
        ("x,y\n1,2\n", "", 2, "--target"),
        ("", "--target y", 1, "no row"),
        ("x,y\n", "--target y", 1, "no row"),
        ("x,y\n1,\n2,\n", "--target y", 1, "y is missing in every row"),
        ("x,y\n1,red\n2,blue\n", "--target y", 1, "line 2: y is not a number: 'red'"),
        (b"\x89PNG\0\0\xff\xfe\n" * 9, "--target y", 1, "text"),
        (b"PK\3\4 sheet", "--target y", 1, "cannot be unpacked"),
        (b"\x1f\x8b\x08 broken", "--target y", 1, "gzip"),
        ("k,y\na,1\nb,2\nc,3\n", "--target y --key k --max-keys 2", 1, "line 4: more than 2 keys"),
    ],
)
def test_errors_name_their_cause(run, content, flags, status, message):
    result = run(content, *flags.split())
    assert result.status == status and message in result.err


def test_no_file_is_lost_to_a_mistake(run, cli, tmp_path):
    output = tmp_path / "out.jsonl"
    output.write_text("earlier results")
    assert run("x,y\n1,2\n", "--target", "z", "--output", output).status == 2
    assert run("x,y\n1,2\n", "--target", "y", "--output", tmp_path / "feed.txt").status == 2
    assert run("x,y\n1,2\n", "--target", "y", "--state", output).status == 1
    assert output.read_text() == "earlier results"
    assert (tmp_path / "feed.txt").read_text() == "x,y\n1,2\n"
    missing = cli("run", tmp_path / "absent.csv", "--target", "y")
    assert missing.status == 1 and "absent.csv: No such file" in missing.err


def test_overlong_and_overdeep_lines_cost_only_themselves(run):
    good = '{"y": 1}\n'
    content = (
        good + "x" * 3_000_000 + "\n" + '{"a":' * 100_000 + "\n" + '{"a":' * 20 + "1" + "}" * 20
    )
    reasons = run(content + "\n" + good, "--target", "y").column("reason")
    assert [reason and reason.split(": ")[:2] for reason in reasons] == [
        None,
        ["line 2", "too long"],
        ["line 3", "JSON too deep"],
        ["line 4", "JSON too deep"],
        None,
    ]


def test_a_closed_pipe_ends_the_run_quietly(tmp_path):
    (tmp_path / "feed.csv").write_text(table(*linear_data(5000, 1)))
    command = [*STREAMBLR, "run", tmp_path / "feed.csv", "--target", "y", "--lag", "1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
