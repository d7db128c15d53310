"""Compiled arithmetic and the name-to-column map. Knows no river and no I/O."""
