"""Results as a data frame with real times."""

import importlib
import importlib.util
from collections.abc import Mapping
from typing import Any

from .stamps import TimeForm
from .zones import zone_of


def series_of(name: str, values: Any, library: Any, zone: str | None = None) -> Any:
    """An array in narwhals' wrapping. Outside pandas, objects become text. A NaN becomes the
    library's own null, and datetimes in UTC are put on the `zone`'s clock."""
    import narwhals.stable.v2 as nw

    if values.dtype == object and library.__name__ != "pandas":
        kind = nw.List(nw.String) if name == "signals" else nw.String
        cells = [cell if cell is None or name == "signals" else str(cell) for cell in values]
        return nw.new_series(name, cells, kind, backend=library)
    series = nw.new_series(name, values, backend=library)
    if values.dtype.kind == "M" and zone:
        return series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    return series.fill_nan(None) if values.dtype == float else series


def frame_of(columns: Mapping[str, Any], form: TimeForm, library_name: str | None = None) -> Any:
    """By default in pandas or, if only that is there, in polars. Its datetimes are in this form."""
    name = library_name or next(filter(importlib.util.find_spec, ["pandas", "polars"]), "pandas")
    library, zone = importlib.import_module(name), form.zone or "UTC"
    if not isinstance(zone, str):  # polars has no zone for an offset such as +05:30
        zone = "UTC" if name == "polars" and zone % 3600 else str(zone_of(zone)).removeprefix("UTC")
    clock = zone if form.kind == "zoned" else None
    series = {
        name: series_of(name, column, library, clock).to_native()
        for name, column in columns.items()
    }
    return library.DataFrame(series)
