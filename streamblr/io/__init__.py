"""Sources, formats and sinks: bytes to rows, and records to bytes."""
