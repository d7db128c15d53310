"""Numbers, times, names and tables as people export them, and the limits on all of them."""

import gzip
import json
import re
import resource
import subprocess
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamblr
from streamblr import Monitor
from streamblr.io.formats._cells import Grid, read_numbers
from streamblr.io.formats.delimited import split
from streamblr.io.formats.messages import parse_influx
from streamblr.io.formats.numbers import Numbers
from streamblr.time._moments import PlainReader
from streamblr.time.stamps import show_times
from tests.support.command import STREAMBLR

Y = "--target", "y"


def column(*cells):
    return "x;y\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells))


@given(st.text("0123456789.,eE+- ", max_size=24) | st.floats().map(repr), st.sampled_from(".,"))
def test_the_compiled_path_reads_a_number_as_the_slow_one_does(text, mark):
    values = np.empty(1)
    if not read_numbers([text], values, mark == ","):
        assert values[0] == Numbers(mark=mark).read(text)[0] == float(text.replace(",", "."))


@given(st.text('1a", \t;é', max_size=12), st.sampled_from(", "))
def test_the_compiled_path_splits_a_line_as_the_slow_one_does(text, delimiter):
    grid, line = Grid(3), f"1{text}"
    if grid.split([line], 0, delimiter, 3, 0, False):
        assert [cells[0].strip() for cells in grid.columns()] == [
            c.strip() for c in split(line, delimiter)
        ]


zones = st.none() | st.integers(-1439, 1439).map(lambda m: timezone(timedelta(minutes=m)))


@given(
    st.datetimes(datetime(1700, 1, 1), datetime(2200, 1, 1), timezones=zones), st.floats(1e8, 5e9)
)
def test_the_compiled_path_reads_a_time_as_datetime_does(time, unix):
    times, stamp = np.empty((3, 2)), datetime.fromtimestamp(unix, UTC)
    assert PlainReader(iso=True, unix=True).read_all_plain([str(time), repr(unix)], times) == []
    assert show_times(times) == [time.isoformat(), stamp.isoformat()]
    assert times[0].tolist() == [
        time.replace(tzinfo=time.tzinfo or UTC).timestamp(),
        stamp.timestamp(),
    ]


NUMBERS = {
    "−0.5": -0.5, "'-1.5": -1.5, '="2.5"': 2.5, "12.5 °C": 12.5, "12.5°C": 12.5, "(1.5)": -1.5,
    "1.5-": -1.5, "$1,234.50": 1234.5, "-$3.5": -3.5, "$ (3.50)": -3.5, "($3.50)": -3.5,
    "1 234,5 €": 1234.5, "45 %": 45, "3.5\u202fkWh": 3.5, "7 µg/m³": 7, "1'234.5": 1234.5,
    "12,34,567.5": 1234567.5, "\u200e-2.5": -2.5, "–2.5": -2.5, "1.5E+03": 1500, "+.5": 0.5,
    "１２．５": 12.5,
}  # fmt: skip


@pytest.mark.parametrize(("text", "value"), NUMBERS.items())
def test_numbers_as_they_are_exported(text, value):
    assert Monitor("y").step({"y": text}).y == value


@pytest.mark.parametrize(
    "text", ["1.2k", "3 M", "<0.5", "1-2", "(-1)", "1½", "5 € $", "1.2 K", "12:30"]
)
def test_what_only_looks_like_a_number_is_skipped(run, text):
    result = run(column(1.5, text, 2.5), *Y)
    assert result.column("y") == [1.5, None, 2.5] and text in result.records[1]["reason"]


def test_a_column_that_mixes_units_is_converted_for_each_key(run):
    content = "id,y\na,1.5 kW\nb,290 W\na,900 W\na,2 kW\nb,291 W\n"
    result = run(content, *Y, "--key", "id")
    assert result.column("y") == [1.5, 290, 0.9, 2, 291]
    result = run(column("1.5 kW", "3 V", "2 kW"), *Y)
    assert result.column("y") == [1.5, None, 2]
    assert result.records[1]["reason"] == "line 3: y mixes units: V after kW"
    assert run(column("290 K", "291.5 K"), *Y).column("y") == [290, 291.5]


HOURS = [datetime(2024, 1, 1, 5) + timedelta(hours=7 * i) for i in range(70)]


@pytest.mark.parametrize(
    "spelling",
    ["%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S000", "%Y%m%dT%H%M",
     "%Y.%m.%d %H:%M", "%d.%m.%Y %H.%M", "%Y. %m. %d. %H:%M", "%a %b %d %H:%M:%S %Y",
     "%Y-%m-%d_%H-%M-%S", "'%Y-%m-%d %H:%M", "%m/%d/%Y %I:%M\u202f%p"],
)  # fmt: skip
def test_compact_and_dotted_times(run, spelling):
    content = "t;y\n" + "".join(f"{time:{spelling}};1\n" for time in HOURS)
    assert run(content, *Y, "--time", "t").column("time") == [time.isoformat() for time in HOURS]


def test_one_reading_of_digits_holds_for_a_column(run):
    def times(*cells):
        return run("t,y\n" + "".join(f"{cell},1\n" for cell in cells), *Y, "--time", "t")

    assert all(
        t.startswith("2034") for t in times(*range(2024010105, 2024010205, 10)).column("time")
    )
    assert times(*range(20240125, 20240145)).column("time")[0] == 20240125
    unset = times(3, 1700000000, 1700000060)
    assert unset.column("status") == ["skipped", "learned", "learned"]
    assert "not written like" in times("2024-01-01", "2024-01-02", 7).records[2]["reason"]
    assert "--time-format %y%m%d%H%M" in times(2401010500, 2401010600).err


def test_keys_that_look_the_same_are_one_and_those_that_join_the_same_are_not(run, tmp_path):
    keys = ["Küche", "Ku\u0308che", "Küche\u200b", "a b", "a\xa0b", "7", "7.0", "07", "küche"]
    result = run("id,y\n" + "".join(f"{key},1\n" for key in keys), *Y, "--key", "id")
    assert result.column("key") == [*["Küche"] * 3, "a b", "a b", "7", "7", "07", "küche"]
    flags = *Y, "--key", "a", "--key", "b", "--model", "exact", "--state", tmp_path / "state"
    first = run("a,b,y\nx/y,z,1\nx,y/z,5\n", *flags).column("key")
    again = run("a,b,y\nx,y/z,0\nx/y,z,0\n", *flags)
    assert again.column("mean") == [5, 1] and again.column("key") == first[::-1]
    assert first[0] == "x/y/z" and len(streamblr.load(tmp_path / "state")) == 2


@pytest.mark.parametrize("name", ["CO₂", "ΔT", "Δ", "µg"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
def test_short_headers_in_any_encoding(run, name, encoding):
    assert run(f"x,{name}\n1,2\n".encode(encoding), "--target", name).column("y") == [2]


def test_an_encoding_that_shows_late_or_is_given(run):
    late = "id,y\n" + "hall,1\n" * 200_000 + "Küche,2\n"
    for encoding in "utf-8", "cp1252":
        result = run(late.encode(encoding), *Y, "--key", "id", "--model", "exact")
        assert json.loads(result.out.splitlines()[-1])["key"] == "Küche"
    content = "x,ток\n1,2\n".encode("cp1251")
    assert run(content, "--target", "ток", "--encoding", "cp1251").column("y") == [2]
    assert "--encoding" in run(content, *Y, "--encoding", "klingon").err


@pytest.mark.parametrize(
    ("content", "flags", "expected", "headings"),
    [
        ("site,y\nnorth,\nsouth,\nnorth,1\nsouth,2\n", "", [None, None, 1, 2], 1),
        ("site,y\nname,kW\nnorth,offline\nnorth,1\n", "", [None, 1], 2),
        ('x,"note\n(free)",y\n1,a,2\n', "", [2], 2),
        ('x,"y\n(kW)"\n1,2\n2,3\n', "", [2, 3], 2),
        ('"Site, 3"\n,x,y\n,m,kW\ntime,,\n2024-01-01,1,2\n# note\n,,\n', "--time 1", [2], 6),
        ('[\n  {\n    "x": 1,\n    "y": 2\n  },\n  {"x": 2, "y": 3}\n]\n', "", [2, 3], 0),
        ('[{"x":1,"y":2,"note":"a{b"},{"x":2,"y":3}]', "", [2, 3], 0),
        ('{\n "y": 2\n}\n{\n "y": oops\n}\n{\n "y": 4\n}\n', "", [2, None, 4], 0),
    ],
)
def test_every_line_is_a_row_or_a_counted_heading(run, content, flags, expected, headings):
    result = run(content, *Y, *flags.split())
    assert result.column("y") == expected
    assert re.findall(r"(\d+) heading", result.err) == [str(headings)] * bool(headings)


def test_a_json_array_on_one_long_line(run):
    content = json.dumps([{"x": i % 7, "y": i, "pad": "-" * 200} for i in range(9000)])
    assert run(content, *Y).column("y") == list(range(9000))


@pytest.mark.parametrize(
    ("tag", "target", "flags"),
    [
        ("tag", "readings.t.v", ""),
        ("tag", "t", ""),
        ("tag", "readings.0.v", ""),
        ("q", "t", "--tag q"),
    ],
)
def test_tagged_readings_go_by_their_tags(run, tag, target, flags):
    items = [[{tag: "t", "v": i}, {tag: "h", "v": 50 + i * i}][:: (-1) ** i] for i in range(4)]
    content = "".join(json.dumps({"readings": pair}) + "\n" for pair in items)
    result = run(content, "--target", target, *flags.split())
    assert result.column("y") == [0, 1, 2, 3] and "features: 'readings.h.v' (" in result.err


def test_line_protocol_by_its_specification(run, start, tmp_path):
    line = r'a\=b\,c,t\=k=v\ 1\x s="a\,b\\",u=7u,ok=FALSE -1'
    assert parse_influx(line) == {
        "measurement": r"a\=b,c", "t=k": r"v 1\x", "s": "a\\,b\\", "u": "7", "ok": "FALSE",
        "time": "-1",
    }  # fmt: skip
    content = "m y=1 1700000000000000001\nm y=2 1700000000000000002\nm y=3\n"
    result = run(content, *Y)
    assert result.column("time")[:2] == [f"2023-11-14T22:13:20.00000000{n}+00:00" for n in (1, 2)]
    assert result.records[2]["reason"] == "line 3: no time"
    piped = start("-", *Y, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True).process
    last = json.loads(piped.communicate(content)[0].splitlines()[2])
    assert last["status"] == "learned" and last["time"] > "2025"


def test_a_flag_that_would_do_nothing_is_an_error(run):
    result = run("x,y\n1,2\n", *Y, "--category", "shift")
    assert result.status == 2 and "no column 'shift'" in result.err


def test_merge_joins_spellings_and_refuses_other_columns(run, cli, tmp_path):
    def saved(name, day, *flags):
        content = f"id,site,day,y\n1,p,{day},3\n1,p,Mon,1\n1,p,{day},4\n"
        run(content, *Y, "--feature", "day", "--model", "exact", "--state", tmp_path / name, *flags)
        return tmp_path / name

    both = tmp_path / "both"
    assert cli("merge", saved("a", "Sun"), saved("b", "sun"), "--output", both).status == 0
    saved("both", "SUN")
    assert streamblr.load(both).posterior.names == ("intercept", "day=Sun", "day=Mon")
    lagged = cli("merge", both, saved("c", "Sun", "--lag", 1), "--output", tmp_path / "no")
    assert lagged.status == 1 and "--lag" in lagged.err
    keyed = [saved(key, "Sun", "--key", key) for key in ("id", "site")]
    assert "--key" in cli("merge", *keyed, "--output", tmp_path / "no").err


def wide_json():
    return (
        '{"y": 1}\n'
        + json.dumps({"k" * 100_000: {str(i): 1 for i in range(25_000)}, "y": 2})
        + "\n"
    )


def many_categories():
    return "id,c,y\n" + "".join(f"{k},c{c},{c}\n" for c in range(100) for k in range(5000))


def columns(count):
    return ",".join(f"c{i}" for i in range(count)) + ",y\n" + ("1," * count + "2\n") * 3


PAST_LIMITS = {
    "names": (wide_json, "", "JSON too wide"),
    "keys by categories": (many_categories, "--key id --feature c", "--max-memory"),
    "gzip": (lambda: gzip.compress(b"x,y\n" + (b"1" * 10**7 + b"\n") * 30, 1), "", "too long"),
    "bomb": (
        lambda: gzip.compress(b"x,y\n1,2\n") + gzip.compress(b"1" * 10**7) * 300,
        "",
        "300 times",
    ),
    "columns": (lambda: columns(100_000), "", "more than 20,000 columns"),
    "features": (lambda: columns(15_000), "", "max_features"),
}


@pytest.mark.parametrize(("make", "flags", "message"), PAST_LIMITS.values(), ids=PAST_LIMITS)
def test_input_past_a_limit_is_refused_in_bounded_memory(tmp_path, make, flags, message):
    content = make()
    (tmp_path / "feed").write_bytes(content if isinstance(content, bytes) else content.encode())
    done = subprocess.run(
        [*STREAMBLR, "run", tmp_path / "feed", *Y, *flags.split()],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1_500_000_000,) * 2),
        capture_output=True,
        text=True,
    )
    assert message in done.stderr and "memory;" not in done.stderr


def test_codes_that_look_like_units_are_categories(run):
    content = "seat,y\n" + "1A,1\n2B,2\n3C,3\n" * 4
    assert run(content, *Y, "--feature", "seat").column("status") == ["learned"] * 12
