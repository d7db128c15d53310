"""The buckets in released versions' checkpoints go on."""

import pytest

from tests.checkpoint.test_released_formats import every
from tests.support import stored_cases

pytest.importorskip("streamblr.spark", exc_type=ImportError)


@every("bucket")
def test_a_spark_bucket_goes_on(path):
    stored_cases.spark_job().check((path / "terms").read_text())
    records = stored_cases.advance_bucket((path / "monitor").read_bytes(), [0, 100, 101])[0]
    rows = sorted(records.to_pylist(), key=lambda record: (record["key"], record["row"]))
    expected = [("attic", 51, "learned"), ("hall/east", 51, "skipped")]
    expected += [("hall/east", 52, "learned")]
    assert [(record["key"], record["row"], record["status"]) for record in rows] == expected
    assert rows[0]["mean"] == pytest.approx(stored_cases.reading(101)["y"], abs=5)
