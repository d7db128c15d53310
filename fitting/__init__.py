"""Scripts that make the source's tables of fitted numbers."""
