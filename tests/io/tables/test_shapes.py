"""The header, the time, the keys and the signals are found from a table's shape."""

import datetime as dt
import gzip
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

TIMES = pd.date_range("2026-05-14", periods=96, freq="h")
ISO = [time.isoformat() for time in TIMES]
UNIX = TIMES.as_unit("s").astype(int).tolist()
LEVEL, FLOW = np.random.default_rng(0).gamma(3, 2, (2, 96)).round(3).tolist()


def lines(template, head=""):
    rows = zip(TIMES, LEVEL, FLOW, strict=True)
    return head + "".join(template.format(t=t, a=a, b=b) + "\n" for t, a, b in rows)


def found_in(here, name):
    """The report's signals; and the times and the readings that `run` gets for the first."""
    (report,) = here("report", name, "--json").records
    signals = [signal["name"] for signal in report["signals"]]
    records = here("run", name, "--target", signals[0], "--alarms").records
    return signals, [record["time"][:19] for record in records], [record["y"] for record in records]


LEGEND = "".join(f"C{k} = one of {k} things, {'in tenths, ' * (k % 3)}hourly\n" for k in range(30))
TEXTS = {
    "a title in words": lines("{t}\t{a}\t{b}", "The old mill's gauge\nwhen\tlevel\tflow\n"),
    "a legend": lines(
        " 7,{t:%Y%m%d},{t.hour:3},{a},{b}", f"{LEGEND}\n# STN,DAY,UUR,level,flow\n\n"
    ),
    "a compact date": lines("7;{t:%Y%m%d%H};{a};{b};end", "NR;WANN;level;flow;end\n"),
    "an unnamed date": lines("{t:%d.%m.%Y %H:%M};{a};{b}", "Export\n;pump 1;pump 1\n;level;flow\n"),
    "a line of groups": lines("{t},{a},{b}", "Details,Values,\nwhen,level,flow\n"),
    "a line of units": lines("{t},{a},{b}", "when,level,flow\nUTC,mm,l/s\n"),
    "facts above": lines("{t},{a},{b}", "Serial,1234,A\nPace,60,min\nwhen,level,flow\n"),
    "ids": lines("643000000000000017,8700000000011,{t},{a},{b}", "point,product,from,level,flow\n"),
    "an interval": lines("{t:%d.%m.%Y %H:%M} - {t:%d.%m.%Y %H}:59,{a},{b}", "span,level,flow\n"),
    "a second time": lines("{t},{t:%s},{a},{b}", "when,stamp,level,flow\n"),
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_a_text_is_read_with_no_flags(here, text):
    Path("in.txt").write_text(text)
    assert found_in(here, "in.txt") == (["level", "flow"], ISO, LEVEL)


def test_two_lines_name_the_columns_together(here):
    head = "when,north,,south,\n,level,flow,level,flow\n"
    Path("in.csv").write_text(lines("{t},{a},{b},{b},{a}", head))
    names = ["north level", "north flow", "south level", "south flow"]
    assert found_in(here, "in.csv") == (names, ISO, LEVEL)


@pytest.mark.parametrize("name", ["{:02}:00", "{}:00-{}:59", "H{}"])
def test_a_column_for_each_time_of_day_is_one_signal(here, name):
    days = pd.DataFrame(np.reshape(LEVEL, (4, 24)), columns=[name.format(h, h) for h in range(24)])
    days.insert(0, "day", TIMES[::24].date)
    days.to_csv("in.csv", index=False)
    assert found_in(here, "in.csv") == (["value"], ISO, LEVEL)


def test_what_is_no_signal_is_named_with_its_reason(here):
    waves = np.where(np.arange(96) % 6, "MM", np.array(FLOW).astype(str))
    others = {"mode": "auto", "set": 4, "spare": None, "hours run": np.arange(96) / 2, "": FLOW}
    pd.DataFrame({"t": TIMES, "level": LEVEL, "waves": waves} | others).to_csv(
        "in.csv", index=False
    )
    found = here("report", "in.csv", "--json")
    assert [signal["name"] for signal in found.records[0]["signals"]] == ["level", "waves"]
    for told in (
        "'mode' (text)",
        "'set' (never changes)",
        "'spare' (empty)",
        "'hours run' (a copy of the time)",
        "'column 8' (no name)",
        "80 cells of 'waves' could not be used",
    ):
        assert told in found.err


def test_an_entity_that_holds_text_is_named(here):
    long = pd.DataFrame({"t": TIMES, "level": LEVEL, "door": "shut"})
    long.melt("t", var_name="entity_id", value_name="state").to_csv("in.csv", index=False)
    assert "'door' (no numbers)" in here("report", "in.csv", "--json").err


def test_stations_that_are_numbered_are_devices(here):
    stations = [pd.DataFrame({"t": TIMES, "STN": n, "y": y}) for n, y in ((260, LEVEL), (8, FLOW))]
    pd.concat(stations).to_csv("in.csv", index=False)
    (found,) = here("report", "in.csv", "--json").records
    assert [(signal["key"], signal["name"]) for signal in found["signals"]] == [
        ("8", "y"),
        ("260", "y"),
    ]


def test_dates_that_do_not_advance_are_no_time(here):
    people = pd.DataFrame({"born": TIMES, "y": LEVEL}).sample(frac=1, random_state=0)
    people.to_csv("in.csv", index=False)
    found = here("run", "in.csv", "--target", "y", "--lag", 1)
    assert found.column("y") == people["y"].tolist() and "'born' is not taken" in found.err


RECORDS = [{"at": time, "value": value} for time, value in zip(ISO, LEVEL, strict=True)]
DOCUMENTS = {
    "records": {"unit": "mm", "page": {"rows": RECORDS}},
    "pairs": {
        "result": [
            {
                "metric": {"job": "a"},
                "values": [[t, str(v)] for t, v in zip(UNIX, LEVEL, strict=True)],
            }
        ]
    },
    "pairs, value first": [
        {"target": "", "points": [[v, t] for t, v in zip(UNIX, LEVEL, strict=True)]}
    ],
    "side by side": {"results": [{"stamps": ISO[::-1], "value": LEVEL[::-1]}], "messages": []},
    "times further out": {"labels": ISO, "sets": [{"value": LEVEL}]},
    "rows with names": {"columns": ["at", "value"], "data": [[*row.values()] for row in RECORDS]},
    "an index beside": {"columns": ["value"], "index": UNIX, "data": [[v] for v in LEVEL]},
    "columns as lists": {"data": {"values": [UNIX, LEVEL]}},
    "keyed by time": {"readings": dict(zip(ISO, LEVEL, strict=True))},
    "days of hours": [
        {
            "date": ISO[day][:10],
            "hours": [{"at": f"{h}:00", "value": LEVEL[day + h]} for h in range(24)],
        }
        for day in range(0, 96, 24)
    ],
}


@pytest.mark.parametrize("document", DOCUMENTS.values(), ids=DOCUMENTS)
def test_a_json_document_s_series_is_found(here, document):
    text = json.dumps(document, indent=1)
    for content in text.encode(), gzip.compress(text.encode("utf-16")):
        Path("in.json").write_bytes(content)
        assert found_in(here, "in.json") == (["value"], ISO, LEVEL)


def test_each_list_of_a_document_is_read_or_named(here):
    document = {"hall": RECORDS, "attic": RECORDS[:3], "staff": [{"name": "A"}, {"name": "B"}]}
    Path("in.json").write_text(json.dumps(document).replace(str(LEVEL[5]), "NaN"))
    found = here("run", "in.json", "--target", "value", "--key", "series", "--time", "at")
    assert found.column("key").count("attic") == 3 and len(found.records) == 99
    assert "'staff in in.json' (a short list with no times)" in found.err


def book(sheets, change=lambda book: None):
    (made := openpyxl.Workbook()).remove(made.active)
    for name, rows in sheets.items():
        sheet = made.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(made)
    made.save("in.xlsx")
    return "in.xlsx"


def test_a_workbook_s_cells_keep_their_types(here):
    rows = [[int(f"{t:%Y%m%d%H}"), "3,5" if k == 4 else k + 0.125] for k, t in enumerate(TIMES)]
    found = here("run", book({"s": [["t", 101], *rows]}), "--target", "101", "--time", "t")
    assert found.column("time") == ISO and found.column("y")[3:6] == [3.125, 3.5, 5.125]
    rows = [[dt.timedelta(hours=k), k] for k in range(30)]
    found = here("run", book({"s": [["t", "y"], *rows]}), "--target", "y", "--time", "t")
    assert found.column("time") == [3600 * k for k in range(30)]


def test_merged_cells_hidden_sheets_and_totals(here):
    def change(made):
        made["sums"].sheet_state = "hidden"
        for day in range(4):
            made["s"].merge_cells(f"B{3 + 24 * day}:B{26 + 24 * day}")

    rows = [[None, t.date(), t.time(), y] for t, y in zip(TIMES, LEVEL, strict=True)]
    table = [[None, "Mill"], [None, "day", "at", "level"], *rows]
    name = book({"sums": table * 2, "s": table, "about": [["Made by hand"]]}, change)
    assert found_in(here, name) == (["level"], ISO, LEVEL)
    told = here("report", name, "--json").err
    assert "'sums in in.xlsx' (hidden" in told and "'about in in.xlsx' (a sheet with other" in told


def test_parquet_s_types(here):
    frame = pl.DataFrame({"t": TIMES.to_numpy(), "y": pl.Series(LEVEL, dtype=pl.Float32)})
    frame.select("t", s=pl.struct("y"), spectrum=pl.lit([1, 2])).write_parquet("in.parquet")
    assert found_in(here, "in.parquet") == (["s.y"], ISO, LEVEL)
    assert "'spectrum' (a column of lists" in here("report", "in.parquet", "--json").err
    zoned = [f"{time}+05:30" for time in ISO]
    pd.DataFrame({"t": pd.to_datetime(zoned), "y": LEVEL}).to_parquet("in.parquet")
    assert here("run", "in.parquet", "--target", "y", "--time", "t").column("time") == zoned


def test_a_year_may_come_before_a_named_month(here):
    Path("in.csv").write_text(lines("{t:%y-%b-%d %H:%M},{a}", "t,y\n"))
    flags = "--target", "y", "--time", "t", "--time-format", "ymd"
    assert here("run", "in.csv", *flags).column("time") == ISO


def test_a_blank_date_is_the_one_above_and_a_reading_is_no_time_of_day(here):
    level = (20 + np.array(LEVEL) / 50).round(2)
    frame = pd.DataFrame({"date": TIMES.date, "hour": TIMES.hour, "temp": level})
    frame.loc[TIMES.hour > 0, "date"] = None
    frame.to_csv("in.csv", index=False)
    assert found_in(here, "in.csv") == (["temp"], ISO, level.tolist())


def test_tables_beside_and_below_each_other_keep_their_own_columns(here):
    earlier = (TIMES - pd.Timedelta(days=60)).to_pydatetime()
    rows = zip(earlier, FLOW, [None] * 96, TIMES.to_pydatetime(), LEVEL, strict=True)
    name = book({"s": [["t", "flow", None, "t", "level"], *rows]})
    assert here("run", name, "--target", "level", "--alarms").column("time") == ISO
    Path("in.csv").write_text(lines("{t},{a}", "t,level\n") + lines("{t},{b}", "\nt,flow\n"))
    found = here("run", "in.csv", "--target", "level").column("y")
    assert list(filter(None, found)) == LEVEL


def test_a_spreadsheet_s_days_are_dates_to_every_command(here):
    days = (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
    pd.DataFrame({"Date": days, "level": LEVEL}).to_csv("in.csv", index=False)
    assert found_in(here, "in.csv") == (["level"], ISO, LEVEL)
