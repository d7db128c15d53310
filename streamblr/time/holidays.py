"""Public holidays, and days that a user has listed."""

import copy
import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import Any

import numpy as np

from .._errors import OptionError

_EPOCH, _LAST_DAY = date(1970, 1, 1).toordinal(), date.max.toordinal()
_CALENDAR_YEARS = range(1990, 2061)
_WANTED = "takes a country such as US or DE-BY, or dates such as 2026-12-24"


def holiday_names(name: str, value: Any) -> tuple[str, ...]:
    """The option as it is kept: countries' codes, and ISO dates, each perhaps with a name."""
    if hasattr(value, "get_list"):
        return _of_calendar(value)
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [value]
    given = (p for item in value for p in (item.split(",") if isinstance(item, str) else [item]))
    return tuple(sorted({_checked(name, place) for place in given}))


def _of_calendar(given: Any) -> tuple[str, ...]:
    """One of the holidays package's. If it is just a country's, its code says so for all years."""
    calendar = copy.deepcopy(given)
    with warnings.catch_warnings(action="ignore"):
        for year in _CALENDAR_YEARS:
            calendar.get(date(year, 1, 1))
    days = _named(calendar)
    with suppress(ValueError, NotImplementedError, TypeError):
        code = "-".join(filter(None, [getattr(calendar, "country", None), calendar.subdiv]))
        if days.keys() == {day for year in calendar.years for day in _official(code, year)}:
            return (code,)
    return tuple(sorted(f"{day} {name.replace(',', '')}" for day, name in days.items()))


def _named(calendar: Any) -> dict[date, str]:
    """A day off in lieu shares its holiday's name. Some countries list every Sunday."""
    named = {day: (calendar.get_list(day) or [""])[0].split(" (")[0] for day in list(calendar)}
    return {day: name or f"{day:%m-%d}" for day, name in named.items() if name != "Sunday"}


def _checked(name: str, value: Any) -> str:
    if isinstance(value, date | np.datetime64):
        value = str(value)[:10]
    if not isinstance(value, str):
        raise OptionError(name, f"{_WANTED}; got {value!r}")
    try:
        if re.match(r"\s*\d", value):
            day, named = re.match(r"\s*(\S+(?: \d\d?:[\d:]+)?)( .*?)?\s*$", value).groups("")  # type: ignore[union-attr]
            return datetime.fromisoformat(day).date().isoformat() + named
        _official(code := _code(value), 2000)
        return code
    except (ValueError, NotImplementedError):
        raise OptionError(name, f"{_WANTED}; {value!r} is neither") from None


def _code(text: str) -> str:
    country, dash, region = text.strip().partition("-")
    return country.upper() + dash + (region.upper() if len(region) <= 3 else region)


@lru_cache(1024)
def _official(code: str, year: int) -> dict[date, str]:
    import holidays

    country, _, region = code.partition("-")
    if country not in holidays.list_supported_countries():
        raise ValueError(code)
    # It warns of years for which it does not know a lunar calendar, and then has the other days.
    with warnings.catch_warnings(action="ignore"):
        return _named(holidays.country_holidays(country, region or None, year, language="en_US"))


class Holidays:
    """Days are counted from 1970."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._codes = [name for name in names if not name[0].isdigit()]
        self._names = {
            date.fromisoformat(day[:10]).toordinal() - _EPOCH: day[11:] or day[5:]
            for day in names
            if day[0].isdigit()
        }
        self._years: set[int] = set()

    def name_of(self, day: int) -> str | None:
        if self._codes and 1 <= day + _EPOCH <= _LAST_DAY:
            year = date.fromordinal(day + _EPOCH).year
            for code in self._codes if year not in self._years else ():
                found = _official(code, year).items()
                self._names |= {day.toordinal() - _EPOCH: name for day, name in found}
            self._years.add(year)
        return self._names.get(day)

    def __call__(self, day: int) -> bool:
        return self.name_of(day) is not None


@lru_cache(64)
def holidays_of(names: tuple[str, ...]) -> Holidays:
    return Holidays(names)
