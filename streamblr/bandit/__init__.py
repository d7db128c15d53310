"""A contextual bandit: which of several actions pays best, given a row of features."""

from .policy import LinearThompson

__all__ = ["LinearThompson"]
