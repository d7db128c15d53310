"""The state file and its migrations. docs/state-format.md describes it. Knows no model."""
