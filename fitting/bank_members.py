"""Choose the bank's members, and write them to streamblr/forecasting/fitted.py.

    python -m fitting.bank_members

It needs pandas, and the folder of data that STREAMBLR_DATA names. From a pool of candidates, it
takes the member that lowers the CRPS most, until the bank is full, and then tries to swap each
and to change its prior weight. Every other short series is set aside.
"""

import json
import os
from itertools import product
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

from streamblr import Forecaster
from streamblr._kernel.series import MEMBER_COUNT, deviations_of
from streamblr.forecasting import fitted
from streamblr.forecasting.bank import Bank
from streamblr.forecasting.members import Members
from streamblr.forecasting.predicted import MEDIAN

# As in a row of `Members`.
MOVES = [
    [0.99, 1e-8, 0, 0, 1, 0, 0],  # a constant
    [0.99, 1e-5, 0, 0, 1, 1e7, 0],  # a straight line
    [0.95, 0.0025, 0, 0, 0.995, 0.05, 5e-4],  # levels that follow ever more closely
    [0.85, 0.0225, 0, 0, 1, 0.3, 0],
    [0.85, 0.0225, 0, 0, 0.98, 20, 0.03],
    [0.7, 0.09, 0, 0, 1, 0.3, 0],
    [0.45, 0.3, 0, 0, 0.8, 3, 1.5],
    [0.3, 0.5, 0, 0, 1, 1, 0],
    [0.01, 0.98, 0, 0, 1, 0, 0],  # a random walk
    [0.01, 0.98, 0, 0, 0.97, 300, 3],  # a smooth curve
    [0.3, 1e-6, 0.6, 0.6, 1, 0, 0],  # departures that fade
    [0.3, 0.005, 0.7, 0.5, 1, 0.3, 0],
    [0.05, 0.1, 0.6, 0.7, 0.995, 0.05, 5e-4],
    [0.05, 0.1, 0.6, 0.7, 0.98, 20, 0.03],
    [0.1, 0.001, 0.92, 0.8, 1, 0.3, 0],
    [0.75, 1e-4, 0.93, 0.06, 0.995, 0.05, 5e-4],
]
SEASONS = [[0, 0], [0.1, 0], [0.5, 0.001], [3, 0], [10, 0.003], [30, 0.01]]  # from none to changing
POOL = [[*move, *season, 0] for move, season in product(MOVES, SEASONS)]
# Whatever the data say, users expect a constant, a line and a curve to be forecast exactly.
PROMISED = [
    POOL.index([*MOVES[m], *SEASONS[s], 0]) for m, s in [(0, 0), (0, 5), (1, 0), (1, 5), (9, 0)]
]
DECILES = np.arange(1, 10) / 10
SCORES = 0.97 * np.array([NormalDist().inv_cdf(p) for p in DECILES])
LONG_ORIGINS = 40
LOG_PRIORS, PRIOR_COST = np.arange(-3, 3.5, 0.5), 3e-5


def cases(folder):
    """Each set's name, with histories and what followed. The last set is plain noise. What
    follows that is calmer, so that an error of the mean counts for more."""
    for path in sorted((folder / "calendar").glob("*.json")):
        task = json.loads(path.read_text())
        horizon, origins = task["horizon"], min(task["origins"], LONG_ORIGINS)
        for values in (np.array(values, float) for values in task["series"][::2]):
            series = pd.Series(
                values, pd.date_range(task["start"], periods=len(values), freq=task["step"])
            )
            for end in np.linspace(len(values) - horizon, len(values) // 2, origins).astype(int):
                yield path.stem, series[:end].dropna(), values[end : end + horizon]
    rng = np.random.default_rng(0)
    for length in rng.integers(20, 70, 100):
        yield "noise", rng.normal(30, 2, length), rng.normal(30, 1, 12)


def by_each_candidate(history, horizon):
    """For each candidate: its log weight, and its means and deviations."""
    model = Forecaster(horizon)
    model.learn_many(history)
    outlook = model._stream.outlook()
    steps, engines = outlook.steps, outlook.series.engines
    survey, merits, knots = engines.survey(steps), [], []
    for start in range(0, len(POOL), MEMBER_COUNT):
        members = Members(POOL[start : start + MEMBER_COUNT])
        bank = Bank(engines.calendar, horizon, members=members)
        core = bank.caught_up(steps.history, survey, 0, is_early=False)
        merits += [*np.logaddexp.reduce(core.merits(survey.is_sparse)) + bank.log_priors(survey)]
        terms = bank.run.design.terms(int(steps.history.newest) + 1, horizon)
        for priors in np.where(np.eye(MEMBER_COUNT), 0, -1e9):
            knots.append(core.forecast(1, terms, priors, survey.is_sparse, False)[0])
    medians = np.array([each[:, MEDIAN] for each in knots])
    return (
        np.repeat(np.array(merits)[:, None], horizon, 1),
        medians,
        np.array(list(map(deviations_of, knots))),
    )


class Judge:
    """The geometric mean over the sets of a choice's scaled CRPS."""

    def __init__(self, folder):
        names, columns = [], []
        for name, history, actual in cases(folder):
            scale, is_read = np.abs(np.diff(history)).mean() or 1, actual == actual
            merits, medians, deviations = by_each_candidate(history, len(actual))
            errors = (medians - actual) / scale
            columns.append(np.array([merits, errors, deviations / scale])[:, :, is_read])
            names += [name] * is_read.sum()
        merits, errors, deviations = np.concatenate(columns, axis=2)
        weights = np.exp((merits - merits.max(axis=0)).clip(-600))
        self._moments = np.array([weights, weights * errors, weights * (errors**2 + deviations**2)])
        self._sets = np.unique(names, return_inverse=True)[1]

    def best_addition(self, chosen):
        known = self._moments[:, chosen].sum(axis=1)
        others = [k for k in range(len(POOL)) if k not in chosen]
        return min((self._loss(known + self._moments[:, k]), k) for k in others)

    def best_priors(self, chosen):
        priors, moments = np.zeros(len(chosen)), self._moments[:, chosen]
        for _, k in product(range(3), range(len(chosen))):
            others = np.exp(priors) * (np.arange(len(chosen)) != k) @ moments
            tried = {p: self._loss(others + np.exp(p) * moments[:, k]) for p in LOG_PRIORS}
            priors[k] = min(tried, key=lambda p: tried[p] * (1 + PRIOR_COST * p**2))
        print(f"with priors: {tried[priors[k]]:.4f}")
        return priors

    def _loss(self, moments):
        error = moments[1] / moments[0]
        deviation = np.sqrt((moments[2] / moments[0] - error**2).clip(0))
        miss = -error - SCORES[:, None] * deviation
        crps = (miss * (DECILES[:, None] - (miss < 0))).sum(axis=0)
        return np.exp(np.log(np.bincount(self._sets, crps) / np.bincount(self._sets)).mean())


def main():
    judge, chosen = Judge(Path(os.environ["STREAMBLR_DATA"])), list(PROMISED)
    while len(chosen) < MEMBER_COUNT:
        loss, member = judge.best_addition(chosen)
        chosen.append(member)
        print(f"{len(chosen)} members: {loss:.4f}")
    for place in range(len(PROMISED), MEMBER_COUNT):
        loss, chosen[place] = judge.best_addition(chosen[:place] + chosen[place + 1 :])
    print(f"after swaps: {loss:.4f}")
    chosen.sort()
    priors = judge.best_priors(chosen).tolist()
    rows = "".join(f"    {[*POOL[k][:-1], p]},\n" for k, p in zip(chosen, priors, strict=True))
    heading = '"""Generated by fitting/bank_members.py, from public series. Do not edit."""'
    Path(fitted.__file__).write_text(f"{heading}\n\nMEMBER_ROWS: list[list[float]] = [\n{rows}]\n")


if __name__ == "__main__":
    main()
