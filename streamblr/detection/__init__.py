"""The detector of one signal, and its events."""
