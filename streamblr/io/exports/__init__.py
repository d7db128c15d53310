"""Finished files as people have them, made into one plain text in time order."""
