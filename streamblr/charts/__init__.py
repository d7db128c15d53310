"""A chart's data, and its three renderers: matplotlib, the terminal and HTML."""
