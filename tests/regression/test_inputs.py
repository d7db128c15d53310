"""What every model accepts and refuses. A call that raises changes nothing."""

import threading
from collections import OrderedDict
from decimal import Decimal
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamblr import AdaptiveRegression, BayesianLinearRegression
from tests.support.models import MAKERS, every_model
from tests.support.oracle import Batch, close, default_alpha, dicts, learn, linear_data, state

BAD = [np.nan, np.inf, -np.inf, None, "1.5", b"1", 1e200, 10**400, 1j, [1.0], pd.NA]


def trained(make, rows=50):
    return learn(make(), *linear_data(rows, 2), t=range(rows))


@every_model
@pytest.mark.parametrize("rows", [0, 7, 50])
def test_a_bad_value_is_named_and_changes_nothing(make, rows):
    model = trained(make, rows)
    before = state(model)
    for bad in BAD:
        row = {"new": 1.0, 0: 2.0, "humidity": bad}
        for culprit, call, arguments in [
            ("humidity", model.learn_one, (row, 1.0, 1.0, 99)),
            ("humidity", model.predict_one, (row,)),
            ("humidity", model.debug_one, (row,)),
            ("target", model.learn_one, ({"new": 1.0}, bad, 1.0, 99)),
            ("weight", model.learn_one, ({"new": 1.0}, 1.0, bad, 99)),
        ]:
            with pytest.raises((TypeError, ValueError), match=culprit):
                call(*arguments)
    with pytest.raises(ValueError, match="negative"):
        model.learn_one({0: 1.0}, 1.0, -1.0, 99)
    with pytest.raises(ValueError, match="overflow"):
        model.learn_one({"new": 1e140}, 1.0, 1e100, 99)
    with pytest.raises(ValueError, match="'intercept' is taken"):
        model.learn_one({"intercept": 1.0}, 1.0, t=99)
    with pytest.raises(TypeError, match="maps feature names"):
        model.learn_one([1.0, 2.0], 1.0, t=99)
    assert state(model) == before


@every_model
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e200, None, "1.5"])
def test_a_bad_batch_names_its_row_and_changes_nothing(make, bad):
    model = trained(make)
    before = state(model)
    x, y = linear_data(200, 3)
    t, rows, targets = np.arange(200), x.tolist(), y.tolist()
    rows[170][2] = targets[170] = bad
    for call in model.learn_many, model.predict_learn_many:
        with pytest.raises((TypeError, ValueError), match="row 170: feature 2"):
            call(rows, y, t=t)
        with pytest.raises((TypeError, ValueError), match="row 170: the target"):
            call(x, targets, t=t)
        with pytest.raises(ValueError, match="row 170: the weight"):
            call(x, y, np.where(t == 170, -1, 1), t=t)
        with pytest.raises(ValueError, match="200 rows"):
            call(x, y[:-1], t=t)
    with pytest.raises((TypeError, ValueError), match="row 170: feature 2"):
        model.predict_many(rows)
    assert state(model) == before


@every_model
def test_predicting_changes_nothing(make):
    x, y = linear_data(80, 3)
    quiet, probed = learn(make(), x, y, t=range(80)), make()
    for t, row in enumerate(dicts(x)):
        probed.predict_dist_one({0: 1e6, "new": 1.0}, t=t + 100)
        if t % 2:
            probed.predict_one(row)
        probed.learn_one(row, y[t], t=t)
        probed.predict_many(x[:2])
    assert state(probed) == state(quiet)


@every_model
def test_a_dict_may_be_reused_between_the_forecast_and_the_learning(make):
    class Holder:
        def __init__(self):
            self.a = self.b = 0.0

    x, y = linear_data(300, 2)
    reusing, fresh, row, holder = make(), make(), {"a": 0.0, "b": 0.0, 1: 0}, Holder()
    for i, (a, b) in enumerate(x.tolist()):
        reused = vars(holder) if i % 2 else row
        reusing.predict_one(reused)
        if i % 5 == 0:
            reusing.predict_many(pd.DataFrame({"a": [9.0], "b": [1.0], 0: [0.0]}))
        elif i % 5 < 4:
            holder.a, holder.b, row["a"], row["b"] = a, b, a, b
        reusing.learn_one(reused, y[i], t=i)
        fresh.learn_one(dict(reused), y[i], t=i)
    assert reusing._dump()[1].tolist() == fresh._dump()[1].tolist()


@pytest.mark.parametrize("kind", [kind for kind in MAKERS if kind != "precision"])
def test_a_weight_counts_rows(kind):
    weighted, repeated = trained(MAKERS[kind]), trained(MAKERS[kind])
    weighted.learn_one({0: 1.0, 1: -1.0}, 4.0, 2, t=60)
    weighted.learn_one({0: 9.0}, 99.0, 0, t=60)
    for _ in range(2):
        repeated.learn_one({0: 1.0, 1: -1.0}, 4.0, t=60)
    a, b = (model.predict_dist_one({0: 0.5}) for model in (weighted, repeated))
    close([a.mean, a.variance, *a.interval()], [b.mean, b.variance, *b.interval()])


@every_model
@pytest.mark.usefixtures("engine")
def test_batches_equal_the_row_loop(make):
    x, y = linear_data(300, 9)
    y[[3, 120]] += 1e5
    w, t = np.tile([1, 2.5, 0.5], 100), np.arange(300) ** 1.2
    looped, batched = learn(make(), x, y, w=w, t=t), make()
    batched.learn_many(x[:150], y[:150], w[:150], t[:150])
    batched.predict_learn_many(x[150:], y[150:], w[150:], t[150:])
    expected = [looped.predict_dist_one(row) for row in dicts(x[:20])]
    close(batched.predict_many(x[:20]), [p.mean for p in expected])
    close(batched.predict_many(x[:20], with_dist=True).std, [p.std for p in expected])


@every_model
def test_extreme_values_are_refused_or_survived(make):
    rng, model = np.random.default_rng(0), make()
    values = rng.choice([0, 1, -1], (3000, 4)) * 10.0 ** rng.uniform(-160, 150, (3000, 4))
    for t, (*row, y) in enumerate(values.tolist()):
        try:
            model.learn_one(dict(enumerate(row)), y, t=t)
            p = model.predict_dist_one({0: 1.0})
        except (ValueError, FloatingPointError):
            continue
        assert np.isfinite(p.mean) and p.variance >= 0
    assert state(model.clone(include_attributes=True)) == state(model)


def test_any_mapping_and_any_real_number():
    rows = [{"a": 1.0, "b": 0.5}, {"a": 0.0, "b": 2.0}, {"a": 3.0, "b": 0.25}, {"a": 1.0, "b": 7.0}]
    odd = [
        OrderedDict(a=True, b=Fraction(1, 2)),
        MappingProxyType({"a": np.int8(0), "b": Decimal(2)}),
        pd.Series({"a": 3, "b": 0.25}),
        {"a": np.True_, "b": np.float32(7)},
    ]
    plain, other = BayesianLinearRegression(), BayesianLinearRegression()
    for y, (row, odd_row) in enumerate(zip(rows, odd, strict=True)):
        plain.learn_one(row, float(y))
        other.learn_one(odd_row, np.int64(y))
    assert state(plain) == state(other)


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "shape",
    [
        lambda x: np.repeat(np.repeat(x, 3, 0), 2, 1)[::3, ::2],
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int16),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(object),
        lambda x: np.broadcast_to(x, x.shape),
        np.ma.masked_invalid,
        unaligned,
        np.ndarray.tolist,
    ],
)
def test_any_layout_of_array(solver, shape):
    x, y = linear_data(100, 3)
    x = np.round(10 * x)
    model = BayesianLinearRegression(0.1, solver=solver)
    model.learn_many(shape(x), np.repeat(y, 2)[::2, None])
    Batch(x, y, alpha=0.1).check(model)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_any_data_frame(frame):
    x, y = linear_data(50, 2)
    table, model = frame({"a": x[:, 0], "b": x[:, 1], "y": y}), BayesianLinearRegression()
    features = frame({"a": x[:, 0], "b": x[:, 1]})
    model.learn_many(features, table["y"])
    predicted = model.predict_many(features)
    assert type(predicted) is type(table["y"])
    close(predicted.to_numpy(), [Batch(x, y, alpha=0).predict(row)[0] for row in x])
    for column in ["x", "y"], [1.0, None], np.array([0, 1], dtype="datetime64[ms]"):
        with pytest.raises((TypeError, ValueError), match="feature 'b'"):
            model.learn_many(frame({"a": [1.0, 2.0], "b": column}), [1, 2])


def test_unusable_arrays_are_explained():
    model = BayesianLinearRegression()
    with pytest.raises(ValueError, match="reshape"):
        model.learn_many(np.ones(3), np.ones(3))
    model.learn_one({"a": 1}, 1)
    with pytest.raises(ValueError, match="pass a data frame"):
        model.predict_many(np.ones((2, 1)))
    with pytest.raises(ValueError, match="two columns named 'a'"):
        model.learn_many(pd.DataFrame([[1, 2]], columns=["a", "a"]), [1])
    with pytest.raises(ValueError, match="row 1: feature 0"):
        model.learn_many(np.ma.masked_equal([[1.0], [-200.0]], -200), [1, 2])


@pytest.mark.parametrize("kind", [BayesianLinearRegression, AdaptiveRegression])
def test_one_feature_too_many_is_refused_with_advice(kind):
    model = kind(max_features=2)
    model.learn_one({"a": 1, "b": 2}, 1)
    before = state(model)
    with pytest.raises(ValueError, match=r"'c' is one more than max_features=2.*raise max_"):
        model.learn_one({"a": 1, "c": 2}, 1)
    with pytest.raises(ValueError, match="max_features"):
        model.learn_many(np.ones((2, 100_000)), [1, 2])
    assert state(model) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": -1}, "alpha"),
        ({"beta": float("nan")}, "beta"),
        ({"beta": "1"}, "beta"),
        ({"forgetting": 1.1}, "forgetting"),
        ({"half_life": -1}, "half_life"),
        ({"forgetting": 0.9, "half_life": 1}, "not both"),
        ({"solver": "qr"}, "sherman-morrison"),
        ({"drift": 0.1}, "needs solver='sherman-morrison'"),
        ({"forgetting": 0.9, "solver": "sherman-morrison"}, "need solver='factored'"),
        ({"max_features": 1.5}, "max_features"),
        ({"prior": [0, 1]}, "Prior"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BayesianLinearRegression(**options)


def test_parameters_cannot_be_changed_silently():
    with pytest.raises(AttributeError, match="clone"):
        BayesianLinearRegression().alpha = 1.0


@every_model
def test_a_value_may_call_back_into_the_model(make):
    model, twin = trained(make), trained(make)
    wide = dict.fromkeys(range(40), 1.0)

    class Meddler:
        def __float__(self):
            row.clear()
            model.learn_one(wide, 1.0, t=60)
            return 2.0

    row = {0: 1.0, 1: Meddler(), 2: 3.0}
    model.learn_one(row, 5.0, t=60)
    twin.learn_one(wide, 1.0, t=60)
    twin.learn_one({0: 1.0, 1: 2.0, 2: 3.0}, 5.0, t=60)
    assert state(model) == state(twin)


def test_a_name_that_calls_back_is_refused():
    model, armed = trained(BayesianLinearRegression), []
    before = state(model)

    class Meddler:
        def __hash__(self):
            if armed:
                model.learn_one({"other": 1.0}, 1.0)
            return 7

    row = {Meddler(): 1.0}
    armed.append(True)
    with pytest.raises(RuntimeError, match="inside"):
        model.learn_one(row, 1.0)
    assert state(model) == before


def test_threads_may_share_a_model(solver):
    x, y = linear_data(12_000, 12)
    model = BayesianLinearRegression(solver=solver)

    def batches(rows):
        for part in np.array_split(rows, 10):
            model.learn_many(x[part], y[part])
            model.posterior  # noqa: B018

    parts = np.array_split(np.arange(len(y)), 3)
    threads = [threading.Thread(target=batches, args=(part,)) for part in parts[:2]]
    threads.append(threading.Thread(target=learn, args=(model, x[parts[2]], y[parts[2]])))
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    Batch(x, y, alpha=default_alpha(solver)).check(model)
