"""The docs' examples run as written, and the reference lists what exists."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from streamblr.cli.commands import app

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```([\w ]+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


@every_page
def test_examples_run(page, tmp_path, monkeypatch):
    """Blocks marked `console` or `untried` need a broker or an install, and are not run."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, code in blocks(page):
        assert language in ("python", "python untried", "sh", "sh data", "console", "toml", "ini")
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "python untried":
            compile(code, page.name, "exec")
        elif language == "sh":
            shell(code)
        elif language == "toml":
            Path("plant.toml").write_text(code)
    plt.close("all")


def test_every_public_file_runs_by_its_documented_command(data, monkeypatch):
    monkeypatch.chdir(data)
    script = next(
        code for language, code in blocks(ROOT / "docs/feeds.md") if language == "sh data"
    )
    counts = re.findall(r"([\d,]+) rows: ([\d,]+) learned", shell(script))
    files = re.findall(r"streamblr run (\S+)", script)
    assert len(counts) == len(files) == 13
    for file, count in zip(files, counts, strict=True):
        rows, learned = (int(number.replace(",", "")) for number in count)
        lines = sum(bool(line.strip(b";")) for line in Path(file).read_bytes().splitlines())
        assert 0 <= lines - rows <= 4, file  # only the lines above the table give no record
        assert learned > (0.1 if "rtl_433" in file else 0.75) * rows, file


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            assert f"# {anchor.replace('-', ' ')}\n" in re.sub(
                "[`,.]", "", linked.read_text().lower()
            )


@pytest.mark.parametrize("command", ["run", "forecast", "predict", "plot"])
def test_every_flag_is_documented(command):
    flags = {name for own in app[command].assemble_argument_collection() for name in own.names}
    flags = {flag for flag in flags if flag.startswith("--")}
    assert flags and flags <= set(re.findall(r"--[a-z-]+", (ROOT / "docs/cli.md").read_text()))
