"""Trends, calendars, holidays and counts, on series whose truth is known."""

import pickle
from datetime import date

import holidays
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import streamblr
from streamblr import Forecaster, plot
from streamblr._kernel.series import KNOT_SCORES, BankCore, Margins, deviations_of, fit_counts
from streamblr.forecasting.components import Season
from streamblr.forecasting.members import MEMBERS
from streamblr.forecasting.periods import strong_period
from tests.support.oracle import close


def noise(count, size=1.0, seed=0):
    return np.random.default_rng(seed).normal(0, size, count)


def ahead(times, y, horizon, X=None, **options):
    """The forecast of the last steps, from those before."""
    model = Forecaster(horizon, **options)
    past = slice(None, -horizon)
    model.learn_many(
        y[past], None if X is None else X[past], None if times is None else times[past]
    )
    return model.forecast_dist(xs=None if X is None else X[-horizon:])


@pytest.mark.parametrize("member", range(0, 16, 3))
def test_a_member_is_the_gaussian_process_of_its_variances(member, engine):
    season, steps = Season("four", 4, False), 30
    x = season.terms(np.arange(steps + 5.0), None)
    prior, drift = MEMBERS.variances([season.variances()])
    prior = np.minimum(prior, 100)
    y = noise(steps).cumsum() + x[:steps, 0]
    y[11] = np.nan
    bank = BankCore(MEMBERS.dynamics, prior, drift, 5, False)
    bank.learn(x[:steps], y)
    log_priors = np.where(np.arange(16) == member, 0, -1e9)
    knots, parts = bank.forecast(1, x[steps:], log_priors, False, True)
    variances = deviations_of(knots) ** 2 / (1 + 0.7 * (np.arange(1, 6) / 29) ** 2)

    own_noise, damping, fading = MEMBERS.dynamics[:, member]
    move = np.diag([1, damping, fading, 1, 1, 1])
    move[0, 1] = damping
    rows = np.c_[np.tile([1, 0, 1], (steps + 5, 1)), x]
    # Each step's value is a sum over the first state, and over the drift of each step so far.
    loads = np.zeros((steps + 5, steps + 6, 6))
    for step, shock in zip(*np.tril_indices(steps + 5, 1, steps + 6), strict=True):
        loads[step, shock] = rows[step] @ np.linalg.matrix_power(move, step + 1 - shock)
    loads *= np.sqrt([prior[:, member], *[drift[:, member]] * (steps + 5)])
    covariance = np.einsum("ijk,ljk->il", loads, loads) + own_noise * np.eye(steps + 5)
    seen = np.flatnonzero(~np.isnan(y))
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen, steps:]).T
    close(parts.sum(axis=1), gain @ y[seen], 1e-8)
    expected = np.diag(covariance[steps:, steps:] - gain @ covariance[seen, steps:])
    close(variances / variances[0], expected / expected[0], 1e-8)


@pytest.mark.parametrize("step", ["MS", "QS", "D", None])
@pytest.mark.parametrize("count", [12, 60])
def test_a_straight_line_is_extended(step, count):
    line = 100 + 10.0 * np.arange(count + 12)
    times = step and pd.date_range("2015", periods=len(line), freq=step)
    assert np.abs(ahead(times, line, 12).mean - line[-12:]).max() < 15


def test_a_filling_disk_is_forecast_to_fill():
    times = pd.date_range("2026-01-05", periods=1440, freq="h")
    made = ahead(times, 50 + np.arange(1440) / 24 + noise(1440, 0.2), 720)
    assert abs(made.mean[-1] - 110) < 3 and made.chance_outside(upper=100) > 0.9


def test_growth_by_a_share_is_followed_with_its_season():
    truth = 100 * 1.02 ** np.arange(132) * (1 + 0.3 * np.sin(np.arange(132) * np.pi / 6))
    times = pd.date_range("2010", periods=132, freq="MS")
    assert (
        np.abs(ahead(times, truth * (1 + noise(132, 0.02)), 12).mean / truth[-12:] - 1).max() < 0.08
    )


def test_weekly_readings_get_their_year():
    times = pd.date_range("2021-01-03", periods=260, freq="W")
    truth = 200 + 80 * np.cos(2 * np.pi * times.day_of_year.to_numpy() / 365.25)
    assert np.abs(ahead(times, truth + noise(260, 8), 52).mean - truth[-52:]).mean() < 5


@pytest.mark.parametrize("day", ["is_month_end", "is_month_start"])
def test_a_peak_on_one_day_of_the_month(day):
    times = pd.date_range("2023-01-01", "2026-02-03")
    truth = 100 + 200 * getattr(times, day)
    assert np.abs(ahead(times, truth + noise(len(times), 5), 14).mean - truth[-14:]).max() < 10


@pytest.mark.parametrize("period", [5, 12.42, 37, 90])
def test_a_period_of_its_own_is_found_and_shown(period):
    truth = 20 + 5 * np.sin(2 * np.pi * np.arange(1600) / period)
    (model := Forecaster(100)).learn_many((truth + noise(1600, 0.5))[:1500])
    assert np.abs(model.forecast_dist().mean - truth[1500:]).mean() < 0.3
    assert float(model.settled.seasons[0].split()[0]) == pytest.approx(period, rel=0.005)
    assert model.settled.seasons[0] in repr(model)


def test_noise_and_random_walks_seldom_show_a_period():
    series = [
        series
        for seed in range(50)
        for series in (noise(300, 1, seed), noise(300, 1, seed).cumsum())
    ]
    assert sum(strong_period(y, []) is not None for y in series) <= 3


def test_three_given_seasons():
    truth = 30 + sum(3 * np.sin(2 * np.pi * np.arange(1560) / period) for period in (7, 30, 101))
    made = ahead(None, truth + noise(1560, 0.5), 60, seasons=(7, 30, 101))
    assert np.abs(made.mean - truth[-60:]).mean() < 0.4


def test_the_step_and_the_seasons_are_shown():
    times, model = pd.date_range("2026-01-05", periods=24 * 42, freq="h"), Forecaster()
    assert model.settled == (None, ())
    model.learn_many(
        20 + 9 * (times.hour > 8) * (times.day_of_week < 5) + noise(len(times)), t=times
    )
    assert model.settled == ("1h", ("day", "week"))


@pytest.mark.parametrize("given", ["US", holidays.US(), "dates"])
def test_daily_holidays(given):
    times = pd.date_range("2021-01-01", "2025-11-30")
    days = holidays.US(years=range(2021, 2026))
    truth = 100.0 - 40 * times.isin(pd.to_datetime(list(days))) - 10 * (times.day_of_week > 4)
    made = ahead(
        times, truth + noise(len(times), 2), 28, holidays=list(days) if given == "dates" else given
    )
    assert np.abs(made.mean - truth[-28:]).max() < 5
    assert made.components()["holidays"].min() == pytest.approx(-40, abs=4)


@pytest.mark.parametrize("as_feature", [False, True])
def test_a_holiday_has_a_daily_shape_of_its_own(as_feature):
    times = pd.date_range("2025-01-01", periods=24 * 204, freq="h")
    is_holiday, hour = np.arange(len(times)) // 24 % 30 == 23, times.hour.to_numpy()
    rush = 1000 * np.exp(-((hour - 8) ** 2) / 2) * (times.day_of_week < 5)
    truth = 200 + np.where(is_holiday, 500 * np.exp(-((hour - 13) ** 2) / 8), rush)
    y, flag = truth * (1 + noise(len(times), 0.06)), pd.DataFrame({"holiday": is_holiday})
    given = {"X": flag} if as_feature else {"holidays": set(times[is_holiday].date)}
    lower, upper = (made := ahead(times, y, 24, **given)).interval(0.8)
    assert np.abs(made.mean - truth[-24:]).mean() < 35
    assert ((lower < y[-24:]) & (y[-24:] < upper)).mean() > 0.7


@pytest.mark.parametrize("given", ["Atlantis", "US-ZZ", "2026-13-01", 7])
def test_unknown_holidays_are_refused(given):
    with pytest.raises(ValueError, match="holidays takes a country"):
        Forecaster(holidays=given)


def test_holidays_need_times():
    with pytest.raises(ValueError, match="holidays needs"):
        Forecaster(holidays=[date(2026, 1, 1)]).learn_one(1.0)


def test_a_flagged_yearly_peak_is_learned():
    times = pd.date_range("2020", "2024-11-28")
    flag = pd.DataFrame({"sale": (times.month == 11) & (times.day == 28)})
    y = 100 + 300 * flag["sale"].to_numpy() + noise(len(times), 5)
    assert ahead(times, y, 1, flag).mean[0] == pytest.approx(400, abs=25)


@pytest.mark.parametrize("step", ["h", "D"])
def test_text_features_and_their_time_column(step):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"when": pd.date_range("2024", periods=700, freq=step)})
    frame["sky"] = rng.choice(["Sun", "rain", "fog"], 700)
    truth = frame["sky"].map({"Sun": 30.0, "rain": 10.0, "fog": 20.0}).to_numpy()
    (model := Forecaster(5)).learn_many((truth + noise(700))[:690], frame[:690])
    for future in frame[680:], frame[680:].to_dict("records"), frame[["sky"]][690:695]:
        assert np.abs(model.forecast(xs=future) - truth[690:695]).max() < 1.5


def test_what_was_never_negative_is_not_forecast_so():
    times = pd.date_range("2024", periods=820)
    y = np.random.default_rng(1).gamma(2, 35, 820).round() * (times.day_of_week < 5)
    assert ahead(times, y, 90).sample(200, seed=0).min() == 0
    assert ahead(times, y - 1, 90).quantile(0.01).min() < -1


def test_a_counts_knots_are_scipys_negative_binomial():
    means, variances = np.array([0.05, 0.7, 4, 20]), np.array([0.06, 3, 4.5, 90])
    knots = fit_counts(means[:, None] + np.outer(np.sqrt(variances), KNOT_SCORES), 1, 90)
    oracle = stats.nbinom(means**2 / (variances - means), means / variances)
    for k in 8, 16, 21, 25:
        assert (
            knots[:, k].round().clip(0).tolist() == oracle.ppf(stats.norm.cdf(k / 4 - 4)).tolist()
        )
    np.testing.assert_allclose(Margins(knots, (0, np.inf), True).mean(), means, rtol=0.02)


def test_rare_sales_have_whole_paths_and_the_right_chances():
    times, rng = pd.date_range("2024", periods=758), np.random.default_rng(0)
    made = [ahead(times, rng.poisson(0.05, 758), 28) for _ in range(12)]
    assert np.mean([forecast.chance_outside(upper=0.5) for forecast in made]) == pytest.approx(
        0.75, abs=0.08
    )
    assert set(np.unique(made[0].sample(500, seed=0))) <= {0, 1, 2, 3, 4}


@pytest.mark.parametrize(("step", "unit"), [("D", 1), ("15min", 0.013)])
def test_intermittent_demand_adds_up_to_its_rate(step, unit):
    times, rng = pd.date_range("2024", periods=758, freq=step), np.random.default_rng(0)
    series = unit * (rng.random((20, 758)) < 0.1) * (1 + rng.poisson(4, (20, 758)))
    totals = [ahead(times, y, 28).total() for y in series]
    assert np.mean([total.mean for total in totals]) == pytest.approx(14 * unit, rel=0.15)
    ends = np.array([total.interval() for total in totals]).T
    assert (
        (ends[0] <= series[:, -28:].sum(axis=1)) & (series[:, -28:].sum(axis=1) <= ends[1])
    ).sum() >= 17


@pytest.mark.parametrize(("step", "season"), [("h", "day"), ("D", "week"), ("MS", "year")])
def test_the_components_add_up_and_are_drawn(step, season):
    steps, period = np.arange(424), {"h": 24, "D": 7, "MS": 12}[step]
    wave = 8 * np.sin(2 * np.pi * steps / period)
    made = ahead(pd.date_range("1990", periods=424, freq=step), 50 + wave + noise(424), 24)
    parts = made.components().set_index("time")
    close(parts.sum(axis=1), made.mean)
    assert np.abs(parts[season] - wave[-24:]).mean() < 1 and np.abs(parts["level"] - 50).max() < 1.5
    assert season in [ax.get_ylabel() for ax in plot.components(made)]


@pytest.mark.parametrize(("step", "horizon"), [("D", 7), ("YS", 3), ("h", 100)])
def test_asking_or_saving_on_the_way_changes_nothing(step, horizon):
    count = 230 if step == "YS" else 500
    times = pd.date_range("1900", periods=count, freq=step)
    y, X = (
        40 + noise(count).cumsum(),
        pd.DataFrame({"a": noise(count, 1, 1), "b": np.arange(count) > 150}),
    )
    asked, left = Forecaster(horizon), Forecaster(horizon)
    left.learn_many(y, X, times)
    for start in range(0, count, 10):
        asked.learn_many(y[start : start + 10], X[start : start + 10], times[start : start + 10])
        asked.forecast_dist(xs=X[:horizon]), asked.forecast_dist()
        asked = pickle.loads(pickle.dumps(asked)) if start == 200 else asked
    for xs in None, X[:horizon]:
        close(asked.forecast_dist(xs=xs).interval(), left.forecast_dist(xs=xs).interval(), 1e-12)


def test_a_backtest_scores_what_the_forecaster_said_then():
    y = pd.Series(
        50 + 9 * np.sin(np.arange(600) * np.pi / 12) + noise(600),
        pd.date_range("2026", periods=600, freq="h"),
    )
    result = streamblr.backtest(model := Forecaster(6), y, origins=10)
    frame = result.to_frame(0.8)
    assert len(frame) == 60 and frame["time"].iloc[-1] == y.index[-1] and model.settled.step is None
    close(frame["y"], y[frame["time"]])
    close(frame["naive"], y.shift(24)[frame["time"]])
    model.learn_many(y[:300])
    close(frame["mean"][:6], model.forecast())
    close(result.mae, (frame["y"] - frame["mean"]).abs().mean())
    assert result.coverage(0.8) == frame["y"].between(frame["lower"], frame["upper"]).mean()
    assert result.crps < result.naive_crps and result.mae < result.naive_mae
    with pytest.raises(ValueError, match="shorter than the horizon"):
        streamblr.backtest(Forecaster(400), y)


def test_a_backtest_uses_the_true_features():
    X = pd.DataFrame({"heat": np.random.default_rng(1).uniform(0, 30, 600)})
    assert streamblr.backtest(Forecaster(3), X["heat"] + noise(600), X).mae < 1.5


def test_plain_noise_is_forecast_near_its_mean():
    errors = [np.abs(ahead(None, 30 + noise(60, 2, seed), 12).mean - 30) for seed in range(20)]
    assert np.mean(errors) < 0.8 and np.max(errors) < 3


@pytest.mark.parametrize("hours", [40, 50, 60])
def test_two_days_of_weather_get_a_plausible_interval(hours):
    times = pd.date_range("2026-05-01", periods=hours + 6, freq="h")
    y = 15 + 5 * np.sin(np.arange(hours + 6) * np.pi / 12) + noise(hours + 6, 0.3)
    lower, upper = ahead(times, y, 6).interval()
    assert ((lower < y[-6:]) & (y[-6:] < upper)).all() and (upper - lower).max() < 20


@pytest.mark.parametrize("step", ["h", "4h", "12h"])
def test_the_year_scales_the_daily_swing(step):
    times = pd.date_range("2022-01-01", "2025-06-30 23:00", freq=step)
    daylight = 0.5 - 0.5 * np.cos(times.hour.to_numpy() * np.pi / 12)
    truth = 100 * daylight * (0.7 - 0.3 * np.cos(2 * np.pi * times.day_of_year.to_numpy() / 365.25))
    y, horizon = truth * (1 + noise(len(times), 0.03)), int((times >= "2025").sum())
    made = ahead(times, y, horizon)
    assert np.abs(made.mean - truth[-horizon:]).max() < 6
    lower, upper = made.interval()
    assert ((lower <= y[-horizon:]) & (y[-horizon:] <= upper))[truth[-horizon:] > 1].mean() > 0.88


@pytest.mark.parametrize(
    ("calendar", "name", "shifts"),
    [
        ("US", "Thanksgiving", [-3, -2, -1]),
        (holidays.NYSE(), "Good Friday", [0]),
        (holidays.US() + holidays.CA(), "Canada Day", [0]),
        ("KR", "Chuseok", [0]),
    ],
    ids=["before", "a market's", "a sum", "lunar, of three days"],
)
def test_the_days_of_a_holiday_and_around_it(calendar, name, shifts):
    times = pd.date_range("2018-01-01", "2025-12-20")
    known = (
        holidays.country_holidays(calendar, language="en_US") if type(calendar) is str else calendar
    )
    feasts = [t for t in times if name in known.get(t, "") and "bserved" not in known[t]]
    is_busy = times.isin([day + pd.Timedelta(days=k) for day in feasts for k in shifts])
    made = ahead(times, 100 + 100 * is_busy + noise(len(times), 5), 300, holidays=calendar)
    assert made.mean[is_busy[-300:]].mean() > 160 and np.median(made.mean) < 110


def test_a_calendar_keeps_the_days_that_were_added_to_it():
    calendar = holidays.US()
    calendar.append({date(year, 3, 10): "Stocktaking" for year in range(2020, 2027)})
    times = pd.date_range("2020-01-01", "2026-03-20")
    is_shut = (times.month == 3) & (times.day == 10)
    made = ahead(times, 100 - 80 * is_shut + noise(len(times), 3), 20, holidays=calendar)
    assert made.mean[is_shut[-20:]].item() < 50


def test_closed_hours_leave_the_swing_of_a_long_horizon_as_it_is():
    times = pd.date_range("2026-01-05", periods=24 * 74, freq="h")
    truth = 100 + 30 * np.cos((times.hour.to_numpy() - 9) * np.pi / 8)
    y = np.where((times.hour >= 9) & (times.hour <= 17), truth + noise(len(times), 3), np.nan)
    assert np.nanmean(np.abs(ahead(times, y, 24 * 14).mean - truth[-24 * 14 :])) < 2


def test_features_do_not_cost_a_long_horizon_its_year():
    times, x = pd.date_range("2023", periods=6 * 1020, freq="4h"), noise(6 * 1020, seed=1)
    truth = 100 + 40 * np.sin(2 * np.pi * times.day_of_year.to_numpy() / 365.25) + 5 * x
    made = ahead(times, truth + noise(len(times)), 720, X=x[:, None])
    assert np.abs(made.mean - truth[-720:]).mean() < 2.5


def test_a_month_end_that_has_not_been_seen_is_an_ordinary_day():
    lower, upper = ahead(pd.date_range("2026-03-05", periods=34), 100 + noise(34, 5), 14).interval()
    assert (upper - lower).max() < 60


@pytest.mark.filterwarnings("error")
def test_a_country_whose_lunar_calendar_covers_few_years_gives_no_warning():
    times = pd.date_range("1995-01-01", periods=800)
    assert np.isfinite(ahead(times, 50 + noise(800), 14, holidays="IN").mean).all()
