"""A spec in; lags, seasons, categories and held values out. Knows no model."""
