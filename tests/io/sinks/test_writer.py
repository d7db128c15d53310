"""A large file's records are written by a second process, which must not show."""

import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from streamblr.io.sinks import writer as record_writer
from streamblr.runner import building


@pytest.fixture
def readings(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40_000, 2)), columns=["x", "y"])
    frame.assign(id=frame.index % 3, x=frame.x.where(frame.index % 100 > 0)).to_csv(
        tmp_path / "in.csv", index=False
    )
    return tmp_path / "in.csv"


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv"])
@pytest.mark.parametrize("flags", ["--target y --key id", "--target x --target y --alarms"])
def test_it_writes_what_the_feed_would(cli, readings, tmp_path, monkeypatch, name, flags):
    cli("run", readings, *flags.split(), "--output", tmp_path / f"plain-{name}")
    monkeypatch.setattr(building, "_LONG_BYTES", 0)
    monkeypatch.setattr(building, "thread_count", lambda: 2)
    batches, write = [], record_writer.RecordWriter.write
    monkeypatch.setattr(
        record_writer.RecordWriter,
        "write",
        lambda *arguments: batches.append(1) or write(*arguments),
    )
    header, *lines = readings.read_text().splitlines(keepends=True)
    for count in 25_000, 40_000:  # the second run resumes
        readings.write_text(header + "".join(lines[:count]))
        state = "--state", tmp_path / "state"
        cli("run", readings, *flags.split(), *state, "--output", tmp_path / name)
    assert batches and (tmp_path / name).read_bytes() == (tmp_path / f"plain-{name}").read_bytes()


def test_its_failure_to_write_ends_the_run(readings, tmp_path):
    code = "from streamblr.runner import building as b; from streamblr.cli import main\n"
    code += "b._LONG_BYTES, b.thread_count = 0, lambda: 2; raise SystemExit(main())"
    flags = "--target", "y", "--output", tmp_path / "out.jsonl"
    done = subprocess.run(
        [sys.executable, "-c", code, "run", readings, *flags],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000,) * 2),
    )
    assert done.returncode == 1 and "File too large" in done.stderr and "out.jsonl" in done.stderr
    assert "Traceback" not in done.stderr
