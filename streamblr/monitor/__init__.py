"""Lags and seasons, the forecast-score-learn loop and its scores: readings in, records out."""
