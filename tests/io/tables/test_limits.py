"""What expands past the limit is refused under a cap on memory, and nothing is left on disk."""

import gzip
import io
import os
import resource
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamblr.io.tables import spool
from streamblr.io.tables.rows import Rows
from tests.support.command import STREAMBLR, records_in


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return content.getvalue()


def gzips():
    member = gzip.compress(b"y,note\n" + (b"1," + b"x" * 100_000 + b"\n") * 300)
    return zipped({f"{k}.csv.gz": member for k in range(100)})


def zips():
    inner = zipped({"a.csv": b"y\n" + b"1\n" * 15_000_000})
    return zipped({f"{k}.zip": inner for k in range(100)})


def shared_strings():
    pd.DataFrame({"y": [1]}).to_excel(content := io.BytesIO())
    with zipfile.ZipFile(content) as book:
        members = {name: book.read(name) for name in book.namelist()}
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    row = '<row><c><v>1</v></c><c t="s"><v>0</v></c></row>'
    members["xl/sharedStrings.xml"] = f"<sst {space}><si><t>{'x' * 30_000}</t></si></sst>"
    members["xl/worksheets/sheet1.xml"] = (
        f"<worksheet {space}><sheetData>{row * 4000}</sheetData></worksheet>"
    )
    return zipped(members)


def dictionary():
    note = pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * 100_000])
    pq.write_table(pa.table({"y": np.ones(100_000), "note": note}), content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("make", [gzips, zips, shared_strings, dictionary])
def test_what_expands_too_far_is_refused(tmp_path, make):
    (tmp_path / "in").write_bytes(make())
    done = subprocess.run(
        [*STREAMBLR, "run", tmp_path / "in", "--target", "y"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (3 << 30,) * 2),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "expands more than 300 times" in done.stderr


def test_rows_that_wait_on_disk_have_no_name_there(tmp_path, monkeypatch):
    monkeypatch.setattr(spool, "_CELLS_IN_MEMORY", 100)
    monkeypatch.setattr(spool.tempfile, "tempdir", str(tmp_path))
    waiting, order = spool.Spool(), np.random.default_rng(0).permutation(90)
    for lines in np.arange(90).reshape(3, 30):
        waiting.add(Rows(np.zeros((3, 30)), {"y": lines / 2}, lines, lines, np.full(30, None)))
    assert not list(tmp_path.iterdir())
    assert [y for rows in waiting.taken(order) for y in rows.columns["y"]] == list(order / 2)
    waiting.close()


def test_a_big_file_s_records_are_appended_to_standard_output(tmp_path):
    pd.DataFrame({"y": np.arange(20_000) % 7, "note": "x" * 520}).to_csv(tmp_path / "in.csv")
    (out := tmp_path / "out").write_text('{"row": 0}\n')
    with out.open("a") as file:
        words = "run", tmp_path / "in.csv", "--target", "y", "--output", "/dev/stdout"
        environment = os.environ | {"OMP_NUM_THREADS": "2"}
        subprocess.run([*STREAMBLR, *words], stdout=file, env=environment, timeout=60, check=True)
    assert [record["row"] for record in records_in(out)] == list(range(20_001))
