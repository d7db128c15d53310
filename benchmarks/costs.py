"""The slowest call, a model's memory, and how far a step is from the machine's limits.

python benchmarks/costs.py
"""

import time
from functools import partial

import numpy as np
from speed import with_distribution
from timing import dict_stream, duration, machine, seconds

from streamblr import AdaptiveRegression, BayesianLinearRegression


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


if __name__ == "__main__":
    print(machine())
    print_costs()
    print_floors()
