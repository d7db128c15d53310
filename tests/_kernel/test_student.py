"""The kernel's own Student's t, against mpmath."""

import math

import mpmath
import pytest

from streamblr._kernel.core import make_predictive

DFS = [0.25, 0.9, 1, 2, 2.4, 7, 19.9, 20, 33.3, 100, 999, 1001, 2e4, 1e9, math.inf]


def lower_tail(df, t):
    with mpmath.workdps(60):
        t = mpmath.mpf(t)
        if df == math.inf:
            return mpmath.ncdf(t)
        return mpmath.betainc(mpmath.mpf(df) / 2, 0.5, 0, df / (df + t * t), regularized=True) / 2


@pytest.mark.parametrize("df", DFS)
def test_tails_and_quantiles_keep_eleven_digits(df):
    standard = make_predictive(0, 1, 0, df)
    for p in 0.4999999999, 0.49, 0.3, 0.1, 0.025, 1e-3, 1e-6, 1e-15, 1e-40:
        t = standard.quantile(p)
        assert float(lower_tail(df, t)) == pytest.approx(p, rel=1e-11, abs=0)
        assert standard.cdf(t) == pytest.approx(p, rel=1e-11, abs=0)
        assert standard.cdf(-t) == pytest.approx(1 - p, rel=1e-11)
    assert standard.quantile(1e-300) < standard.quantile(1e-200) or df < 1
