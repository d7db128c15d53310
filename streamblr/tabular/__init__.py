"""Regression and classification on raw rows, by a basis that the evidence chooses."""
