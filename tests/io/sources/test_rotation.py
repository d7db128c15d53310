"""A file is known by all of it: growth, other files, rotation and truncation."""

import gzip
import json
import os
import random
import re
import resource
import signal
import subprocess
import time

import pytest

import streamblr
from streamblr.io.sources.opened import OpenFile
from tests.support.command import records_in, wait_for

EXACT = "--target", "y", "--model", "exact"


def table(values, header="x,y\n"):
    return header + "".join(f"{y % 7},{y}\n" for y in values)


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def again(run, tmp_path):
    """Run on the same state each time."""
    return lambda content, *flags, **name: run(
        content, *EXACT, "--state", tmp_path / "state", *flags, **name
    )


@pytest.mark.parametrize("name", ["feed.txt", "tuesday.txt"])
@pytest.mark.parametrize("quiet", [1, 40])
def test_days_that_start_and_end_alike_are_both_learned(again, name, quiet):
    again(table([0] * quiet + [5] + [0] * quiet))
    result = again(table([0] * quiet + [6] + [0] * quiet), name=name)
    assert result.column("status") == ["learned"] * (2 * quiet + 1)
    assert "learned twice" in result.err


def test_earlier_files_are_remembered_under_any_name(again):
    again(table(range(30)), name="a.csv")
    again(table(range(100, 130)), name="b.csv")
    assert again(table(range(32)), name="a.csv").column("y") == [30, 31]
    resaved = table(range(100, 131)).replace("\n", "\r\n").encode("utf-16")
    assert again(resaved, name="copy.csv").column("y") == [130]


def test_a_correction_is_reported_and_an_overlap_is_passed_over(again):
    dated = "t,y\n" + "".join(f"2024-01-{day:02},{day}\n" for day in range(1, 29))
    lines = dated.splitlines(True)
    again("".join(lines[:21]), "--time", "t")
    result = again("".join(lines[:23]).replace(",5\n", ",5.5\n"), "--time", "t")
    assert result.column("y") == [21, 22] and "has changed after line 5" in result.err
    result = again("".join(lines[:1] + lines[15:]), "--time", "t")
    assert result.column("y") == [23, 24, 25, 26, 27, 28]
    assert "passed over 8 rows" in result.err and "missed" not in result.err


@pytest.mark.parametrize("in_place", [True, False])
@pytest.mark.parametrize("flags", [("--time", "t"), ("--feature", "x"), ()])
def test_a_forecast_does_not_change_the_past(run, again, in_place, flags):
    header, flags = "t,x,y\n", (*flags, "--lag", 1)
    rows = [f"{t},{t % 4},{t * t % 11}\n" for t in range(30)]
    before = header + "".join(rows) if in_place else header
    again(header + "".join(rows), *flags)
    for _ in range(1 + (not in_place)):
        assert again(before + "30,2,\n", *flags).column("status") == ["predicted"]
    found = again(before + "30,2,4.5\n31,3,1\n", *flags).records
    straight = run(header + "".join(rows) + "30,2,4.5\n31,3,1\n", *EXACT, *flags).records
    assert [(r["mean"], r["std"]) for r in found] == [(r["mean"], r["std"]) for r in straight[30:]]


def test_a_json_array_that_grows_resumes(again):
    for indent in None, 2:
        rows = [{"x": indent or 1, "y": y} for y in range(25)]
        again(json.dumps(rows[:20], indent=indent))
        assert again(json.dumps(rows, indent=indent)).column("y") == [20, 21, 22, 23, 24]


def test_a_stop_at_a_limit_applies_no_half_row(run, again):
    content = "c,y\n" + "".join(f"{'aabacd'[i % 6]},{i * i % 7}\n" for i in range(30))
    flags = "--key", "c", "--lag", 1
    stopped = again(content, *flags, "--max-keys", 2)
    assert stopped.status == 1 and len(stopped.out.splitlines()) == 4
    assert again(content, *flags).records == run(content, *EXACT, *flags).records[4:]


def test_the_true_rotation_is_chosen_and_those_since_are_read(again, tmp_path):
    again(table(range(10)), name="s.csv")
    (tmp_path / "s.bak").write_text(table(range(12)))
    (tmp_path / "s.csv.3.gz").write_bytes(gzip.compress(table(range(15)).encode()))
    (tmp_path / "s.csv.2.gz").write_bytes(gzip.compress(table(range(15, 20)).encode()))
    (tmp_path / "s.csv.1").write_text(table(range(20, 25), header=""))
    (tmp_path / "s.csv.4").write_text(table(range(-9, 0)))
    os.utime(tmp_path / "s.csv.4", (1e9, 1e9))
    (tmp_path / "s2.csv").write_text(table(range(500, 505)))  # another sensor's
    assert again(table(range(25, 30)), name="s.csv").column("y") == list(range(10, 30))


def test_dated_rotations_are_read_in_order(again, tmp_path):
    again(table(range(10)), name="s.csv")
    for day, values in ("0930", range(12)), ("1002", range(15, 18)), ("1001", range(12, 15)):
        (tmp_path / f"s-2024{day}.csv").write_text(table(values))
    assert again(table([18]), name="s.csv").column("y") == list(range(10, 19))


def test_missing_rotations_are_reported(again, tmp_path):
    again(table(range(10)), name="s.csv")
    assert "up to line 11 is gone" in again(table(range(20, 30)), name="s.csv").err
    (tmp_path / "s.csv.2").write_text(table(range(20, 31)))
    result = again(table([50]), name="s.csv")
    assert result.column("y") == [30, 50] and "1 of the files newer than s.csv.2" in result.err


class Log:
    def __init__(self, folder, start):
        self.path, self.out, self.state = (folder / name for name in ("s.csv", "out", "state"))
        self.path.write_text("x,y\n")
        self.count, self._start = 0, start

    def follow(self, *flags):
        return self._start(
            self.path, *EXACT, "--follow", "--output", self.out, "--state", self.state, *flags
        )

    def write(self, rows, suffix=""):
        append(self.rotated(suffix), table(range(self.count, self.count + rows), header=""))
        self.count += rows

    def rotated(self, suffix):
        return self.path.with_name(f"s.csv{suffix}")

    def rotate(self, copy=False):
        for number in range(30, 0, -1):
            if self.rotated(f".{number}").exists():
                self.rotated(f".{number}").rename(self.rotated(f".{number + 1}"))
        if copy:
            self.rotated(".1").write_text(self.path.read_text())
        else:
            self.path.rename(self.rotated(".1"))
        self.path.write_text("x,y\n")

    def seen(self):
        """Every target, once the last one written has come."""
        wait_for(lambda: self.count - 1 in [record["y"] for record in records_in(self.out)])
        return [record["y"] for record in records_in(self.out)]


@pytest.fixture
def log(tmp_path, start):
    return Log(tmp_path, start)


def test_a_late_writer_loses_no_row(log):
    running = log.follow()
    log.write(5)
    log.seen()
    log.rotate()
    log.write(2)
    log.seen()
    log.write(10, ".1")
    assert log.seen() == list(range(17)) and running.stop(signal.SIGTERM) == 0
    log.write(3, ".1")
    log.follow()
    assert log.seen() == list(range(20))


@pytest.mark.parametrize("kept", [True, False])
def test_copy_and_truncate_while_behind(log, kept):
    running = log.follow()
    log.write(5)
    log.seen()
    running.process.send_signal(signal.SIGSTOP)
    log.write(5)
    log.rotate(copy=True)
    log.write(20)
    if not kept:
        log.rotated(".1").unlink()
    running.process.send_signal(signal.SIGCONT)
    assert log.seen() == [y for y in range(30) if kept or not 5 <= y < 10]
    assert ("up to line 6 is gone" in running.log.read_text()) != kept


@pytest.mark.parametrize("seed", range(int(os.environ.get("STREAMBLR_SEEDS", 4))))
def test_any_mix_of_appends_rotations_stops_and_kills(log, run, seed):
    """The output is an unbroken run's, or a warning names the gap."""
    rng, runs, destroyed = random.Random(seed), [], False
    flags = "--lag", 1, "--feature", "x"

    def restart():
        runs.append(log.follow(*flags, "--save-every", rng.choice([0.01, 30])))

    restart()
    log.write(3)
    log.seen()
    for _ in range(14):
        log.write(rng.randint(1, 40))
        action = rng.choice(
            ["rename", "copy", "stop", "kill", "wait", "wait", "empty"][: 6 + seed % 2]
        )
        if action in ("rename", "copy"):
            log.rotate(copy=action == "copy")
        elif runs[-1].process.poll() is not None:
            restart()
        elif action == "empty":  # rows that come and go in a file never opened leave no trace
            log.seen()
            if rng.random() < 0.5:
                runs[-1].stop(rng.choice([signal.SIGTERM, signal.SIGKILL]))
            log.write(3)
            log.path.write_text("x,y\n")
            destroyed = True
        elif action == "wait":
            log.seen()
        else:
            runs[-1].stop(signal.SIGTERM if action == "stop" else signal.SIGKILL)
        time.sleep(rng.choice([0, 0, 0.06]))
    log.write(1)
    if runs[-1].process.poll() is not None:
        restart()
    seen, records = log.seen(), records_in(log.out)
    assert runs[-1].stop(signal.SIGTERM) == 0
    assert [record["row"] for record in records] == list(range(1, len(records) + 1))
    straight = run(table(range(log.count)), *EXACT, *flags).records
    if [(r["y"], r["mean"]) for r in records] != [(r["y"], r["mean"]) for r in straight]:
        messages = "".join(running.log.read_text() for running in runs)
        print(seen, messages)
        assert destroyed
        assert re.search(r"(up to|after) line [\d,]+|rows \d+ to \d+", messages)


def test_piped_rows_survive_a_kill_before_any_save(start, tmp_path):
    out, state = tmp_path / "out.jsonl", tmp_path / "state"
    flags = "-", *EXACT, "--lag", 1, "--state", state, "--output", out
    for values, stop in (range(30), signal.SIGKILL), (range(30, 60), signal.SIGKILL), ([60], None):
        running = start(*flags, stdin=subprocess.PIPE, text=True, bufsize=1)
        running.process.stdin.write(table(values))
        wait_for(lambda: len(records_in(out)) > values[-1])  # noqa: B023
        assert running.stop(stop or signal.SIGTERM) == (-9 if stop else 0)
    assert [(r["row"], r["y"]) for r in records_in(out)] == [(y + 1, y) for y in range(61)]
    assert streamblr.load(state).posterior.n == 60
    assert not (tmp_path / "state.journal").exists()


def test_a_replayed_journal_does_not_repeat_standard_output(start, cli, tmp_path):
    flags = *EXACT, "--state", tmp_path / "state"
    running = start(
        "-", *flags, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    )
    running.process.stdin.write(table(range(5)))
    for _ in range(5):
        running.process.stdout.readline()
    wait_for(lambda: [p for p in tmp_path.glob("state.journal/delivered") if p.read_text()])
    running.stop(signal.SIGKILL)
    journal = next(tmp_path.glob("state.journal/*.log"))
    journal.write_bytes(journal.read_bytes() + b"\xff\0\0\0torn")
    (tmp_path / "next.csv").write_text(table([5]))
    assert cli("run", tmp_path / "next.csv", *flags).column("row") == [6]
    assert streamblr.load(tmp_path / "state").posterior.n == 6


def test_a_pipe_that_does_not_fit_leaves_nothing_behind(start, tmp_path):
    for target, content, status in (
        ("z", table([1]), 2),
        ("y", table([1]), 0),
        ("y", "a,y\n1,2\n", 2),
        ("y", table([2]), 0),
    ):
        flags = "--target", target, "--state", tmp_path / "state", "--output", tmp_path / "out"
        piped = start("-", *flags, stdin=subprocess.PIPE, text=True).process
        piped.communicate(content)
        assert piped.returncode == status
    assert [record["y"] for record in records_in(tmp_path / "out")] == [1, 2]


def test_records_of_rows_that_never_come_again_are_kept(start, run, tmp_path):
    out, feed = tmp_path / "out.jsonl", tmp_path / "feed.txt"
    flags = *EXACT, "--state", tmp_path / "state", "--output", out
    run(table(range(3)), *flags)
    feed.write_text(table(range(8)))
    running = start(feed, *flags, "--follow")
    wait_for(lambda: len(records_in(out)) == 8)
    running.stop(signal.SIGKILL)
    assert "rows 4 to 8 are in" in run(table([20, 21]), *flags).err
    run(table([20, 21, 22]), *flags)
    assert [(r["row"], r["y"]) for r in records_in(out)] == list(
        enumerate([*range(8), 20, 21, 22], 1)
    )


@pytest.mark.parametrize("leaves", [True, False])
def test_a_reader_that_stalls_or_leaves(start, cli, tmp_path, leaves):
    (tmp_path / "feed.csv").write_text(table(range(50_000)))
    flags = tmp_path / "feed.csv", *EXACT, "--feature", "x", "--state", tmp_path / "state"
    running = start(*flags, stdout=subprocess.PIPE)
    first = running.process.stdout.readline()
    if leaves:
        running.process.stdout.close()
        assert running.process.wait(30) == 0 and running.log.read_text() == ""
    else:
        assert running.stop(signal.SIGTERM) == 0
        count = len((first + running.process.stdout.read()).splitlines())
        assert cli("run", *flags).column("row") == list(range(count + 1, 50_001))


def test_a_new_title_does_not_make_a_new_file(again):
    again("# exported 10:00\n" + table(range(50)))
    assert again("# exported 11:00\n" + table(range(52))).column("y") == [50, 51]


def test_a_followed_file_may_start_again_with_its_old_first_row(log):
    running = log.follow()
    log.write(30)
    log.seen()
    log.path.write_text(table([0]))
    running.says("truncated")
    log.write(2)
    assert log.seen()[30:] == [0, 30, 31]


@pytest.mark.parametrize("trained", [False, True])
def test_a_mistyped_flag_costs_no_journalled_row(start, tmp_path, trained):
    out, state = tmp_path / "out.jsonl", tmp_path / "state"
    flags = "-", *EXACT, "--state", state, "--output", out

    def pipe(values, *more, kill=False):
        running = start(*flags, *more, stdin=subprocess.PIPE, text=True, bufsize=1)
        running.process.stdin.write(table(values) if values else "")
        if kill:
            wait_for(lambda: len(records_in(out)) > values[-1])
            running.stop(signal.SIGKILL)
        running.process.stdin.close()
        return running.process.wait(30)

    pipe(range(10), kill=not trained)
    pipe(range(10, 20), kill=True)
    assert pipe([], "--time", "tt") == 2
    assert pipe([], "--time", "x", "--time-format", "%H:%M") == 1
    assert pipe([20]) == 0 and streamblr.load(state).posterior.n == 21
    assert [r["y"] for r in records_in(out)][:20] == list(range(20))


def test_a_pipe_waits_for_room_in_its_journal(start, tmp_path):
    def limit(size):
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    flags = "-", *EXACT, "--state", tmp_path / "state", "--output", "/dev/null"
    running = start(*flags, stdin=subprocess.PIPE, text=True, bufsize=1)
    limit(5000)
    long_line = "1," + " " * 6000 + "2\n"
    running.process.stdin.write(table(range(1999)) + long_line)
    running.says("wait for room")
    limit(resource.RLIM_INFINITY)
    running.process.stdin.close()
    assert running.process.wait(30) == 0
    assert streamblr.load(tmp_path / "state").posterior.n == 2000


def test_where_no_writer_shows_a_last_line_waits_while_the_file_is_fresh(
    again, tmp_path, monkeypatch
):
    monkeypatch.setattr(OpenFile, "_has_writer", lambda _: None)
    assert again(table(range(3)) + "3,1").column("y") == [0, 1, 2]
    assert again(table(range(3)) + "3,17\n4,1").column("y") == [17]
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert again(table(range(3)) + "3,17\n4,1").column("y") == [1]
