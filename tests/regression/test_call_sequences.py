"""Any sequence of calls leaves the batch posterior of the rows that were accepted."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import streamblr
from tests.support.oracle import Batch, state

WIDTH = 11
seeds = st.integers(0, 2**32)
solvers = st.sampled_from(["factored", "sherman-morrison"])


class Calls(RuleBasedStateMachine):
    @initialize(solver=solvers, beta=st.sampled_from([None, 2.0]), intercept=st.booleans())
    def start(self, solver, beta, intercept):
        self.model = streamblr.BayesianLinearRegression(0.5, beta, intercept, solver=solver)
        self.batches = []

    def draw(self, seed, rows):
        rng = np.random.default_rng(seed)
        columns = rng.permutation(WIDTH)[: rng.integers(1, WIDTH)]
        frame = pd.DataFrame(rng.normal(size=(rows, len(columns))), columns=columns)
        return frame, rng.normal(size=rows), rng.choice([0.5, 1, 2], rows)

    @rule(seed=seeds)
    def learn_one(self, seed):
        self.batches.append(batch := self.draw(seed, 1))
        self.model.learn_one(batch[0].iloc[0].to_dict(), batch[1][0], batch[2][0])

    @rule(seed=seeds, rows=st.integers(1, 150), call=st.sampled_from(["", "predict_"]))
    def learn_many(self, seed, rows, call):
        self.batches.append(batch := self.draw(seed, rows))
        getattr(self.model, f"{call}learn_many")(*batch)

    @rule(seed=seeds, rows=st.integers(1, 30), solver=solvers, first=st.booleans())
    def merge(self, seed, rows, solver, first):
        self.batches.append(batch := self.draw(seed, rows))
        other = self.model.clone({"solver": solver})
        other.learn_many(*batch)
        self.model = other.merge(self.model) if first else self.model.merge(other)

    @rule(seed=seeds)
    def predict(self, seed):
        frame, before = self.draw(seed, 3)[0], state(self.model)
        self.model.predict_many(frame.reindex(columns=range(WIDTH), fill_value=0))
        self.model.predict_dist_one(frame.iloc[0].to_dict())
        assert state(self.model) == before

    @rule(seed=seeds, rows=st.integers(1, 100))
    def bad_calls(self, seed, rows):
        (frame, y, w), before = self.draw(seed, rows), state(self.model)
        frame.iloc[-1, -1] = np.nan
        with pytest.raises(ValueError):
            self.model.learn_many(frame, y, w)
        with pytest.raises(ValueError):
            self.model.learn_one(frame.iloc[-1].to_dict(), 1.0)
        assert state(self.model) == before

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(Path(folder, "model"))
            self.model = pickle.loads(pickle.dumps(streamblr.load(Path(folder, "model"))))

    @invariant()
    def equals_the_batch_fit(self):
        if self.batches:
            frames, ys, ws = zip(*self.batches, strict=True)
            x = pd.concat(frames).fillna(0)
            w, model = np.concatenate(ws), self.model.clone(include_attributes=True)
            if w.sum() > 3:
                model.learn_one(dict.fromkeys(range(WIDTH), 0), 0, w=0)  # name every column
                x = x.reindex(columns=range(WIDTH), fill_value=0).to_numpy()
                Batch(x, np.concatenate(ys), w, 0.5, model.beta, model.intercept).check(model)


TestCalls = Calls.TestCase
TestCalls.settings = settings(max_examples=60, stateful_step_count=20)
