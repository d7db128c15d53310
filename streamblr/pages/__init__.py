"""HTML for the report, the live page and notebooks."""
