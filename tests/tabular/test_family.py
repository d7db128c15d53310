"""The tabular models as members of the family: river's checks, frames, states and bad input."""

import copy
import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks

import streamblr
from streamblr import TabularClassifier, TabularRegression
from tests.tabular.tables import shops, taught

ROWS, Y, _ = shops(700)
LABELS = np.digitize(Y, [0, 1]).astype(str).tolist()
both = pytest.mark.parametrize(
    ("kind", "targets"), [(TabularRegression, Y), (TabularClassifier, LABELS)], ids=["y", "label"]
)


def answers(model):
    if isinstance(model, TabularClassifier):
        return [model.predict_proba_one(x) for x in ROWS[:20]]
    return [model.predict_dist_one(x).interval(0.9) for x in ROWS[:20]]


@pytest.mark.parametrize("kind", [TabularRegression, TabularClassifier])
def test_rivers_checks(kind):
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


@both
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_teaches_what_its_rows_do(kind, targets, frame):
    model = kind()
    model.learn_many(frame(ROWS[:300]), targets[:300])
    model.learn_many(frame(ROWS[300:]), targets[300:])
    assert answers(model) == answers(taught(kind(), ROWS, targets))
    assert list(model.predict_many(frame(ROWS[:9]))) == [model.predict_one(x) for x in ROWS[:9]]


@both
def test_questions_and_the_order_of_a_rows_keys_change_nothing(kind, targets):
    model = kind()
    for x, y, other in zip(ROWS, targets, ROWS[::-1], strict=True):
        model.predict_one(x), model.predict_one(other | {"unknown": "text"})
        model.learn_one(dict(reversed(x.items())), y)
    assert answers(model) == answers(taught(kind(), ROWS, targets))


@both
@pytest.mark.parametrize("stop", [0, 3, 333])
def test_a_copy_goes_on_as_the_model_does(kind, targets, stop, tmp_path):
    rows = [x | {"id": f"no. {i * i % 251}"} for i, x in enumerate(ROWS)]
    model = taught(kind(), rows[:stop], targets[:stop])
    model.save(tmp_path / "state")
    copies = streamblr.load(tmp_path / "state"), pickle.loads(pickle.dumps(model))
    for other in *copies, copy.deepcopy(model):
        taught(other, rows[stop:], targets[stop:])
        assert answers(other) == answers(taught(kind(), rows, targets))


def test_a_model_of_ordered_rows_is_saved_whole():
    y = Y + np.cumsum(np.random.default_rng(0).normal(size=len(Y)))
    model = taught(TabularRegression(), ROWS[:500], y[:500])
    other = pickle.loads(pickle.dumps(model))
    assert answers(taught(other, ROWS[500:], y[500:])) == answers(
        taught(model, ROWS[500:], y[500:])
    )


def test_every_spelling_of_a_gap_and_of_a_time_is_the_same():
    start = datetime.datetime(2026, 1, 1, tzinfo=datetime.UTC)
    rows = [x | {"t": start + datetime.timedelta(days=i * 37 % 99)} for i, x in enumerate(ROWS)]
    model = taught(TabularRegression(), rows, Y + [i * 37 % 99 for i in range(len(Y))])
    x = {"size": 1, "kind": "garage", "t": start + datetime.timedelta(days=50)}
    found = model.predict_one(x)
    assert found == pytest.approx(52 + np.sin(2), abs=0.5)
    for gap in None, np.nan, pd.NA, pd.NaT:
        assert model.predict_one(x | {"age": gap}) == found
    for time in pd.Timestamp(x["t"]), np.datetime64("2026-02-20"), datetime.date(2026, 2, 20):
        assert model.predict_one(x | {"t": time}) == found


@both
@pytest.mark.parametrize(
    ("x", "problem"),
    [
        ({"size": [1, 2]}, "feature 'size' is a list"),
        ([1.0], "a row maps feature names to values"),
        (dict.fromkeys(range(9), 1), "would pass max_features=8"),
    ],
)
def test_a_refused_row_changes_nothing(kind, targets, x, problem):
    model = taught(kind(max_features=8), ROWS, targets)
    before = pickle.dumps(model)
    with pytest.raises((TypeError, ValueError), match=problem):
        model.learn_one(x, 7)
    assert pickle.dumps(model) == before


@both
def test_a_batch_with_a_missing_target_is_refused_whole(kind, targets):
    model = kind()
    with pytest.raises(ValueError, match="row 5"):
        model.learn_many(pd.DataFrame(ROWS[:9]), [*targets[:5], np.nan, *targets[6:9]])
    assert answers(model) == answers(kind())


@both
def test_threads_lose_no_row(kind, targets):
    model = kind()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda x, y: (model.predict_one(x), model.learn_one(x, y)), ROWS, targets))
    assert model._stream.rows == len(ROWS)


def test_rows_of_text_from_a_csv_reader_are_read_as_numbers_and_dates():
    days = pd.to_timedelta(np.arange(len(Y)) * 37 % 99, "D")
    typed = pd.DataFrame(ROWS).assign(built=pd.Timestamp("2020") + days)
    y, texts = Y + days.days / 10, typed.astype(str).where(typed.notna(), None)
    ours, theirs = (TabularRegression().predict_learn_many(table, y) for table in (texts, typed))
    np.testing.assert_array_equal(ours.mean, theirs.mean)


def test_digits_are_an_amount_as_well_as_an_id():
    model = TabularRegression()
    for i in range(300):
        model.learn_one({"rooms": str(rooms := 2 * (i * 37 % 50))}, rooms + i * i % 7 / 7)
    assert model.predict_one({"rooms": "51"}) == pytest.approx(51.3, abs=1)


def test_times_of_day_and_pandas_intervals_are_features():
    hours = np.arange(500) * 7 % 24
    table = pd.DataFrame({"at": map(datetime.time, hours), "band": pd.cut(Y[:500], 3)})
    model = TabularRegression()
    model.learn_many(table, hours + 10 * table.band.cat.codes)
    np.testing.assert_allclose(model.predict_many(table), hours + 10 * table.band.cat.codes, atol=1)
