"""Forecasts many steps ahead. `forecaster` is the river model, and `series` does its work."""
