"""The docs' examples run as written, and the reference matches the source."""

import os
import re
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
# `console` needs an install, a broker or a second terminal, and is not run.
LANGUAGES = (
    "python",
    "python data",
    "python spark",
    "sh",
    "sh data",
    "console",
    "toml",
    "ini",
    "text",
)
PLAIN_TABLES = """
streamblr run beijing_pm25.csv --target pm2.5 --feature cbwd --feature DEWP --lag 1
streamblr run gas_turbine_2015.csv --target NOX
streamblr run bike_hour.csv --target cnt --category hr --feature temp --lag 1
streamblr run nab_machine_temperature.csv --target value --lag 1 --time timestamp
streamblr run occupancy_datatraining.txt --target CO2 --time date
"""


def blocks(page):
    return re.findall(r"^```([\w ]+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shell(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def run_examples(page, languages):
    names = {}
    for language, code in blocks(page):
        assert language in LANGUAGES
        if language not in languages:
            continue
        if language.startswith("python"):
            exec(compile(code, page.name, "exec"), names)
        elif language.startswith("sh"):
            shell(code)
        else:
            Path("plant.toml").write_text(code)
    plt.close("all")


@pytest.fixture
def among_data(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for file in [*data.glob("streams/*"), *data.glob("loggers/*")]:
        Path(file.name).symlink_to(file)


@every_page
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_examples(page, ["python", "sh", "toml"])


def test_the_calibration_covers_its_reference(among_data):
    run_examples(ROOT / "docs/calibration.md", ["sh data"])
    records = pd.read_csv("co.csv").query("status == 'learned'")
    assert records["y"].between(records["lower"], records["upper"]).mean() > 0.9


def test_the_guide_to_raw_rows_runs(data, among_data):
    pd.read_csv(data / "tables/number/diamonds.csv.gz").to_csv("diamonds.csv", index=False)
    run_examples(ROOT / "docs/tables.md", ["python data"])
    assert plt.imread("effects.png").std() > 0.05


def test_every_public_file_runs(among_data):
    (script,) = (code for _, code in blocks(ROOT / "docs/formats.md"))
    counts = re.findall(r"([\d,]+) rows: ([\d,]+) learned", shell(script + PLAIN_TABLES))
    files = re.findall(r"streamblr run (\S+)", script + PLAIN_TABLES)
    assert len(counts) == len(files) == 12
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
            headings = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            assert anchor in (
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            )


def test_the_reference_is_up_to_date(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/tools/reference.py", tmp_path], check=True)
    pages = list(tmp_path.iterdir())
    stale = [
        page.name for page in pages if page.read_bytes() != (ROOT / "docs" / page.name).read_bytes()
    ]
    assert len(pages) == 3 and not stale, "run `make reference`"
