"""A lock that a fork has copied while a thread held it would never be released."""

import os
from typing import Any
from weakref import WeakValueDictionary

_OWNERS: WeakValueDictionary[int, Any] = WeakValueDictionary()


class _Broken:
    def __enter__(self) -> None:
        raise RuntimeError("the process forked while a thread was changing this model")

    def __exit__(self, *_: object) -> None:
        pass


def guarded(owner: Any, lock: Any) -> Any:
    """For the owner to keep as `_lock`."""
    _OWNERS[id(owner)] = owner
    return lock


def _break_held_locks() -> None:
    for owner in list(_OWNERS.values()):
        if isinstance(lock := getattr(owner, "_lock", _Broken()), _Broken):
            continue
        if lock.acquire(blocking=False):
            lock.release()
        else:
            vars(owner)["_lock"] = _Broken()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_break_held_locks)
