"""From any export to one page that says what went wrong."""
