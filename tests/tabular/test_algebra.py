"""The tabular models' linear algebra, against the batch formulas."""

import numpy as np
from scipy import optimize, stats

from streamblr import TabularRegression
from streamblr.tabular._loops import Kind, evaluate
from streamblr.tabular.basis import CONSTANT, NO_TERMS
from streamblr.tabular.evidence import Evidence
from tests.tabular.tables import shops, taught


def by_definition(terms, cells):
    values = np.ones((len(terms), cells.shape[1]))
    for value, factors in zip(values, terms, strict=True):
        for column, centre, slope, low, high, gap in factors[factors[:, 0] >= 0]:
            cell = cells[int(column)]
            present = np.clip(slope * (cell - centre), low, high) if slope else cell == centre
            value *= np.where(np.isnan(cell), gap, present)
    return values


def test_the_terms_are_what_their_factors_say(engine):
    rows, y, _ = shops(700)
    stream = taught(TabularRegression(), rows, y)._stream
    basis, cells = stream.posterior.current().basis, stream.cells_of(shops(37, seed=1)[0])
    assert (basis.terms[:, 1, 0] >= 0).any()
    np.testing.assert_allclose(
        evaluate(basis.terms, cells), by_definition(basis.terms, cells), atol=1e-5
    )


def test_rows_between_two_choices_are_learned_exactly(engine):
    rows, y, _ = shops(900)
    model = taught(TabularRegression(), rows[:600], y[:600])
    stream = model._stream
    prior = stream.posterior.current()._replace(noise_terms=NO_TERMS, noise_weights=np.empty(0))
    stream.adopt(prior, stream.groups.entries(), np.inf)
    values = prior.basis.values(stream.cells_of(rows[600:])).astype(float)
    taught(model, rows[600:], y[600:])

    errors = (y[600:] - prior.facts.centre) / prior.facts.scale - prior.means[0] @ values
    shared = prior.covariance @ values
    gain = np.linalg.solve(values.T @ shared + np.eye(300), shared.T).T
    found = stream.posterior.current()
    np.testing.assert_allclose(found.means[0], prior.means[0] + gain @ errors, atol=2e-3)
    np.testing.assert_allclose(found.covariance, prior.covariance - gain @ shared.T, atol=2e-3)


def test_reweighing_finds_the_priors_with_the_most_evidence():
    rng = np.random.default_rng(0)
    values, blocks = rng.normal(size=(18, 150)), np.repeat([0, 1, 2], 6)
    y = rng.normal(size=18) * np.take([2, 0.4, 1], blocks) @ values + 0.5 * rng.normal(size=150)
    fit = Evidence(y[None], None, noise=1.0)
    fit.add(values.astype(np.float32), CONSTANT.repeat(18, axis=0), Kind.CURVE, blocks, 1.0, 0)
    for _ in range(10):
        fit.reweigh(True)

    def surprise(logs):
        prior = values.T * np.exp(logs[blocks]) @ values
        return -stats.multivariate_normal(cov=prior + np.exp(logs[3]) * np.eye(150)).logpdf(y)

    best = np.exp(optimize.minimize(surprise, np.zeros(4)).x)
    np.testing.assert_allclose([*fit.variances[::6], fit.noise], best, rtol=0.05)
    ridge = np.diag(fit.noise / fit.variances)
    np.testing.assert_allclose(
        fit.means[:, 0], np.linalg.solve(values @ values.T + ridge, values @ y), atol=1e-3
    )
