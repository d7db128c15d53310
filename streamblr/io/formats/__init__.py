"""Lines, messages and frames in; a schema once, then batches of typed columns. Knows no model."""
