"""Format version 1, whose models were the kernel's structs in a row."""

from ..._types import Json

_WARMUP_ROWS, _MEMBERS, _LAGS = 32, 16, 344
_FEATURE = "origin", "unit", "last", "moves", "centre", "variance"


def _group(prefix: str, names: str, size: int = 1) -> dict[str, int]:
    return {f"{prefix}.{name}": size for name in names.split()}


def _factor(prefix: str, n: int, lanes: int = 1) -> dict[str, int]:
    sizes = {"diagonal": n, "target": n, "upper": n * (n - 1) // 2}
    return {prefix + name: size * lanes for name, size in sizes.items()}


def _warmup(n: int) -> dict[str, int]:
    rows = _group("warmup", "y w t", _WARMUP_ROWS)
    return {"warmup.count": 1, **rows, "warmup.x": n * _WARMUP_ROWS}


def _exact(params: Json, n: int) -> dict[str, int]:
    fields = _warmup(n) if params["robust"] and params["prior"] is None else {}
    fields |= _group("noise", "rows residual dof unevenness")
    fields |= _group("forgetting", "clock prior_left since_top_up")
    fields |= _group("gate", "width last_y quantum")
    if params["solver"] == "factored":
        return fields | _factor("", n)
    fields |= {"origin": n, "target_origin": 1, "mean": n, "information": n}
    return fields | dict.fromkeys(["precision", "covariance"], n * (n + 1) // 2)


def _adaptive(n: int) -> dict[str, int]:
    return {
        **_warmup(n),
        **_group("history", "rows moves repeats gate since_top_up last step centre deviation"),
        **_group("history", "trend quantum error bias error_size"),
        **_group("autocorrelation", "scaled raw covariance", _LAGS),
        **_group("autocorrelation", "variance forecast"),
        **_factor("correction.", 12),
        "errors.size": 3,
        **_group("errors", "magnitude tail log_width clock log_step steps gap_power"),
        **_factor("scale.", 7),
        "members.loss": 3 * _MEMBERS,
        "members.prior_left": _MEMBERS,
        "members.since_top_up": 1,
        **_group("features", " ".join(_FEATURE), n),
        **_factor("members.", n, _MEMBERS),
    }


def upgraded_model(entry: Json) -> Json:
    params, names, values = entry["params"], entry["names"], entry["values"]
    if entry["kind"] == "exact":
        return entry | {"fields": _exact(params, len(names) + bool(params["intercept"]))}
    fields = _adaptive(n := len(names) + 1)
    # The features lay one after another, each with its six values.
    order = list(fields)
    start = sum(fields[name] for name in order[: order.index("features.origin")])
    values = values.copy()
    features = values[start : start + n * len(_FEATURE)]
    features[:] = features.reshape(n, -1).T.flatten()
    return entry | {"fields": fields, "values": values}


def upgraded_header(header: Json) -> Json:
    """A merged file has no position."""
    run, models = header["run"], list(header["models"])
    if run is None:
        return {"monitor": None, "run": None, "models": models}
    columns, findings, scores = run["columns"], run["findings"], run.get("scores", {})
    spec = {
        "target": columns["--target"][0],
        "features": columns["--feature"] or None,
        "categories": columns["--category"],
        "lags": [int(lag) for lag in columns["--lag"]],
        "seasons": [float(period.removesuffix("s")) for period in columns["--season"]],
        "key": columns["--key"],
        "level": run.get("level", 0.95),
    }
    counts = findings["date_order"] == "counter"
    schema = {
        "features": findings["features"],
        "is_text": findings["is_text"],
        "decimal": findings["decimal"],
        "date_order": None if counts else findings["date_order"],
        "digits": "counter" if counts else None,
    }
    tracks = run.get("tracks") or [{}] * len(models)
    series = [
        _series(entry, track, run["levels"]) for entry, track in zip(models, tracks, strict=True)
    ]
    timed = bool(spec["seasons"]) or any(entry["held"] or entry["previous"] for entry in series)
    monitor = {"spec": spec, "schema": schema, "series": series, "scores": scores}
    monitor["time_unknown"] = timed or any(entry["params"].get("half_life") for entry in models)
    position = _run(run["input"], run["output"]) if "input" in run else None
    return {"monitor": monitor, "run": position, "models": models}


def _series(entry: Json, track: Json, levels: dict[str, dict[str, str]]) -> Json:
    """Categories were shared between keys; each key keeps those that its model knows."""
    known = set(entry["names"])
    previous = track.get("previous")
    return {
        "key": entry["key"],
        "targets": track.get("targets", []),
        "held": track.get("held", {}),
        "waiting": track.get("waiting"),
        "previous": previous,
        "categories": {
            column: [name for name in names.values() if name in known]
            for column, names in levels.items()
        },
        "counts": {name: track.get(name, 0) for name in ("learned", "anomalies")},
    }


def _run(place: Json, output: Json | None) -> Json:
    run: Json = {"output": output, "layout": place.get("layout")}
    if "last" in place:
        first, last = place["first"], place["last"]
        mark = {"first": first[0], "lines": last[0], "settled": last[0], "last": last[1]}
        run["files"] = [mark | {"layout": place["file_layout"], "ends": [first, last], "size": 0}]
    if "client_id" in place:
        run["mqtt"] = {name: place[name] for name in ("address", "client_id", "topics", "recent")}
        run["journal"] = {"messages": place["count"]}
    return run
