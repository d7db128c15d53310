"""Who may use the page: whoever has its token, or a ticket that the token has signed."""

import base64
import hmac
import secrets
import time
from contextlib import suppress
from pathlib import Path

from ..checkpoint.files import replacing
from ..config.service import given_token
from ..time.durations import DAY, HOUR

TOKEN_FILE = "web.token"
# A link may end up in a log or a history, so it is short-lived. A browser trades it for a ticket.
LINK_SECONDS, BROWSER_SECONDS = HOUR, 90 * DAY


def token_of(folder: Path) -> str:
    """The one in the environment, or else the service's own, which only its owner can read."""
    if token := given_token():
        return token
    path = folder / TOKEN_FILE
    if not (path.exists() and path.read_text().strip()):
        with replacing(path) as file:
            file.write(f"{secrets.token_urlsafe(24)}\n".encode())
    return path.read_text().strip()


class Access:
    def __init__(self, token: str) -> None:
        self._token = token.encode(errors="surrogateescape")

    def ticket(self, seconds: float) -> str:
        return self._signed(str(int(time.time() + seconds)))

    def _signed(self, expiry: str) -> str:
        return f"{expiry}.{hmac.new(self._token, expiry.encode(), 'sha256').hexdigest()[:32]}"

    def admits(self, secret: bytes) -> bool:
        expiry = secret.partition(b".")[0]
        is_current = expiry.isdigit() and len(expiry) < 15 and int(expiry) > time.time()
        if is_current and hmac.compare_digest(secret, self._signed(expiry.decode()).encode()):
            return True
        return hmac.compare_digest(secret, self._token)


def secret_in(authorization: str) -> bytes:
    """A bearer's token, or the password that a browser asks for."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.encode("latin-1")
    with suppress(ValueError):
        return base64.b64decode(value).partition(b":")[2]
    return b""
