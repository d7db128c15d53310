"""The templates. They escape every value, so users' text stays text."""

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from .._text import counted, number, printable
from ..charts.html import Still, packed

_FOLDER = Path(__file__).with_name("templates")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@cache
def asset(name: str) -> Markup:
    return Markup((_FOLDER / name).read_text("utf-8"))


def policy(*scripts: str) -> str:
    """A content security policy, under which only these scripts run and nothing is fetched."""
    digests = (b64encode(sha256(asset(name).encode()).digest()).decode() for name in scripts)
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    return f"default-src 'none'; style-src 'unsafe-inline'; img-src data:; script-src {allowed}"


def _dated(text: str) -> Markup:
    """A browser would break a line at a date's hyphens."""
    return Markup(_DATE.sub(r"<time>\g<0></time>", str(escape(printable(text)))))


def _finalized(value: Any) -> Any:
    return printable(value) if type(value) is str else value


_TEMPLATES = Environment(
    loader=FileSystemLoader(_FOLDER),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalized,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals |= {"asset": asset, "policy": policy, "Still": Still, "packed": packed}
_TEMPLATES.filters |= {"number": number, "counted": counted, "dated": _dated}
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)
