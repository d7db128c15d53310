"""Durations, zones, and times as numbers."""
