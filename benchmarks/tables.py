"""`TabularRegression` on raw tables: its speed against river's forests, its limits, and its peers.

STREAMBLR_DATA names the folder of data. `quality.py tables` has the accuracy.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
from river import forest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LassoCV
from sklearn.metrics import r2_score
from statsmodels.formula.api import mixedlm
from timing import duration, machine, race

from streamblr import TabularRegression

FOLDER = Path(os.environ["STREAMBLR_DATA"], "tables/number")
SETTLED_ROWS = 500  # at a table's end, where no choice of basis is due


def read(name):
    return pd.read_csv(FOLDER / f"{name}.csv.gz", keep_default_na=False, na_values=[""])


def rows_of(frame):
    return list(zip(frame.iloc[:, 1:].to_dict("records"), frame.iloc[:, 0].tolist(), strict=True))


def encoded(frame):
    """river's forests get codes for texts and means for gaps, and that work is not timed."""
    texts = frame.select_dtypes(exclude="number")
    frame = frame.assign(**{name: texts[name].astype("category").cat.codes for name in texts})
    return frame.fillna(frame.mean())


def steps(model, rows):
    """The seconds that each row's prediction and update took."""
    taken = []
    for x, y in rows:
        start = time.perf_counter()
        model.predict_one(x)
        model.learn_one(x, y)
        taken.append(time.perf_counter() - start)
    return np.array(taken)


def against_forests():
    print("table        rows  whole pass  to ARF  settled step  to AMF")
    ratios = []
    for path in sorted(FOLDER.glob("*.csv.gz")):
        frame = read(name := path.name.removesuffix(".csv.gz"))
        raw, plain = rows_of(frame), rows_of(encoded(frame))
        ours = np.median([steps(TabularRegression(), raw) for _ in range(3)], axis=0)
        random = steps(forest.ARFRegressor(seed=0), plain)
        mondrian = steps(forest.AMFRegressor(seed=0), plain)
        step, their_step = (np.median(taken[-SETTLED_ROWS:]) for taken in (ours, mondrian))
        ratios.append((random.sum() / ours.sum(), their_step / step))
        print(
            f"{name:11} {len(raw):5} {duration(ours.mean()):>11} {ratios[-1][0]:6.1f}x"
            f" {duration(step):>13} {ratios[-1][1]:6.1f}x"
        )
    print("geometric means: {:.1f}x and {:.1f}x".format(*np.exp(np.log(ratios).mean(axis=0))))


def friedman(rows, features, seed):
    """Friedman's first function of five features, with its noise doubled."""
    rng = np.random.default_rng(seed)
    x = rng.random((rows, features))
    truth = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + x[:, 3:5] @ [10, 5]
    return x, truth + 2 * rng.normal(size=rows), truth


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


def long_stream():
    (x, y, _), (new_x, _, truth) = friedman(200_000, 50, 0), friedman(3000, 50, 1)
    model, slowest, start = TabularRegression(), 0, 0
    for end in 4096, 20_000, 200_000:
        rows = zip(map(dict, map(enumerate, x[start:end].tolist())), y[start:end], strict=True)
        slowest, start = max(slowest, steps(model, rows).max()), end
        print(
            f"{end} rows of 50 features: {rms(model.predict_many(new_x) - truth):.3f} from the "
            f"truth, {model._raw_memory_usage / 1e6:.1f} MB, slowest call {duration(slowest)}"
        )


def many_values():
    def work(values):
        rng = np.random.default_rng(0)
        groups, x = rng.integers(values, size=150_000), rng.random(150_000)
        y = rng.normal(size=values)[groups] + x * x + rng.normal(size=150_000)
        rows = rows_of(pd.DataFrame({"y": y, "shop": groups.astype(str), "x": x}))
        return lambda: steps(TabularRegression(), rows), len(rows)

    _, few, many = race(work(10), work(100_000), rounds=3)
    print(f"a row with a text of 10 values: {duration(few)}; of 100,000: {duration(many)}")


def schools():
    frame = read("Chem97")
    learned, tested = frame[:4000], frame[4000:]
    mixed = mixedlm("score ~ gender + age + gcsescore", learned, groups=learned.school).fit()
    effects = {school: effect.iloc[0] for school, effect in mixed.random_effects.items()}
    theirs = mixed.predict(tested) + tested.school.map(effects).fillna(0)
    model = TabularRegression()
    model.learn_many(learned.iloc[:, 1:], learned.score)
    ratio = rms(model.predict_many(tested.iloc[:, 1:]) - tested.score) / rms(theirs - tested.score)
    print(f"Chem97: {ratio:.3f} of MixedLM's error")


def columns_of_noise():
    (x, y), scores = load_diabetes(return_X_y=True), []
    for rng in map(np.random.default_rng, range(30)):
        wide = np.c_[x / x.std(axis=0), rng.normal(size=(len(x), 150))]
        learned, tested = np.split(rng.permutation(len(x)), [330])
        ours, lasso = TabularRegression(), LassoCV().fit(wide[learned], y[learned])
        ours.learn_many(wide[learned], y[learned])
        found = ours.predict_many(wide[tested]), lasso.predict(wide[tested])
        scores.append([r2_score(y[tested], means) for means in found])
    print("diabetes with noise: R² {:.3f}; LassoCV {:.3f}".format(*np.mean(scores, axis=0)))


if __name__ == "__main__":
    print(machine())
    for measure in against_forests, long_stream, many_values, schools, columns_of_noise:
        measure()
