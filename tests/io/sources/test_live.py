"""Sources that never end: a pipe, a growing file and a serial port."""

import json
import os
import resource
import signal
import subprocess
import time

import pytest

import streamblr
from tests.support.command import records_in, wait_for


def targets(path, count):
    wait_for(lambda: len(records_in(path)) >= count)
    return [record["y"] for record in records_in(path)]


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.mark.parametrize(("header", "row"), [("x,y\n", "1,{}\n"), ("", '{{"x": 1, "y": {}}}\n')])
def test_stdin_gives_each_record_as_its_row_arrives(start, header, row):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    running = start("-", "--target", "y", **pipes, text=True, bufsize=1)
    running.process.stdin.write(header)
    for y in range(4):
        running.process.stdin.write(row.format(y))
        assert json.loads(running.process.stdout.readline())["y"] == y
    assert running.stop(signal.SIGINT) == 0


def test_follow_through_half_lines_rotation_and_truncation(start, tmp_path):
    log, out = tmp_path / "log.csv", tmp_path / "out.jsonl"
    log.write_text("x,y\n1,1\n2,2")
    flags = [log, "--target", "y", "--follow", "--output", out, "--state", tmp_path / "state"]
    running = start(*flags)
    assert targets(out, 1) == [1]
    append(log, "0\n")
    assert targets(out, 2) == [1, 20]

    log.rename(tmp_path / "log.1")
    log.touch()
    time.sleep(0.2)
    append(tmp_path / "log.1", "3,3\n4,4")  # the logger has yet to notice
    append(log, "y,x\n5,0\n")
    assert targets(out, 5) == [1, 20, 3, None, 5]
    assert "cut short" in records_in(out)[3]["reason"]

    log.write_text("6,1234567\n7,7654321\n")  # emptied and regrown, with no header
    assert targets(out, 7)[5:] == [6, 7]
    append(log, "8,0")
    assert running.stop(signal.SIGTERM) == 0

    append(log, "0\n")
    (tmp_path / "log.2").write_text(log.read_text())  # copied and emptied while nobody follows
    log.write_text("x,y\n0,9\n")
    running = start(*flags)
    assert targets(out, 9)[7:] == [8, 9]
    (tmp_path / "copy").write_text("x,y\n0,9\n0,10\n")
    (tmp_path / "copy").replace(log)  # as rsync saves
    assert targets(out, 10)[8:] == [9, 10]
    assert running.stop(signal.SIGTERM) == 0
    assert [record["row"] for record in records_in(out)] == list(range(1, 11))


def test_a_serial_port_that_is_unplugged_and_comes_back(start, tmp_path):
    link, out, running = tmp_path / "port", tmp_path / "out.jsonl", None
    for attempt in 1, 2:
        device, port = os.openpty()
        link.unlink(missing_ok=True)
        link.symlink_to(os.ttyname(port))
        running = running or start(link, "--target", "y", "--columns", "x,y", "--output", out)
        running.says("listening", attempt)
        time.sleep(0.3)
        for piece in b"booting\xff\r\n1,", b"%d.5\r" % attempt, b"\n2,7\r\n3,9":
            os.write(device, piece)
            time.sleep(0.05)
        targets(out, 3 * attempt - 1)
        os.close(device)
        os.close(port)
        running.says("waiting for it", attempt)
    assert targets(out, 6) == [1.5, 7, None, 2.5, 7, None]
    assert running.stop(signal.SIGINT) == 0


def test_a_serial_ports_lines_wait_while_its_journal_has_no_room(start, tmp_path):
    def limit(size):
        resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    (device, port), state = os.openpty(), tmp_path / "state"
    flags = "--target", "y", "--columns", "x,y", "--model", "exact", "--state", state
    running = start(os.ttyname(port), *flags, stdout=subprocess.PIPE, text=True)
    running.says("listening")
    os.write(device, b"\n0,0\n1,1\n")
    while json.loads(running.process.stdout.readline())["y"] != 1:
        pass
    limit(2000)
    os.write(device, b"2," + b" " * 2500 + b"2\n")
    running.says("wait for room")
    os.write(device, b"3,3\n")
    limit(resource.RLIM_INFINITY)
    assert [json.loads(running.process.stdout.readline())["y"] for _ in range(2)] == [2, 3]
    os.close(device)
    os.close(port)


def test_a_serial_port_is_locked_and_half_a_line_is_dropped(start, tmp_path):
    link, out = tmp_path / "port", tmp_path / "out.jsonl"
    flags = (
        link,
        "--target",
        "y",
        "--columns",
        "y,x",
        "--output",
        out,
        "--state",
        tmp_path / "state",
    )
    running = None
    for attempt, data in enumerate([b"21.5,1\n2", b"3.5,2\n24.5,3\n"], 1):
        device, port = os.openpty()
        link.unlink(missing_ok=True)
        link.symlink_to(os.ttyname(port))
        running = running or start(*flags)
        running.says("listening", attempt)
        start(link, "--target", "y").says("in use by another")
        os.write(device, data)
        targets(out, 3 * attempt - 2)
        os.close(device)
        os.close(port)
    assert targets(out, 4) == [21.5, None, None, 24.5]
    running.stop(signal.SIGKILL)
    (tmp_path / "next.csv").write_text("25.5,4\n")
    assert start(tmp_path / "next.csv", *flags[1:]).process.wait(30) == 0
    assert targets(out, 5)[4] == 25.5 and streamblr.load(tmp_path / "state").trust.n == 3


def test_noise_from_a_wrong_baud_rate_does_not_stop_the_next_run(start, tmp_path):
    device, port = os.openpty()
    out = tmp_path / "out.jsonl"
    flags = os.ttyname(port), "--target", "y", "--output", out, "--state", tmp_path / "state"
    running = start(*flags)
    running.says("listening")
    os.write(device, b"\x80\xfe~x\xf8\n" * 60)
    assert running.process.wait(30) == 2
    start(*flags).says("listening")
    os.write(device, b"x,y\n1,2\n")
    wait_for(lambda: 2 in targets(out, 1))
    assert "no header" in records_in(out)[0]["reason"]
    os.close(device)
    os.close(port)
