"""The one description of a job. Python's arguments, the flags and TOML keys all fill it."""
