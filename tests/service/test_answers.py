"""People's answers to alarms, from the page, the command line and MQTT; and the history."""

import json
import signal
import stat
import threading
from concurrent.futures import Future
from queue import SimpleQueue
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import streamblr
from streamblr.service.feed import _apply_change
from tests.support.command import records_in, wait_for
from tests.support.service import QUIET, as_owner, fetch, page_of, readings, reload, send, watch

OWN = {"time": "t", "key": "topic", "lags": [1], "horizon": "30m", "events": "events.jsonl"}


@pytest.fixture
def plant(cli, tmp_path):
    """A command for the service, which must succeed."""

    def command(verb, *words):
        result = cli(verb, tmp_path / "plant.toml", *words)
        assert result.status == 0, result.err
        return result.records[0]["keys"] if verb == "status" else result.out

    return command


def test_answers_survive_a_kill_and_show_everywhere(
    broker, subscriber, receiver, config, serve, plant, tmp_path
):
    ways = {"publish": f"mqtt://{broker.address}/out", "notify": receiver.url, "buttons": True}
    config(watch("a", broker, above=25, remind=0.3, **OWN | ways), web=0)
    running, device = serve(), "out/a/plant%2Fboiler"
    send(broker, [*QUIET[:400], 26, 26, 26])
    wait_for(
        lambda: any("still open" in note["title"] + note["message"] for note in receiver.notes), 60
    )
    assert "known" in plant("ack", "a")
    buttons = {button["name"]: button for button in subscriber.on("homeassistant/button/#")}
    broker.send((buttons["Mute for a day"]["command_topic"], "mute"))
    wait_for(lambda: subscriber.on(f"{device}/forecast")[-1]["muted_until"])
    running.stop(signal.SIGKILL)

    running = serve()
    (key,) = wait_for(lambda: [shown for shown in plant("status", "--json") if shown["events"]])
    assert key["muted_until"] and key["events"][0]["acked"] and key["reading"] == 26
    assert json.loads(fetch(page_of(running) + "status", **as_owner(tmp_path))[1])["keys"] == [key]
    told = len(receiver.notes)
    send(broker, QUIET[:50], 403)
    wait_for(lambda: "over" in [event["event_type"] for event in subscriber.on(f"{device}/event")])
    assert running.stop(signal.SIGTERM) == 0 and len(receiver.notes) == told
    assert "on again" in plant("unmute", "a", "plant/boiler"), "it works with no service too"
    assert not plant("status", "--json")[0]["muted_until"]
    files = (
        path for path in (tmp_path / "state").rglob("*") if path.is_file() and path.stat().st_size
    )
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_fine_withdraw_and_replaced(broker, config, serve, plant, cli, tmp_path):
    broker.start()
    config(watch("a", broker, **OWN))
    running, values = serve(), [*QUIET[:500], 22, *QUIET[500:502]]
    send(broker, values)
    readings(tmp_path, "a", 503)
    assert (
        "no reading of that time"
        in cli("withdraw", tmp_path / "plant.toml", "a", "--at", "2030-01-01").err
    )
    assert "leaves out" in plant("withdraw", "a")
    clean = streamblr.Monitor("y", time="t", lags=1, horizon="30m")
    clean.process(pd.DataFrame({"t": 1.8e9 + 60 * np.arange(503), "y": values}).drop(500))
    saved = streamblr.Monitor.load(tmp_path / "state/a.state")
    assert saved.forecast().mean == pytest.approx(clean.forecast().mean, abs=1e-9)

    assert "no fault" in plant("fine", "a", "plant/boiler")
    running.stop(signal.SIGKILL)
    serve()
    send(broker, [*QUIET[:200], 22.2, *QUIET[200:400], 30, *QUIET[400:460]], 503)
    readings(tmp_path, "a", 965)
    assert [event["observed"] for event in records_in(tmp_path / "events.jsonl")] == [22, 30]

    plant("replaced", "a")
    send(broker, [50 + y for y in QUIET[:100]], 965)
    readings(tmp_path, "a", 1065)
    assert len(records_in(tmp_path / "events.jsonl")) == 2
    assert plant("status", "--json")[0]["state"] == "warming up"


def test_kills_among_answers_lose_and_repeat_nothing(
    broker, subscriber, config, serve, cli, tmp_path
):
    config(watch("a", broker, above=25, publish=f"mqtt://{broker.address}/out", **OWN), web=0)
    values = [30 if k % 100 == 50 else y for k, y in enumerate(QUIET[:600])]
    for start in range(0, 600, 200):
        running = serve()
        send(broker, values[start : start + 200], start, "plant/a")
        send(broker, QUIET[:5], start, "plant/b")
        readings(tmp_path, "a", start + 50)

        def answer(url=page_of(running) + "answer"):  # noqa: B008
            body = {"verb": "replaced", "watch": "a", "key": "plant/b"}
            with pytest.raises(Exception):  # noqa: B017
                while True:
                    fetch(url, body, **as_owner(tmp_path))

        (thread := threading.Thread(target=answer)).start()
        readings(tmp_path, "a", start + 150)
        running.stop(signal.SIGKILL)
        thread.join()
    running = serve()
    readings(tmp_path, "a", 615)
    assert running.stop(signal.SIGTERM) == 0
    assert [
        record["y"] for record in records_in(tmp_path / "a.jsonl") if record["key"] == "plant/a"
    ] == values
    assert sum(event["cause"] == "limit" for event in records_in(tmp_path / "events.jsonl")) == 6


def test_home_assistants_history_makes_it_useful_at_once(
    broker, receiver, config, serve, plant, tmp_path
):
    broker.start()
    times = pd.to_datetime(1.8e9 + 60 * np.arange(-3000, -2000), unit="s", utc=True)
    past = pd.DataFrame(
        {"entity_id": "sensor.boiler", "state": QUIET[:1000], "last_changed": times}
    )
    past.loc[[600, 999], "state"] = 26
    pd.concat([past, past.assign(entity_id="sensor.other", state=3)]).to_csv(
        tmp_path / "export.csv", index=False
    )
    history = {"history": "export.csv", "entities": {"sensor.boiler": "plant/boiler"}}
    config(watch("a", broker, above=25, notify=receiver.url, **OWN | history))
    running = serve()
    assert [(shown["key"], shown["state"]) for shown in plant("status", "--json")] == [
        ("plant/boiler", "watching")
    ]
    send(broker, [*QUIET[:60], 23])
    assert readings(tmp_path, "a", 61) == [*QUIET[:60], 23]
    assert running.stop(signal.SIGTERM) == 0
    assert [note["title"] for note in receiver.notes] == ["a: spike"]
    assert records_in(tmp_path / "a.jsonl")[30]["ahead_mean"] == pytest.approx(20, abs=0.3)


def test_a_limit_is_told_after_a_history_a_mute_and_a_change(
    broker, receiver, config, serve, plant, cli, tmp_path
):
    broker.start()
    past = pd.DataFrame({"t": 1.8e9 + 60 * np.arange(-400, 0), "y": [*QUIET[:396], *[30.5] * 4]})
    past.assign(spare=QUIET[:400]).to_csv(tmp_path / "export.csv", index=False)
    settings = watch("a", broker, above=25, notify=receiver.url, time="t", history="export.csv")
    config(settings)
    running = serve()
    plant("mute", "a", "--for", "99999999d")
    send(broker, [30, 31])
    wait_for(lambda: plant("status", "--json")[0]["events"])
    plant("unmute", "a")
    assert "limit is still open" in wait_for(lambda: receiver.notes)[0]["title"]
    config(settings | {"features": [], "lags": [2]})
    reload(running)
    send(broker, [30, 31], 2)
    readings(tmp_path, "a", 4)
    assert [event["cause"] for event in plant("status", "--json")[0]["events"]] == ["limit"]
    running.stop(signal.SIGKILL)
    assert "start it first" in cli("fine", tmp_path / "plant.toml", "a").err


def test_an_answer_that_could_not_be_saved_is_an_error():
    job = SimpleNamespace(is_ahead=False, is_open=True)
    jobs = [job]
    runner = SimpleNamespace(jobs=jobs, save=jobs.clear)  # a runner drops a job that fails
    status = SimpleNamespace(job=job, changes=SimpleQueue(), config=SimpleNamespace(name="pump"))
    status.changes.put((lambda job: "muted", outcome := Future()))
    _apply_change(status, runner)
    with pytest.raises(ValueError, match="pump failed while saving"):
        outcome.result()
