"""One source, its monitors and their sinks; saving and resuming. Knows no flags and no terminal."""
