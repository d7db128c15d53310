"""The bandit, against river's and against the batch formulas."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from river import bandit, checks

import streamblr
from streamblr.bandit import LinearThompson
from tests.support.oracle import dicts, state, with_ones


def problem(seed, rounds=600, is_binary=False):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(rounds, 4))
    means = x @ rng.normal(size=(4, 5)) + rng.normal(0, 0.5, 5)
    if is_binary:
        means = 1 / (1 + np.exp(-2 * means))
        return x, means, rng.random(means.shape) < means
    return x, means, means + rng.normal(0, 0.3, means.shape)


def play(policy, x, rewards):
    chosen = []
    for context, offered in zip(dicts(x), rewards.tolist(), strict=True):
        chosen.append(arm := policy.pull(list(range(len(offered))), context))
        policy.update(arm, context, offered[arm])
    return chosen


def regret(policy, x, means, rewards):
    return (means.max(axis=1) - means[np.arange(len(x)), play(policy, x, rewards)]).sum()


def test_rivers_checks():
    assert isinstance(LinearThompson(), bandit.base.ContextualPolicy)
    for check in checks.yield_checks(LinearThompson(1)):
        if check.__name__ != "check_tags":  # none of river's policies has tags
            check(LinearThompson(1))


@pytest.mark.parametrize("is_binary", [False, True])
def test_it_has_no_more_regret_than_linucb(is_binary):
    ours, theirs = (
        sum(regret(make(seed=s), *problem(s, is_binary=is_binary)) for s in range(12))
        for make in (LinearThompson, bandit.LinUCBDisjoint)
    )
    assert ours <= theirs


def test_units_and_offsets_change_no_choice():
    x, _, rewards = problem(0)
    rescaled = play(LinearThompson(0), x * [1e6, 1, 1e-4, 1] + 1e3, 5e4 + 1e3 * rewards)
    assert rescaled == play(LinearThompson(0), x, rewards)


def test_with_many_rounds_an_arms_table_is_least_squares():
    x, _, rewards = problem(0, 4000)
    (policy := LinearThompson()).update_many(
        arms := np.arange(4000) % 5, x, rewards[range(4000), arms]
    )
    fit, posterior = sm.OLS(rewards[::5, 0], with_ones(x[::5])).fit(), policy.posteriors[0]
    assert np.abs((posterior.mean - fit.params) / fit.bse).max() < 0.3
    np.testing.assert_allclose(posterior.std, fit.bse, rtol=0.1)
    assert policy.ranking == np.argsort([-rewards[k::5, k].mean() for k in range(5)]).tolist()
    assert "800" in repr(policy)


def test_late_arms_and_features_are_tried():
    policy = LinearThompson(0)
    for count in range(400):
        arms, context = (
            ["a", "b", "c"][: 2 + (count >= 100)],
            {"sun": count % 2} if count > 200 else None,
        )
        arm = policy.pull(arms, context)
        assert arm == "c" or count != 100
        policy.update(arm, context, (arm == "c") + np.sin(count**2) / 5)
    assert policy.pull_many("abc", pd.DataFrame({"sun": [0, 1]})) == ["c", "c"]


def test_rewards_that_never_differ_keep_every_arm_in_play():
    chosen = play(LinearThompson(0), problem(0)[0], np.zeros((600, 5)))
    assert np.bincount(chosen).min() > 50


def test_forgetting_finds_an_arm_that_has_become_the_best():
    x, means, rewards = problem(0, 3000)
    worst = means.mean(axis=0).argmin()
    rewards[1000:, worst] += 6
    assert play(LinearThompson(0, forgetting=0.99), x, rewards)[-500:].count(worst) > 450


def test_a_saved_policy_goes_on_alike(tmp_path, cli):
    x, _, rewards = problem(0)
    play(policy := LinearThompson(0, 0.995), x[:300], rewards[:300])
    policy.save(tmp_path / "state")
    copies = streamblr.load(tmp_path / "state"), pickle.loads(pickle.dumps(policy))
    expected = play(policy, x[300:], rewards[300:])
    for copy in copies:
        assert play(copy, x[300:], rewards[300:]) == expected
    assert "4: exact model" in cli("inspect", tmp_path / "state").out


def test_bad_input_is_named_and_changes_nothing():
    x, _, rewards = problem(0, 30)
    play(policy := LinearThompson(0), x, rewards)
    before = state(policy)
    for call, cause in [
        (lambda: policy.update(7, {"new": 1}, np.nan), "reward"),
        (lambda: policy.update(7, {"new": 1, "sky": "blue"}, 1), "'sky'"),
        (lambda: policy.update_many([0, 1], x[:2], [1, np.inf]), "row 1"),
        (lambda: policy.pull([], {}), "empty"),
    ]:
        with pytest.raises((TypeError, ValueError), match=cause):
            call()
    assert state(policy) == before


@pytest.mark.parametrize("rewards", [0, 1])
def test_an_arm_that_is_hardly_known_shares_a_batch(rewards):
    rng, policy = np.random.default_rng(0), LinearThompson(seed=0)
    for arm, rate in {"a": 0.02, "b": 0.03, "good": 0.1}.items():
        policy.update_many([arm] * 2000, rng.normal(size=(2000, 1)), rng.random(2000) < rate)
    policy.update_many(["new"] * rewards, np.zeros((rewards, 1)), [False] * rewards)
    chosen = policy.pull_many(["a", "b", "good", "new"], rng.normal(size=(1000, 1)))
    assert 20 < chosen.count("new") < 600 and chosen.count("good") > 400


def test_river_evaluates_it_offline():
    history = [(["a", "b"], {"x": k % 7}, "ab"[k % 2], float(k % 2)) for k in range(400)]
    total, used = bandit.evaluate_offline(LinearThompson(seed=1), history)
    assert 150 < used <= 400 and total.get() > 0.9 * used
