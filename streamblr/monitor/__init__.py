"""Rows in; records, events and notices out."""
