"""Speed as ratios to peers in one run.

python benchmarks/speed.py [--chart docs/img/speed.png] [--engine avx2] [--only learn_many]
"""

import argparse
import os
import subprocess
import sys
from functools import partial
from unittest.mock import patch

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import pandas as pd
from river import linear_model, optim
from threadpoolctl import threadpool_limits
from timing import dict_stream, duration, machine, race, sparse_stream, stream

from streamblr import AdaptiveRegression, BayesianLinearRegression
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


def repeated(side, times):
    work, rows = side
    return lambda: [work() for _ in range(times)], rows * times


def per_row(ours, theirs, features, loop=with_distribution, their_rows=1000):
    rows = dict_stream(1000, features)
    return race(repeated(loop(ours(), rows), 10), loop(theirs(), rows[:their_rows]))


def from_empty(features):
    rows = dict_stream(800, features)

    def side(make):
        return lambda: with_distribution(make(), rows)[0](), len(rows)

    return race(repeated(side(BayesianLinearRegression), 10), side(River))


def wide_rows():
    rows = sparse_stream(50_000)
    diagonal = partial(BayesianLinearRegression, solver="diagonal", max_features=200_000)
    return race(
        (lambda: with_distribution(diagonal(), rows)[0](), len(rows)),
        (lambda: with_mean(linear_model.LinearRegression(), rows)[0](), len(rows)),
        rounds=5,
    )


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


def batches(rows, features, times=1, threads=2):
    x, y = stream(rows, features)
    frame, series = pd.DataFrame(x).add_prefix("x"), pd.Series(y)
    sides = [
        repeated((partial(model.learn_many, frame, series), rows), times)
        for model in (BayesianLinearRegression(), River())
    ]
    with threadpool_limits(threads), patch.dict(os.environ, OMP_NUM_THREADS=str(threads)):
        return race(*sides)


def against_padasip(features):
    import padasip

    x, y = stream(500, features)
    peer = padasip.filters.FilterRLS(features, mu=1.0)

    def work():
        for row, target in zip(x, y, strict=True):
            peer.predict(row)
            peer.adapt(target, row)

    ours = with_mean(BayesianLinearRegression(), dict_stream(1000, features))
    return race(repeated(ours, 10), (work, len(y)))


def against_bayesianbandits(features):
    import bayesianbandits

    x, y = stream(200, features)
    peer = bayesianbandits.NormalInverseGammaRegressor()

    def work():
        for i in range(len(y)):
            peer.predict(x[i : i + 1])
            peer.partial_fit(x[i : i + 1], y[i : i + 1])

    ours = with_mean(BayesianLinearRegression(), dict_stream(1000, features))
    return race(repeated(ours, 10), (work, len(y)))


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


def comparisons():
    """Work, peer, size, target ratio, and the race to run."""
    step = "`predict_dist_one` + `learn_one`"
    targets = {4: 100, 16: 70, 64: 40, 256: 20}
    for d, target in targets.items():
        yield step, "river", d, target, partial(per_row, BayesianLinearRegression, River, d)
    for d, target in targets.items():
        yield "the same over the first 800 rows", "river", d, target, partial(from_empty, d)
    forgetting = partial(BayesianLinearRegression, forgetting=0.99)
    for d in 16, 64, 256:
        result = partial(
            per_row, forgetting, partial(River, smoothing=0.99), d, their_rows=12_800 // d
        )
        yield "a step with forgetting", "river with `smoothing`", d, 20, result
    for d, target in (4, 8), (16, 5):
        yield (
            "`AdaptiveRegression`",
            "river",
            d,
            target,
            partial(per_row, AdaptiveRegression, River, d),
        )
    sgd = partial(linear_model.LinearRegression, optim.SGD(0.001))
    step = "`predict_one` + `learn_one`"
    for d in 4, 16, 64:
        yield (
            step,
            "river's SGD",
            d,
            2,
            partial(per_row, BayesianLinearRegression, sgd, d, with_mean),
        )
    for d in 4, 16, 64:
        yield "`predict_learn_many`", "polars-ols `rls`", d, 5, partial(against_polars_ols, d)
    for d in 4, 16:
        yield "paths with deviations", "`RecursiveLS`", d, 10, partial(against_statsmodels, d)
    for d in 4, 16:
        yield (
            "the same in a window of 250",
            "`RollingOLS`",
            d,
            20,
            partial(against_statsmodels, d, 250),
        )
    yield "`learn_many`, 100 rows", "river", 16, 3, partial(batches, 100, 16, 100)
    for rows, d in (100_000, 64), (20_000, 512):
        for threads, told in (1, "one thread"), (2, "two threads"):
            yield (
                f"`learn_many`, {rows:,} rows, {told}",
                "river",
                d,
                1,
                partial(batches, rows, d, 1, threads),
            )
    yield "the diagonal solver, 100,000 names", "river's SGD", 20, 3, wide_rows
    yield "`learn_one` + a draw", "`multivariate_normal`", 16, 3, partial(draws, 16)
    yield (
        step,
        "river's SGD",
        256,
        None,
        partial(per_row, BayesianLinearRegression, sgd, 256, with_mean),
    )
    yield (
        step,
        "river's SGD",
        1024,
        None,
        partial(per_row, BayesianLinearRegression, sgd, 1024, with_mean),
    )
    for d in 4, 64:
        yield step, "padasip RLS", d, None, partial(against_padasip, d)
    for d in 4, 64:
        yield step, "bayesianbandits", d, None, partial(against_bayesianbandits, d)
    for work, arguments in [
        ("`import streamblr`", ["-c", "import streamblr"]),
        ("`streamblr --help`", ["-m", "streamblr", "--help"]),
    ]:
        yield work, "`import river.linear_model`", "", 2, partial(start_up, *arguments)


def chart(results, path):
    import matplotlib.pyplot as plt

    results = [result for result in results if result[2] and result[3]][::-1]
    labels = [f"{work}, {d} features, vs {peer}".replace("`", "") for work, peer, d, *_ in results]
    ratios = [result[4] for result in results]
    figure, ax = plt.subplots(figsize=(9.5, 7.5), layout="constrained")
    bars = ax.barh(labels, np.subtract(ratios, 1), left=1, color="#2a78b5")
    ax.bar_label(bars, [f"{ratio:.3g}×" for ratio in ratios], padding=4, fontsize=9)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(0.8, 2.2 * max(ratios)), xlabel="times as fast as the peer")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.tick_params(axis="y", labelsize=9, length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart")
    parser.add_argument("--only", default="", help="the work whose name has this text")
    parser.add_argument("--engine", help="avx512, avx2, mixed or portable")
    arguments = parser.parse_args()
    print(machine())
    if arguments.engine:
        use_engine(arguments.engine)
    print("\n| work | peer | features | streamblr | peer | ratio | target |\n" + "|---" * 7 + "|")
    results = []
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
        results.append((work, peer, size, target, ratio))
    if arguments.chart:
        chart(results, arguments.chart)


if __name__ == "__main__":
    main()
