"""Where records go: files and standard output."""
