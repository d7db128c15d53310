"""One source, its jobs and their sinks; saving and resuming. It knows no flags and no terminal."""
