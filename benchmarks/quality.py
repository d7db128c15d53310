"""Every score on the public data, against the figures in quality.json. A loss fails.

    quality.py [SCORER...]            compare, and exit with 1 if any figure is worse
    quality.py --store [SCORER...]    keep today's figures as the ones to beat

STREAMBLR_DATA names the folder of data. The scorers' scripts lie in the folder above it.
"""

import argparse
import importlib
import io
import json
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple

import faults as injected
import numpy as np

STORED = Path(__file__).with_suffix(".json")
# Another processor rounds differently, which moves a score by less than this share.
TOLERANCE = 0.01
# In a tabular model it may also lead to other terms.
TABULAR_TOLERANCE = 0.025


class Figure(NamedTuple):
    """`best` is "high", "low", or the value that the figure should be near, as for a coverage."""

    value: float
    best: str | float
    tolerance: float = TOLERANCE

    def loss(self, stored):
        """How much worse it is than the stored value, as a share."""
        if self.best == "high":
            return (stored - self.value) / abs(stored)
        if self.best == "low":
            return (self.value - stored) / abs(stored)
        return abs(self.value - self.best) - abs(stored - self.best)


def data():
    return Path(os.environ["STREAMBLR_DATA"]).resolve()


def script(name):
    sys.path.append(str(data().parent))
    return importlib.import_module(f"{name}_score")


def rivals(name):
    return json.loads((data() / name).read_text())


def next_row():
    scorer = script("forecast")
    ratios, coverages = scorer.report(scorer.tasks(), rivals("rivals.json"))
    return {
        "CRPS to the best rival's": Figure(np.exp(np.log(ratios).mean()), "low"),
        "the same on the worst stream": Figure(ratios.max(), "low"),
        "95% coverage on the worst stream": Figure(coverages.min(), 0.95),
    }


def forecast_figures(table):
    ratios = table["Chronos-Bolt small"]
    return {
        "CRPS to Chronos-Bolt small's": Figure(ratios["geometric mean"], "low"),
        "the same on the worst set": Figure(ratios.max(), "low"),
        "80% coverage": Figure(table["80%"]["geometric mean"], 0.8),
        "95% coverage": Figure(table["95%"]["geometric mean"], 0.95),
    }


def horizon():
    scorer = script("horizon")
    table = scorer.report(scorer.streams(), rivals("horizon_rivals.json"))
    totals = Figure(table["total 80%"]["geometric mean"], 0.8)
    return forecast_figures(table) | {"80% coverage of totals": totals}


def m4():
    mase, crps = script("horizon").m4()
    return {"MASE": Figure(mase, "low"), "CRPS": Figure(crps, "low")}


def calendar():
    scorer = script("calendar")
    return forecast_figures(scorer.report(scorer.tasks(), rivals("calendar_rivals.json")))


def holidays():
    scorer = script("calendar")
    table = scorer.report(scorer.tasks(), rivals("calendar_rivals.json"), holidays=True)
    ratio = table["Chronos-Bolt small"]["geometric mean"]
    return {"CRPS to Chronos-Bolt small's": Figure(ratio, "low")}


def nab():
    scorer = script("alarm")
    return {"score": Figure(scorer.report(scorer.streams()), "high")}


def plants():
    table = script("plant").report()
    figures = {plant: Figure(score, "high") for plant, score in table["score"].items()}
    return figures | {"faults found": Figure(table["found"].sum(), "high")}


def incidents():
    scores = script("incident").report()["score"]
    return {name: Figure(score, "high") for name, score in scores.items()}


def faults():
    shares, rate = injected.score(Path(os.environ["STREAMBLR_DATA"], "streams"))
    figures = {kind: Figure(share, "high", 0.03) for kind, share in shares.items()}
    return figures | {"events in 10,000 untouched rows": Figure(rate, "low", 0.1)}


def tables():
    report, mean = script("table").report, "geometric mean"
    numbers, ordered, labels = (report(task) for task in ("number", "ordered", "label"))
    coverages = np.append(numbers["90%"], ordered["90%"])
    figures = {
        "RMSE to river's best": Figure(numbers["river"][mean], "low"),
        "the same on the worst table": Figure(numbers["river"].max(), "low"),
        "RMSE to boosting": Figure(numbers["boosting"][mean], "low"),
        "ordered, to AdaptiveRegression": Figure(ordered["AdaptiveRegression"][mean], "low"),
        "log loss to river's best": Figure(labels["river"][mean], "low"),
        "90% coverage on the worst table": Figure(coverages.min(), 0.9),
    }
    return {name: each._replace(tolerance=TABULAR_TOLERANCE) for name, each in figures.items()}


# The slowest come first, so that no process is left alone with one.
SCORERS = {
    scorer.__name__: scorer
    for scorer in (
        calendar,
        horizon,
        incidents,
        holidays,
        tables,
        next_row,
        m4,
        nab,
        plants,
        faults,
    )
}


def measure(name):
    with redirect_stdout(io.StringIO()):
        return SCORERS[name]()


def compare(measured, stored):
    """Print each figure beside its stored value, and return how many are worse or unknown."""
    failures = 0
    for scorer, figures in measured.items():
        for name, figure in figures.items():
            former = stored.get(scorer, {}).get(name)
            if former is None:
                verdict = "NOT STORED"
            elif figure.loss(former) <= figure.tolerance:
                verdict = ""
            else:
                verdict = "WORSE"
            failures += bool(verdict)
            print(f"{scorer:10} {name:38} {figure.value:8.4g}, stored {former!s:8} {verdict}")
    return failures


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("scorers", nargs="*", default=list(SCORERS))
    parser.add_argument("--store", action="store_true")
    arguments = parser.parse_args()
    if "STREAMBLR_DATA" not in os.environ:
        parser.error("set STREAMBLR_DATA to the folder of public data sets")
    if unknown := set(arguments.scorers) - SCORERS.keys():
        parser.error(f"there is no scorer {min(unknown)!r}; there are {', '.join(SCORERS)}")
    with ProcessPoolExecutor() as pool:
        measured = dict(zip(arguments.scorers, pool.map(measure, arguments.scorers), strict=True))
    stored = json.loads(STORED.read_text())
    failures = compare(measured, stored)
    if arguments.store:
        for scorer, figures in measured.items():
            stored[scorer] = {name: float(f"{each.value:.4g}") for name, each in figures.items()}
        STORED.write_text(json.dumps(stored, indent=2) + "\n")
    elif failures:
        sys.exit(f"{failures} figures are worse than the stored ones, or are not stored")


if __name__ == "__main__":
    main()
