"""Files as people and loggers save them give the forecasts of a clean one."""

import gzip
import json
import re
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamblr import Monitor
from streamblr._errors import UsageError
from streamblr.config.job import SourceConfig
from streamblr.io.formats.block import Problem
from streamblr.io.formats.json_rows import parse_json
from streamblr.io.formats.messages import parse_influx, parse_pairs
from streamblr.io.formats.numbers import Numbers
from streamblr.io.formats.reader import FormatReader
from streamblr.io.sources.base import Lines, Stream
from streamblr.io.sources.lines import LineSplitter
from streamblr.time.reading import TimeReader

ROWS = [
    (f"{i * 7 % 11 - 3.25}", "Küche" if i % 3 else "Flur", f"{1000.5 + i * i % 13}")
    for i in range(12)
]
HEADER = "temp °C,room,power\n"
BODY = "".join(",".join(row) + "\n" for row in ROWS)
CLEAN = HEADER + BODY
FLAGS = "--target", "power", "--feature", "temp °C", "--feature", "room", "--lag", 1

SAVED = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped thousands": re.sub(r"1(\d{3})", r"1.\1", CLEAN.replace(",", ";").replace(".", ",")),
    "quoted thousands": re.sub(r"1(\d{3}\.5)", r'"1,\1"', CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned": "#  temp_°C room  power\n#  degC  -  W\n" + BODY.replace(",", "   "),
    "excel hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "windows": CLEAN.encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "titles": "Logger 7: power\npower,2024\n\n" + CLEAN,
    "comments": "# power, hourly\n" + HEADER + BODY.replace("\n", '\n# 5" note, 1, 2\n', 2),
    "units": HEADER + "°C,-,W\nAvg,,Max\n" + BODY,
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "empty cells left off": HEADER.replace("\n", ",event\n") + BODY,
    "names": " TEMP  °c , Room,Power \n" + BODY,
    "quoted": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "row names": HEADER + "".join(f'"{i + 1}",{",".join(row)}\n' for i, row in enumerate(ROWS)),
    "header again": HEADER + BODY.replace("\n", "\n" + HEADER, 3),
    "columns reordered midway": "".join(CLEAN.splitlines(True)[:6])
    + "power,room,temp °C\n"
    + "".join(",".join(row[::-1]) + "\n" for row in ROWS[5:]),
    "notes over lines": HEADER.replace("\n", ",note\n") + BODY.replace("\n", ',"a\nb, c"\n'),
    "json": "".join(
        json.dumps({"temp °C": float(a), "room": b, "power": float(c)}) + "\n" for a, b, c in ROWS
    ),
    "influx": "".join(f"meter,room={b} temp\\ °C={a},power={c}\n" for a, b, c in ROWS),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_however_it_was_saved(run, content):
    expected = run(CLEAN, *FLAGS)
    assert expected.column("status").count("learned") == 11
    found = run(content, *FLAGS)
    for field in "y", "mean", "std", "status":
        assert found.column(field) == expected.column(field)


def test_flags_settle_what_a_file_cannot(run):
    assert run(BODY, *FLAGS, "--columns", HEADER.strip()).column("mean") == run(
        CLEAN, *FLAGS
    ).column("mean")
    for mark, value in (",", 1.234), (".", 1234):
        assert run("x\ty\n1\t1,234\n", "--target", "y", "--decimal", mark).column("y") == [value]
    assert run("x:y\n1:2\n", "--target", "y", "--delimiter", ":").column("y") == [2]


def test_a_stray_quote_and_a_total_cost_only_their_own_rows(run):
    result = run('x,y\n1,2\n"2,4\n3,6\n4,8\nTotal,20\n', "--target", "y", "--lag", 1)
    assert result.column("y") == [2, None, 6, 8, None]


def test_a_single_column(run):
    assert run("value\n2,5\n3,25\n", "--target", "value").column("y") == [2.5, 3.25]


def test_nested_json_and_line_protocol():
    assert parse_json('{"a": {"b": [1, {"c": true}]}, "d": null}')[0] == {
        "a.b.0": 1,
        "a.b.1.c": True,
        "d": None,
    }
    line = r'my\ meter,site=a\,b,id=007 n=3i,on=t,note="say \"hi\", x=1",v=-1e3 1700000000000000000'
    assert parse_influx(line) == {
        "measurement": "my meter",
        "site": "a,b",
        "id": "007",
        "n": "3",
        "on": True,
        "note": 'say "hi", x=1',
        "v": "-1e3",
        "time": "1700000000000000000",
    }


@pytest.mark.parametrize(
    ("text", "format"),
    [
        *[
            (text, None)
            for text in ("2024-03-13T18:05:00Z", "2024-03-13 19:05:00+01:00", "2024 3 13 18 5")
        ],
        *[(text, None) for text in ("20240313_180500", "20240313180500", "2024/03/13 18.05.00")],
        *[(text, None) for text in ("13 Mar 2024 18:05", "March 13, 2024 6:05 pm")],
        *[(f"1710353100{'0' * zeros}", None) for zeros in (0, 3, 6, 9)],
        ("03/13/24 06:05:00 PM", "mdy"),
        ("13.03.2024 18:05", "dmy"),
        ("18h05 13-03-2024", "%Hh%M %d-%m-%Y"),
        ("45364.75347222222", "excel"),
    ],
)
def test_times(text, format):
    assert TimeReader(format).read(text)[0] == datetime(2024, 3, 13, 18, 5, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%m/%d/%y", "%d/%m/%y"])
def test_the_date_order_is_found_however_late_the_file_shows_it(run, spelling):
    times = [datetime.fromtimestamp(1709600000 + 180 * i, UTC) for i in range(6000)]
    content = "day,time,y\n" + "".join(f"{t:{spelling}},{t:%H:%M:%S},1\n" for t in times)
    found = run(content, "--target", "y", "--time", "day", "--time", "time").column("time")
    assert found == [t.replace(tzinfo=None).isoformat() for t in times]


def split(data, size):
    splitter = LineSplitter()
    chunks = (data[i : i + size] for i in range(0, len(data), size))
    return [*map(splitter.feed, chunks), splitter.finish(whole=True)]


@given(st.text("ab,é\r\n"), st.integers(1, 5))
def test_chunk_boundaries_do_not_show(text, size):
    found = [line for lines in split(f"x,ü\n{text}".encode(), size) for line in lines]
    assert found == ["x,ü", *text.splitlines()]


PIECES = [
    *',;\t |"#\n\r\\={}[]:.-/_\0',
    "\n",
    "y",
    "x",
    "t",
    "1",
    "2.5",
    "1e999",
    "NaN",
    "é",
    "2024",
]
junk = st.lists(st.sampled_from([*PIECES, '"y"', "9" * 30, "\ud800", "\\ud800"]), max_size=40).map(
    "".join
)


def parse(data, size):
    reader, stream, batches, first = (
        FormatReader(SourceConfig(), ["y"], False),
        Stream(),
        split(data, size),
        1,
    )
    for k, lines in enumerate(batches):
        yield from reader.read(Lines(stream, first, lines, k == len(batches) - 1, may_wait=False))
        first += len(lines)


STARTS = ["", "t,x,y\n1,2,3\n", "x y\na 2\n", '{"t":1,"y":1}\n', "m x=1,y=2 3\n", '[\n{"y":1},\n']


@settings(max_examples=1500)
@given(st.sampled_from(STARTS), junk, st.booleans(), st.sampled_from([1, 7, 1000]))
def test_any_input_gives_records_or_a_clear_error(start, text, timed, size):
    monitor = Monitor("y", time=["t"] * timed)
    data, end = (start + text).encode(errors="replace"), 0
    try:
        for parsed in parse(data, size):
            assert list(parsed.lines) == sorted(parsed.lines) and parsed.end >= end
            assert all(line <= parsed.end for line in [*parsed.lines, *parsed.headings])
            end = parsed.end
            if parsed.block.size:
                monitor._engine.study(parsed.block)
                records = monitor._engine.handle(parsed.block).batch.records
                assert len(records) == len(parsed.lines)
                assert all(record.y is None or abs(record.y) <= 1e150 for record in records)
        assert end == sum(map(len, split(data, size)))
    except ValueError as error:
        assert isinstance(error, UsageError) or "text" in str(error)


@settings(max_examples=1000)
@given(junk | st.text())
def test_each_parser_answers_any_text(text):
    assert all(isinstance(row, dict | Problem) for row in parse_json(text))
    assert isinstance(parse_pairs(text), dict | Problem)
    assert isinstance(parse_influx(text), dict | Problem)
    with suppress(ValueError):
        assert not abs(Numbers().read(text)[0]) > 1e150
    with suppress(ValueError):
        assert abs(TimeReader("dmy").read(text)[0]) < 1e12


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x:1,y:20.5\nx=2 y=21\n", [20.5, 21]),
        ("x,y\n1,2\nY,X\n4,3\ny,x,z\n6,5,0\n", [2, 4, 6]),
        ("id,x,y\n#1,1,20\nA,2,21\n# a note\n#1,3,22\n", [20, 21, 22]),
        ("x,y\n1,2\n2,4\nMax,4\nAvg,3\n", [2, 4, None, None]),
        ("x w y z\n1 0 2 9\n2 4 9\n3 6 9\n", [2, None, None]),
        ("note;x;y\n2,5;1;1.002\n", [1002]),
    ],
)
def test_columns_do_not_shift_and_rows_do_not_vanish(run, content, expected):
    assert run(content, "--target", "y", "--feature", "x").column("y") == expected


@pytest.mark.parametrize(
    ("content", "flags", "advice"),
    [
        ("version;y\n1.2;21,125\n", "", "--decimal"),
        ("x;y\n1;998\n2;1.002\n", "", "--decimal"),
        ("y,x\n21,5,50\n22,5,51\n", "", "3 where there are 2 names"),
        ("1,50,9\n2,51,9\n", "--columns y,x", "3 where there are 2 names"),
        ("y out,y in\n1,2\n", "", "Did you mean 'y out', 'y in'"),
    ],
)
def test_what_could_be_misread_is_refused(run, content, flags, advice):
    result = run(content, "--target", "y", "--lag", 1, *flags.split())
    assert result.status and advice in result.err


@pytest.mark.parametrize(("word", "status"), [("ERR", "skipped"), ("boot", "learned")])
def test_a_first_bad_cell_does_not_make_numbers_categories(word, status):
    monitor = Monitor("y", features=["x"])
    records = [monitor.step({"x": x, "y": 1}) for x in (word, "1.5", word)]
    assert [record.status for record in records] == [status, "learned", "skipped"]
    assert records[2].reason == f"x is not a number: {word!r}"


def test_messages_about_other_things_do_not_break_the_lags(run):
    content = '{"y": 1}\n{"battery": 3}\n{"y": 2}\n{"y": null}\n{"y": 4}\n'
    statuses = run(content, "--target", "y", "--lag", 1).column("status")
    assert statuses == ["skipped", "predicted", "learned", "predicted", "skipped"]


def test_a_counter_stays_a_number_and_a_step_back_is_reported(run):
    result = run("t,y\n99999999,1\n100000001,2\n5,3\n", "--target", "y", "--time", "t")
    assert result.column("time") == [99999999, 100000001, 5] and "steps back" in result.err
