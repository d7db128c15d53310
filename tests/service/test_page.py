"""The live page in a real browser, as an operator meets it."""

import json
import re
import signal
import time
from contextlib import contextmanager

import numpy as np
import pytest

from tests.support.browser import DESKTOP, PHONE, fits, opened
from tests.support.command import wait_for
from tests.support.servers import Broker
from tests.support.service import QUIET, SECRET, as_owner, fetch, page_of, send, watch

START, NASTY = 1_800_000_000, "plant/<img src=x onerror=alert(1)>'\""
LOST = "ERR_CONNECTION", "ERR_EMPTY"


class Plant:
    """A service that follows a log of several devices."""

    def __init__(self, folder, config, serve, cli):
        self.folder, self._config, self._serve, self._cli = folder, config, serve, cli
        self.log, self.rows, self._counts = folder / "log.csv", 0, {}
        self.log.write_text("t,device,y\n")

    def start(self, web=0, **settings):
        columns = {"target": "y", "time": "t", "key": "device", "features": [], "alarms": True}
        self._config(
            {"name": "a", "source": "log.csv", "follow": True} | columns | settings, web=web
        )
        self.running = self._serve("serving")

    def write(self, **values_by_key):
        with self.log.open("a") as file:
            for key, values in values_by_key.items():
                first, cell = self._counts.get(key, 0), key.replace('"', '""')
                file.writelines(
                    f'{START + 60 * k},"{cell}",{y}\n' for k, y in enumerate(values, first)
                )
                self._counts[key] = first + len(values)
                self.rows += len(values)

    def read(self, **values_by_key):
        self.write(**values_by_key)
        wait_for(lambda: self.status()["watches"][0]["rows"] == self.rows)

    def status(self):
        return json.loads(fetch(page_of(self.running) + "status", **as_owner(self.folder))[1])

    def open_events(self):
        return [event for key in self.status()["keys"] for event in key["events"]]

    def command(self, verb, *words):
        result = self._cli(verb, self.folder / "plant.toml", *words)
        assert result.status == 0, result.err
        return result.out

    @contextmanager
    def page(self, **options):
        with opened(
            re.search(r"http\S+", self.command("status").splitlines()[-1])[0], **options
        ) as page:
            page.wait_for_function("() => !location.search && serviceTime")
            yield page


@pytest.fixture
def plant(tmp_path, config, serve, cli):
    return Plant(tmp_path, config, serve, cli)


def faulty(*faults):
    """Quiet readings, with some rows shifted by each size after 500 rows."""
    values = np.array(QUIET[: 600 * len(faults) + 100])
    for number, (rows, size) in enumerate(faults):
        values[600 * number + 500 :][:rows] += size
    return values.round(3).tolist()


def readings_in(page, selector):
    page.locator(selector).scroll_into_view_if_needed()
    page.wait_for_function("s => document.querySelector(s).chart?.series", arg=selector)
    return page.evaluate("s => document.querySelector(s).chart.series.y", selector)


def titles(page, section):
    return page.locator(f"#{section}-list h3 a").all_inner_texts()


def test_the_nights_events_are_there_with_their_charts_even_after_a_restart(plant):
    plant.start()
    plant.read(**{f"d{k}": faulty((1, 2 + k)) for k in range(5)}, calm=QUIET[:700])
    plant.running.stop(signal.SIGTERM)
    plant.start()
    with plant.page() as page:
        assert titles(page, "ended") == [f"a · d{k}" for k in (4, 3, 2, 1, 0)]
        assert "No event is open" in page.inner_text("#open")
        for place in range(5):
            chart = f"#ended-list li:nth-child({place + 1}) .chart"
            assert readings_in(page, chart) == faulty((1, 6 - place))[440:531]
        page.click("text=a · calm")
        assert readings_in(page, "#key .chart") == QUIET[:700]
        # Once it has been looked at, a later visit starts from then.
        look = "JSON.stringify({seen: serviceTime, since: serviceTime})"
        page.evaluate(f"localStorage.setItem(stored('look'), {look})")
        page.wait_for_selector("text=0 events ended")
        page.select_option("#since", "86400")
        page.wait_for_selector("text=5 events ended")


def test_the_worst_unanswered_event_comes_first_though_it_opened_mildly(plant):
    plant.start(above={"boiler": 90})
    shifted = faulty((60, 1.2))[:540]
    plant.read(one=shifted, two=shifted, boiler=[y + 69.7 for y in QUIET[:400]] + [90.2])
    plant.read(boiler=[120, 147])
    with plant.page() as page:
        page.wait_for_selector("#open-list li:first-child :text('reached 147')")
        while titles(page, "open")[0] == "a · boiler":
            first = page.locator("#open-list li").first.get_attribute("id")
            page.click(f"#{first}-answer")
            page.wait_for_selector(f"#open-list li:not(:first-child)#{first}")
        assert set(titles(page, "open")[:2]) == {"a · one", "a · two"}


def test_a_storm_is_paged_searched_and_answered_at_once(plant):
    plant.start(above=25)
    plant.read(**{f"d{k}": [20, 26] for k in range(1000)})
    plant.read(worst=[20, 500])
    with plant.page() as page:
        assert titles(page, "open")[0] == "a · worst"
        first = titles(page, "open")
        page.click("#open_page-next")
        page.wait_for_selector("text=11 to 20 of 1,001")
        assert not {*first} & {*titles(page, "open")}
        page.fill("#search", "D77 limit")
        page.wait_for_selector("text=11 unanswered of 11 open")
        page.check("#pick-all")
        page.click("#picked-ack")
        page.wait_for_selector("text=1 unanswered of 11 open")
        page.fill("#search", "")
        page.click("text=Acknowledge all 1,001")
        page.wait_for_selector("text=0 unanswered of 1,001 open")
    assert all(event["acked"] for event in plant.open_events())


def test_an_answer_is_to_the_event_that_was_clicked_and_can_be_undone(plant):
    plant.start(above=30)
    plant.read(pump=[*faulty((60, 3))[:540], 35])
    with plant.page() as page:
        page.click("#open-list li:has(.cause:text('shift')) >> text=Acknowledge")
        page.wait_for_selector("text=1 unanswered of 2 open")
        assert {e["cause"]: e["acked"] for e in plant.open_events()} == {
            "shift": True,
            "limit": False,
        }
        page.click("#undo-said")
        page.wait_for_selector("text=2 unanswered of 2 open")
        page.click("text=Mute for a day")
        page.click("#mutes >> text=Unmute")
        page.wait_for_selector("#mutes", state="detached")
    assert not plant.status()["keys"][0]["muted_until"]


def test_fine_excuses_the_same_again_but_nothing_worse_and_can_be_undone(plant):
    plant.start()
    streams = {f"step{k}": faulty((40, 1.2 + k / 10), (40, 1.2 + k / 10)) for k in range(7)}
    streams |= {"spike": faulty((1, 1.2), (150, 1.2)), "undone": faulty((40, 1.2), (40, 1.2))}
    plant.read(**{key: values[:515] for key, values in streams.items()})
    with plant.page() as page:
        page.check("#pick-all")
        page.click("#picked-fine")
        page.wait_for_selector("text=9 events were no faults")
        for start in range(515, 700, 37):
            plant.read(**{key: values[start : start + 37] for key, values in streams.items()})
        page.click("#ended-list li:has-text('undone') >> button:text('Undo')")
        page.wait_for_selector("text=is undone")
        for start in range(700, 1200, 25):
            plant.read(**{key: values[start : start + 25] for key, values in streams.items()})
        page.wait_for_selector("#open-list :text('a · spike')")
        page.wait_for_selector("text=10 events ended")
        assert titles(page, "open") == ["a · spike"]
        page.fill("#search", "undone")
        page.wait_for_selector("text=2 events ended")


def test_a_limit_is_raised_when_memory_is_full_and_the_page_says_what_is_short(plant):
    plant.start(above=90, max_memory="1MB")
    plant.read(**{f"d{k}": [20, 21] for k in range(200)})
    plant.read(late=[20, 147])
    plant.running.stop(signal.SIGTERM)
    plant.start(above=90, max_memory="1MB")
    plant.read(**{f"d{k}": [20] for k in range(200)}, late=[150])
    with plant.page() as page:
        assert "Memory is short" in page.inner_text("#health .banner")
        assert titles(page, "open") == ["a · late"]
        assert readings_in(page, "#open-list .chart") == [20, 147, 150]
        plant.read(late=[20] * 10)
        page.wait_for_selector("#ended-list :text('reached 150')")


def test_a_missing_file_and_a_frozen_or_stopped_service_are_banners(plant):
    plant.start()
    plant.read(one=QUIET[:5])
    with plant.page(tolerates=LOST) as page:
        assert "healthy" in page.inner_text("#health")
        plant.log.rename(aside := plant.folder / "aside")
        assert "log.csv is missing" in page.inner_text("#health .banner")
        aside.rename(plant.log)
        page.wait_for_selector(".healthy")
        plant.running.process.send_signal(signal.SIGSTOP)
        try:
            page.wait_for_selector("#lost:has-text('does not answer')")
            assert (
                not page.is_visible(".healthy") and page.locator("#lost").bounding_box()["y"] < 100
            )
        finally:
            plant.running.process.send_signal(signal.SIGCONT)
        page.wait_for_selector(".healthy")
        plant.running.stop(signal.SIGTERM)
        page.wait_for_selector("#lost:has-text('does not answer')")
    assert "the service is not running" in plant.command("status").lower()


@pytest.mark.parametrize("order", [("source", "out", "receiver"), ("receiver", "out", "source")])
def test_each_part_that_is_down_is_named_at_the_top(
    order, broker, receiver, config, serve, plant, tmp_path
):
    (tmp_path / "out").mkdir()
    out = Broker(tmp_path / "out")
    broker.start()
    out.start()
    ways = {"publish": f"mqtt://{out.address}/out", "notify": receiver.url + "/${TOKEN}"}
    config(watch("a", broker, time="t", features=[], above=25, **ways), web=0)

    def refuse():
        receiver.status = 500
        fetch(url + "answer", {"verb": "mute", "watch": "a", "time": "0.1s"}, **as_owner(tmp_path))

    try:
        plant.running = serve()
        url = page_of(plant.running)
        send(broker, [20, 30])
        wait_for(lambda: receiver.notes)
        stops = {"source": broker.stop, "out": out.stop, "receiver": refuse}
        names = {"source": broker.address, "out": out.address, "receiver": "receiver 1 of a"}
        with plant.page() as page:
            page.wait_for_selector(".healthy")
            for count, part in enumerate(order, 1):
                stops[part]()
                page.wait_for_selector(f"#health .banner:has-text('{names[part]}')")
                assert page.locator("#health .banner").count() == count
                assert not page.locator(".healthy").count()
            assert SECRET not in page.content()
    finally:
        out.stop()


def test_open_events_show_and_take_answers_while_the_source_is_down(broker, config, serve, plant):
    broker.start()
    config(watch("a", broker, time="t", key="topic", features=[], above=25), web=0, save_every=0.2)
    plant.running = serve()
    send(broker, faulty((60, 3))[:540], topic="plant/shifted")
    wait_for(lambda: plant.open_events())
    time.sleep(1)
    plant.running.stop(signal.SIGTERM)
    config(watch("a", broker, time="t", key="topic", features=[], above=25), web=0)
    plant.running = serve()
    send(broker, [20, 147])
    wait_for(lambda: len(plant.open_events()) == 2)
    time.sleep(1)
    plant.running.stop(signal.SIGKILL)
    broker.stop()
    plant.running = serve("will keep trying")
    with plant.page() as page:
        assert broker.address in page.inner_text("#health .banner")
        assert titles(page, "open") == ["a · plant/boiler", "a · plant/shifted"]
        assert readings_in(page, "#open-list li:first-child .chart") == [20, 147]
        page.click("text=This is fine")
        page.wait_for_selector("#ended-list :text('Marked as fine')")
        page.click("button:text-is('Acknowledge')")
        page.wait_for_selector("text=0 unanswered of 1 open")
    broker.start()
    wait_for(lambda: plant.status()["watches"][0]["rows"] == 542, 60)
    assert [(e["observed"], e["acked"]) for e in plant.open_events()] == [(147, True)]


def test_messages_and_both_charts_have_one_named_zone(plant):
    plant.start(above=25, tz="Asia/Tokyo", horizon=6, unit="°C")
    plant.read(pump=[*QUIET[:120], 26])  # the last is at 10:00 in UTC
    with plant.page() as page:
        assert "at 2027-01-15 19:00 JST" in page.inner_text("#open .message")
        page.click("#open-list a")
        for chart in "#key-charts > :first-child .chart", "#key .outlook .chart":
            readings_in(page, chart)
        captions = page.locator("#key-charts .range").all_inner_texts()
        assert captions == [
            "2027-01-15 17:00 to 19:00, Asia/Tokyo",
            "2027-01-15 18:37 to 19:06, Asia/Tokyo",
        ]
        assert re.search(
            r"At 2027-01-15 19:06 JST, it should read about [\d.]+ °C", page.inner_text("#key")
        )


def test_a_zoomed_chart_and_the_keyboards_place_last_while_readings_come(plant):
    plant.start(above=25)
    plant.read(pump=[*QUIET[:200], 26])
    with plant.page() as page:
        page.click("#open-list a")
        readings_in(page, "#key-charts .chart")
        page.click("#key-charts [title='Zoom in']")
        zoomed = page.inner_text("#key-charts .range")
        button = page.locator("#open-list button").first
        button.focus()
        focused = button.get_attribute("id")
        plant.read(pump=[27] * 10, worse=[20, 900])
        page.wait_for_function(
            "() => document.querySelector('#key-charts .chart').chart.series.y.length == 211"
        )
        page.wait_for_selector("#open-list li:first-child :text('worse')")
        assert page.inner_text("#key-charts .range") == zoomed
        assert page.evaluate("document.activeElement.id") == focused


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE])
def test_a_keys_text_stays_text_and_the_page_fits(plant, viewport):
    plant.start(above=25, horizon="30m")
    plant.read(**{NASTY: [*QUIET[:400], 26]})
    with plant.page(viewport=viewport) as page:
        assert titles(page, "open") == [f"a · {NASTY}"]
        page.click("#open-list a")
        page.click("#key-mute")
        page.wait_for_selector("#key >> text=Unmute")
        assert plant.status()["keys"][0]["muted_until"]
        assert fits(page) and not page.locator("img").count()
        page.reload()
        page.wait_for_selector("#key >> text=Unmute")


def test_undoing_fine_while_the_fault_goes_on_leaves_one_open_event(plant):
    plant.start()
    plant.read(pump=faulty((60, 3))[:540])
    wait_for(plant.open_events)
    plant.command("fine", "a", "pump")
    assert (len(plant.open_events()), plant.status()["ended_count"]) == (0, 1)
    plant.command("undo", "a", "pump")
    assert (len(plant.open_events()), plant.status()["ended_count"]) == (1, 0)
    plant.running.stop(signal.SIGTERM)
    assert "fine" not in plant.command("status")


def test_dropping_the_only_lag_leaves_the_service_healthy(plant):
    plant.start(lags=[1])
    plant.read(pump=QUIET[:400])
    plant.running.stop(signal.SIGTERM)
    plant.start()
    wait_for(lambda: plant.status()["watches"][0]["state"] == "connected")
    assert plant.status()["problems"] == []


def test_rows_that_are_timed_by_one_arrival_are_charted_by_row(plant, config, serve):
    plant.log.write_text("y\n" + "".join(f"{y}\n" for y in [*QUIET[:200], 26]))
    config({"name": "a", "source": "log.csv", "follow": True, "target": "y", "above": 25}, web=0)
    plant.running = serve("serving")
    wait_for(plant.open_events)
    with plant.page() as page:
        assert readings_in(page, "#open-list .chart")[-1] == 26
        assert page.inner_text("#open-list .range") == "row 1 to row 201"
