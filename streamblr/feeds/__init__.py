"""Transports and formats: bytes in, readings out. Knows no model."""
