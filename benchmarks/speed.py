"""Speed as ratios to peers in one run.

python benchmarks/speed.py [--engine avx2] [--only learn_many]
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial
from itertools import product
from unittest.mock import patch

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import pandas as pd
from river import linear_model, optim
from threadpoolctl import threadpool_limits
from timing import dict_stream, duration, machine, race, seconds, sparse_stream, stream

from streamblr import AdaptiveRegression, BayesianLinearRegression, Monitor
from streamblr._kernel.core import use_engine

River = linear_model.BayesianLinearRegression


def with_distribution(model, rows):
    def work():
        for x, y in rows:
            model.predict_dist_one(x)
            model.learn_one(x, y)

    return work, len(rows)


def with_mean(model, rows):
    def work():
        for x, y in rows:
            model.predict_one(x)
            model.learn_one(x, y)

    return work, len(rows)


def evenly(ours, theirs):
    """Our side is repeated until its turn is about as long as the peer's. A turn starts with cold
    caches, which would otherwise weigh more on the shorter one."""
    times = min(seconds(theirs[0]) for _ in range(2)) / min(seconds(ours[0]) for _ in range(2))
    return race(repeated(ours, max(round(times), 1)), theirs)


def repeated(side, times):
    work, rows = side
    return lambda: [work() for _ in range(times)], rows * times


def per_row(ours, theirs, features, loop=with_distribution, their_rows=1000):
    rows = dict_stream(1000, features)
    return evenly(loop(ours(), rows), loop(theirs(), rows[:their_rows]))


def from_empty(features, ours=BayesianLinearRegression):
    rows = dict_stream(800, features)

    def side(make):
        return lambda: with_distribution(make(), rows)[0](), len(rows)

    return evenly(side(ours), side(River))


def monitor_step():
    rows = dict_stream(5000, 2)
    times = pd.date_range("2024-01-01", periods=len(rows), freq="s").strftime("%Y-%m-%dT%H:%M:%S")
    timed = [{"time": time, **x, "y": y} for time, (x, y) in zip(times, rows, strict=True)]

    def ours():
        monitor = Monitor("y", time="time")
        for row in timed:
            monitor.step(row)

    return race((ours, len(rows)), with_distribution(River(), rows[:1000]))


def monitor_step_with(**options):
    """Beside a monitor of one target, with one key and no zone."""
    x, y = stream(5000, 2)
    rows = [
        {"time": 1.7e9 + 60 * k, "site": "north", "id": "pump", "a": a, "b": b, "y": y[k].item()}
        for k, (a, b) in enumerate(x.tolist())
    ]
    plain = {"target": "y", "features": ["a", "b"], "time": "time", "key": "id"}

    def side(settings):
        return lambda: list(map(Monitor(**settings).step, rows)), len(rows)

    return race(side(plain | options), side(plain))


def slowest_call(features=256):
    """Each call's median over five new models, so that a hiccup of the machine is not counted."""
    rows, times = dict_stream(600, features), []
    for model in [AdaptiveRegression() for _ in range(5)]:
        times.append([])
        for x, y in rows:
            for call in partial(model.predict_dist_one, x), partial(model.learn_one, x, y):
                start = time.perf_counter()
                call()
                times[-1].append(time.perf_counter() - start)
    return np.median(times, axis=0).max()


def sparse_rows(peer):
    rows = sparse_stream(50_000)
    diagonal = partial(BayesianLinearRegression, solver="diagonal", max_features=200_000)
    ours = lambda: with_distribution(diagonal(), rows)[0]()  # noqa: E731
    return race((ours, len(rows)), (peer(rows), len(rows)), rounds=5)


def rivers_sgd(rows):
    return lambda: with_mean(linear_model.LinearRegression(), rows)[0]()


def vowpal_wabbit(rows):
    """Its lines are written beforehand, and one call both predicts and learns."""
    from vowpalwabbit import Workspace

    lines = [f"{y} | " + " ".join(f"{name}:{v:.6g}" for name, v in x.items()) for x, y in rows]

    def work():
        model = Workspace(quiet=True)
        for line in lines:
            example = model.parse(line)
            model.learn(example)
            example.get_simplelabel_prediction()
            model.finish_example(example)
        model.finish()

    return work


def draws(features):
    """Ours also learns a row before each, and numpy is handed the mean and the covariance."""
    rows, rng = dict_stream(1000, features), np.random.default_rng(0)
    model = BayesianLinearRegression()
    with_mean(model, rows)[0]()
    mean, covariance = model.posterior.mean, model.posterior.covariance

    def ours():
        for x, y in rows:
            model.learn_one(x, y)
            model.posterior.sample(seed=rng)

    def theirs():
        for _ in rows:
            rng.multivariate_normal(mean, covariance)

    with threadpool_limits(1):  # numpy is slower with more
        return race((ours, len(rows)), (theirs, len(rows)))


def against_polars_ols(features):
    import polars as pl
    import polars_ols  # noqa: F401  registers `least_squares`

    x, y = stream(400_000 // features, features)
    frame = pl.DataFrame(x).with_columns(y=y)
    fit = pl.col("y").least_squares.rls(*frame.columns[:-1], add_intercept=True)
    return race(
        (lambda: BayesianLinearRegression().predict_learn_many(x, y), len(y)),
        (lambda: frame.select(fit), len(y)),
    )


def by_group(window, groups=3000, rows=250):
    import polars as pl
    import polars_ols  # noqa: F401

    (x, y), names = stream(groups * rows, 4), list("abcd")
    frame = pl.DataFrame(x, schema=names).with_columns(y=y, group=np.arange(len(y)) // rows)
    fits = pl.col("y").least_squares
    fit = partial(fits.rolling_ols, window_size=window) if window else fits.rls

    def with_forecasts(group):
        model = BayesianLinearRegression(window=window)
        return model.predict_learn_many(group[names], group["y"]).mean

    return race(
        (lambda: [with_forecasts(group) for _, group in frame.group_by("group")], len(y)),
        (lambda: frame.select(fit(*names, add_intercept=True).over("group")), len(y)),
        rounds=3,
    )


def batches(rows, features, times=1, threads=2, is_weighted=False):
    """river takes no weights, so it gets rows scaled by their roots, as its users must do."""
    x, y = stream(rows, features)
    frame, series = pd.DataFrame(x).add_prefix("x"), pd.Series(y)
    weights = np.random.default_rng(1).uniform(0.5, 2, rows) if is_weighted else None
    ours, peer = BayesianLinearRegression(), River()

    def theirs():
        if weights is None:
            return peer.learn_many(frame, series)
        roots = np.sqrt(weights)
        return peer.learn_many(frame.mul(roots, axis=0), series * roots)

    sides = partial(ours.learn_many, frame, series, weights), theirs
    with threadpool_limits(threads), patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):
        return race(*(repeated((work, rows), times) for work in sides))


def against_padasip(features):
    import padasip

    x, y = stream(500, features)
    peer = padasip.filters.FilterRLS(features, mu=1.0)

    def work():
        for row, target in zip(x, y, strict=True):
            peer.predict(row)
            peer.adapt(target, row)

    ours = with_mean(BayesianLinearRegression(), dict_stream(1000, features))
    return evenly(ours, (work, len(y)))


def against_bayesianbandits(features):
    import bayesianbandits

    x, y = stream(200, features)
    peer = bayesianbandits.NormalInverseGammaRegressor()

    def work():
        for i in range(len(y)):
            peer.predict(x[i : i + 1])
            peer.partial_fit(x[i : i + 1], y[i : i + 1])

    ours = with_mean(BayesianLinearRegression(), dict_stream(1000, features))
    return evenly(ours, (work, len(y)))


def against_statsmodels(features, window=None):
    """Coefficients after each row, with their deviations."""
    import statsmodels.api as sm
    from statsmodels.regression.rolling import RollingOLS

    x, y = stream(3000, features)
    design = sm.add_constant(x)

    def ours():
        BayesianLinearRegression(window=window).predict_learn_many(x, y, coefficients=True)

    def theirs():
        if window:
            return RollingOLS(y, design, window).fit().bse
        return sm.RecursiveLS(y, design).fit().recursive_coefficients.filtered_cov

    return race((ours, len(y)), (theirs, len(y)), rounds=5)


def start_up(*arguments):
    def python(*words):
        return partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True), 1

    return race(python(*arguments), python("-c", "import river.linear_model"), rounds=5)


def single_rows():
    step, exact = "`predict_dist_one` + `learn_one`", BayesianLinearRegression
    for d, target in {4: 200, 16: 120, 64: 60, 256: 25}.items():
        yield f"{step}, first 800 rows", "river", d, target, partial(from_empty, d)
    for d in 64, 256:
        run = partial(from_empty, d, partial(exact, alpha=1.0))
        yield "the same with `alpha=1`", "river", d, None, run
    for d in 4, 16, 64, 256:
        yield f"{step}, later rows", "river", d, None, partial(per_row, exact, River, d)
    fading = partial(exact, forgetting=0.99), partial(River, smoothing=0.99)
    for d, target in {16: 140, 64: 80, 256: 80}.items():
        run = partial(per_row, *fading, d, their_rows=12_800 // d)
        yield "a step with forgetting", "river with `smoothing`", d, target, run
    for d, target in (4, 30), (16, 20):
        run = partial(per_row, AdaptiveRegression, River, d)
        yield "`AdaptiveRegression`", "river", d, target, run
    yield "`Monitor.step`, with a time", "river", 2, 10, monitor_step
    for work, options in {
        "a machine": {"target": ["a", "b", "y"], "features": None},
        "a zone": {"tz": "Europe/Paris"},
        "a key of two columns": {"key": ["site", "id"]},
    }.items():
        run = partial(monitor_step_with, **options)
        yield f"`Monitor.step`, with {work}", "a plain one", 2, 0.5, run
    yield "sparse rows", "river's SGD", 20, 5, partial(sparse_rows, rivers_sgd)
    yield "sparse rows", "Vowpal Wabbit", 20, None, partial(sparse_rows, vowpal_wabbit)
    step, sgd = (
        "`predict_one` + `learn_one`",
        partial(linear_model.LinearRegression, optim.SGD(1e-3)),
    )
    for d, target in {4: 2, 16: 2, 64: 2, 256: None, 1024: None}.items():
        yield step, "river's SGD", d, target, partial(per_row, exact, sgd, d, with_mean)
    for peer, run in ("padasip RLS", against_padasip), ("bayesianbandits", against_bayesianbandits):
        for d in 4, 64:
            yield step, peer, d, None, partial(run, d)
    yield "`learn_one` + a draw", "`multivariate_normal`", 16, 3, partial(draws, 16)


def many_rows():
    for d in 4, 16, 64:
        yield "`predict_learn_many`", "polars-ols `rls`", d, 12, partial(against_polars_ols, d)
    for work, window in ("growing", None), ("rolling", 60):
        yield f"a {work} fit for each group", "polars-ols", 4, 1, partial(by_group, window)
    for d in 4, 16:
        yield "paths with deviations", "`RecursiveLS`", d, 10, partial(against_statsmodels, d)
    for d in 4, 16:
        run = partial(against_statsmodels, d, 250)
        yield "the same in a window of 250", "`RollingOLS`", d, 20, run
    yield "`learn_many`, 100 rows", "river", 16, 3, partial(batches, 100, 16, 100)
    sizes = (100_000, 64), (20_000, 512)
    for is_weighted, (rows, d), threads in product([False, True], sizes, [1, 2]):
        work = f"`learn_many`, {rows:,} {'weighted ' * is_weighted}rows, "
        work += "one thread" if threads == 1 else "two threads"
        yield work, "river", d, 1.5, partial(batches, rows, d, 1, threads, is_weighted)


def comparisons():
    """Work, peer, size, target ratio, and the race to run."""
    yield from single_rows()
    yield from many_rows()
    for work, arguments in [
        ("`import streamblr`", ["-c", "import streamblr"]),
        ("`streamblr --help`", ["-m", "streamblr", "--help"]),
    ]:
        yield work, "`import river.linear_model`", "", 2, partial(start_up, *arguments)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the work whose name has this text")
    parser.add_argument("--engine", help="avx512, avx2, mixed or portable")
    arguments = parser.parse_args()
    print(machine())
    if arguments.engine:
        use_engine(arguments.engine)
    print("\n| work | peer | features | streamblr | peer | ratio | target |\n" + "|---" * 7 + "|")
    for work, peer, size, target, run in comparisons():
        if arguments.only not in work:
            continue
        ratio, ours, theirs = run()
        goal = "" if target is None else f"{target}x" + " (missed)" * (ratio < target)
        cells = [
            work,
            peer,
            size,
            duration(ours),
            duration(theirs),
            f"{float(f'{ratio:.3g}'):g}x",
            goal,
        ]
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if arguments.only in "`AdaptiveRegression`":
        print(
            f"\nAdaptive's slowest call at 256 features: {duration(slowest_call())} (target 2 ms)"
        )


if __name__ == "__main__":
    main()
