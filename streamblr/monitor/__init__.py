"""The spec, the monitor and its records: rows in, records out."""
