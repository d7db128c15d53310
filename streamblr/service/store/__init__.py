"""All that the service remembers beside its models, in one SQLite file."""

from .store import STORE, Store, has_run

__all__ = ["STORE", "Store", "has_run"]
