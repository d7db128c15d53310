"""Speed as ratios to peers in one run.

python benchmarks/speed.py [--chart docs/img/speed.png] [--engine avx2]
"""

import argparse
import os
import subprocess
import sys
import time
from functools import partial

os.environ["POLARS_MAX_THREADS"] = "1"

import numpy as np
import pandas as pd
from river import linear_model, optim
from timing import dict_stream, duration, machine, race, seconds, stream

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


def batches(rows, features, times):
    x, y = stream(rows, features)
    frame, series = pd.DataFrame(x).add_prefix("x"), pd.Series(y)
    sides = [
        repeated((partial(model.learn_many, frame, series), rows), times)
        for model in (BayesianLinearRegression(), River())
    ]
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
    """Work, peer, size, target ratio, and the race."""
    step = "`predict_dist_one` + `learn_one`"
    for d, target in (4, 70), (16, 35), (64, 15), (256, 6):
        yield step, "river", d, target, per_row(BayesianLinearRegression, River, d)
    forgetting = partial(BayesianLinearRegression, forgetting=0.99)
    for d in 16, 64, 256:
        result = per_row(forgetting, partial(River, smoothing=0.99), d, their_rows=12_800 // d)
        yield "the same with forgetting", "river with `smoothing`", d, 20, result
    for d, target in (4, 8), (16, 5):
        yield "`AdaptiveRegression`", "river", d, target, per_row(AdaptiveRegression, River, d)
    sgd = partial(linear_model.LinearRegression, optim.SGD(0.001))
    step = "`predict_one` + `learn_one`"
    for d in 4, 16, 64:
        yield step, "river's SGD", d, 2, per_row(BayesianLinearRegression, sgd, d, with_mean)
    for d in 4, 16, 64:
        yield "`predict_learn_many`", "polars-ols `rls`", d, 5, against_polars_ols(d)
    for d in 4, 16:
        yield "paths with deviations", "`RecursiveLS`", d, 10, against_statsmodels(d)
    for d in 4, 16:
        yield "the same in a window of 250", "`RollingOLS`", d, 20, against_statsmodels(d, 250)
    yield "`learn_many`, 100 rows", "river", 16, 3, batches(100, 16, 100)
    yield "`learn_many`, 100,000 rows", "river's Gram matrix", 64, 0.4, batches(100_000, 64, 1)
    yield step, "river's SGD", 256, None, per_row(BayesianLinearRegression, sgd, 256, with_mean)
    yield step, "river's SGD", 1024, None, per_row(BayesianLinearRegression, sgd, 1024, with_mean)
    yield "`learn_many`, 20,000 rows", "river's Gram matrix", 512, None, batches(20_000, 512, 1)
    for d in 4, 64:
        yield step, "padasip RLS", d, None, against_padasip(d)
    for d in 4, 64:
        yield step, "bayesianbandits", d, None, against_bayesianbandits(d)
    for work, arguments in [
        ("`import streamblr`", ["-c", "import streamblr"]),
        ("`streamblr --help`", ["-m", "streamblr", "--help"]),
    ]:
        yield work, "`import river.linear_model`", "", 2, start_up(*arguments)


def slowest_call(model, features):
    """The slowest step that recurs: each row's least time over five passes, then the most."""
    rows, clock = dict_stream(2048, features), time.perf_counter
    with_distribution(model, rows)[0]()
    passes = []
    for _ in range(5):
        copy, stamps = model.clone(include_attributes=True), [clock()]
        for x, y in rows:
            copy.learn_one(x, y)
            stamps.append(clock())
        passes.append(np.diff(stamps))
    return np.min(passes, axis=0)[1:].max()


def print_costs():
    models = {
        "exact": BayesianLinearRegression,
        "forgetting": partial(BayesianLinearRegression, forgetting=0.99),
        "adaptive": AdaptiveRegression,
    }
    sizes = 4, 16, 64, 256
    print("\n| model | " + " | ".join(f"{d} features" for d in sizes) + " |\n" + "|---" * 5 + "|")
    for name, make in models.items():
        cells = []
        for d in sizes:
            model = make()
            slowest = slowest_call(model, d)
            cells.append(f"{duration(slowest)}, {model._raw_memory_usage / 1e3:,.0f} kB")
        print(f"| {name} | {' | '.join(cells)} |")


def floors(features):
    """Seconds a step for: the whole; summing its dict; passing over its factor twice."""
    rows = dict_stream(1000, features)
    model, matrix = BayesianLinearRegression(), np.ones((features + 1) * (features + 2) // 2)
    tiny = np.ones(1)

    def read():
        for x, _ in rows:
            sum(x.values())

    def passes(values):
        def work():
            for _ in rows:
                values.dot(values)
                np.negative(values, out=values)

        return work

    step, reading, full, empty = (
        min(seconds(work) for _ in range(7)) / len(rows)
        for work in (with_distribution(model, rows)[0], read, passes(matrix), passes(tiny))
    )
    return step, reading, (full - empty) * (features >= 256)  # less is lost in noise


def print_floors():
    print(
        "\n| features | a step | reading the dict | streaming the factor | step / both | GFLOP/s |"
    )
    print("|---" * 6 + "|")
    for d in 4, 16, 64, 256, 1024:
        step, reading, streaming = floors(d)
        cells = [d, *(duration(part) if part else "–" for part in (step, reading, streaming))]
        cells += [f"{step / (reading + streaming):.1f}x", f"{3 * (d + 1) ** 2 / step / 1e9:.1f}"]
        print("| " + " | ".join(map(str, cells)) + " |")


def chart(results, path):
    import matplotlib.pyplot as plt

    results = [result for result in results if result[2] and result[3]][::-1]
    labels = [f"{work}, {d} features, vs {peer}".replace("`", "") for work, peer, d, *_ in results]
    ratios = [result[4][0] for result in results]
    figure, ax = plt.subplots(figsize=(9.5, 5.5), layout="constrained")
    bars = ax.barh(labels, np.subtract(ratios, 1), left=1, color="#2a78b5")
    ax.bar_label(bars, [f"{ratio:.3g}×" for ratio in ratios], padding=4, fontsize=9)
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set(xscale="log", xlim=(0.3, 2.2 * max(ratios)), xlabel="times as fast as the peer")
    ax.xaxis.set_major_formatter("{x:g}×")
    ax.tick_params(axis="y", labelsize=9, length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chart")
    parser.add_argument("--engine", help="avx512, avx2 or portable")
    arguments = parser.parse_args()
    print(machine())
    if arguments.engine:
        use_engine(arguments.engine)
    print("\n| work | peer | features | streamblr | peer | ratio | target |\n" + "|---" * 7 + "|")
    results = []
    for result in comparisons():
        work, peer, size, target, (ratio, ours, theirs) = result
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
        results.append(result)
    print_costs()
    print_floors()
    if arguments.chart:
        chart(results, arguments.chart)


if __name__ == "__main__":
    main()
