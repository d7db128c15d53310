"""Many watches in one process, and the ways in which their results reach people."""
