"""The live page's server.

Nothing that it knows is given without the token or a ticket. A browser keeps its ticket itself and
sends it as a header, since a cookie would also go to any other port of the same machine.
"""

import socket
import threading
from collections.abc import Callable
from typing import Any

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from .._errors import worded
from ..config.service import as_key
from ..pages.rendering import policy, render
from .access import BROWSER_SECONDS, LINK_SECONDS, Access, secret_in
from .answers import Answer, Answerer
from .chart_views import ChartQuery, ChartViews
from .front import FrontPage, FrontQuery
from .overview import Overview
from .store import Store

_LONGEST_BODY = 100_000
_SCRIPTS = "ticks.js", "series.js", "chart.js", "patch.js", "live.js"
_HAS_TICKET = "streamblr_has_ticket"  # a cookie that grants nothing, and only spares a prompt
_HEADERS = {
    "Content-Security-Policy": f"{policy(*_SCRIPTS)}; connect-src 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}
_HOW_TO_SIGN_IN = (
    "This page needs its token. Open the link that 'streamblr status' prints, or give the token as "
    "the password.\n"
)


class Web:
    """Serves from a thread of its own."""

    def __init__(
        self,
        address: tuple[str, int],
        access: Access,
        overview: Overview,
        answerer: Answerer,
        store: Store,
    ) -> None:
        self._access, self._overview, self._answerer = access, overview, answerer
        self._front, self._charts = FrontPage(overview, store), ChartViews(overview, store)
        host, port = address
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server(address, family=family)
        except OSError as error:
            raise OSError(f"web: cannot listen on {host}:{port}: {error.strerror}") from None
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        endpoints = {
            "": (self._page, "GET"),
            "front": (self._front_page, "GET"),
            "chart": (self._chart, "GET"),
            "status": (self._status, "GET"),
            "answer": (self._answer, "POST"),
        }
        # A proxy may leave its own path in front of ours.
        routes = [
            Route(base + name, self._guarded(respond), methods=[method])
            for base in ("/", "/{base:path}/")
            for name, (respond, method) in endpoints.items()
        ]
        quiet: dict[str, Any] = {"log_config": None, "log_level": "critical", "lifespan": "off"}
        application = Starlette(routes=routes)
        application.router.redirect_slashes = False  # it knows only the address behind a proxy
        config = uvicorn.Config(application, ws="none", timeout_graceful_shutdown=1, **quiet)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    def link(self) -> str:
        """One that signs a browser in."""
        return f"{self.url}?token={self._access.ticket(LINK_SECONDS)}"

    def _is_link(self, request: Request) -> bool:
        secret = request.query_params.get("token", "").encode()
        return request.url.path.endswith("/") and self._access.admits(secret)

    def _refusal(self, request: Request) -> Response | None:
        """A proxy may pass on any Host, so the browser's own word tells of another site. Where it
        gives none, that site still cannot send the type that an answer has."""
        headers, is_page = request.headers, request.url.path.endswith("/")
        is_visit = is_page and headers.get("sec-fetch-mode") == "navigate"
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_visit:
            return PlainTextResponse("requests from other sites are refused", 403)
        if self._access.admits(secret_in(headers.get("authorization", ""))):
            return None
        if self._is_link(request):
            return None
        if is_page and _HAS_TICKET in request.cookies:
            return HTMLResponse(render("live.html", scripts=_SCRIPTS, front=None, ticket=None))
        # The page's own script must get no prompt, so that it can say what is wrong.
        is_script = headers.get("authorization", "").lower().startswith("bearer")
        scheme = "Bearer" if is_script else "Basic"
        challenge = {"WWW-Authenticate": f'{scheme} realm="streamblr"'}
        return PlainTextResponse(_HOW_TO_SIGN_IN, 401, challenge)

    def _guarded(self, respond: Callable[[Request, bytes], Response]) -> Any:
        async def endpoint(request: Request) -> Response:
            if not (response := self._refusal(request)):
                try:
                    response = await run_in_threadpool(respond, request, await _body(request))
                except (ValueError, OSError, msgspec.MsgspecError) as error:
                    response = PlainTextResponse(worded(error, as_key), 400)
            response.headers.update(_HEADERS)
            return response

        return endpoint

    def _page(self, request: Request, _: bytes) -> Response:
        ticket = self._access.ticket(BROWSER_SECONDS) if self._is_link(request) else None
        front = self._front.html(FrontQuery())
        return HTMLResponse(render("live.html", scripts=_SCRIPTS, front=front, ticket=ticket))

    def _front_page(self, request: Request, _: bytes) -> Response:
        query = msgspec.convert(dict(request.query_params), FrontQuery, strict=False)
        return HTMLResponse(self._front.html(query))

    def _chart(self, request: Request, _: bytes) -> Response:
        query = msgspec.convert(dict(request.query_params), ChartQuery, strict=False)
        return _json(self._charts.json(query))

    def _status(self, *_: Any) -> Response:
        return _json(self._overview.status())

    def _answer(self, request: Request, body: bytes) -> Response:
        if request.headers.get("content-type", "").partition(";")[0] != "application/json":
            return PlainTextResponse("an answer is application/json", 415)
        return PlainTextResponse(self._answerer.answer(msgspec.json.decode(body, type=Answer)))

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(3)


def _json(value: Any) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


async def _body(request: Request) -> bytes:
    body = b""
    async for part in request.stream():
        if len(body := body + part) > _LONGEST_BODY:
            raise ValueError(f"a request has at most {_LONGEST_BODY:,} bytes")
    return body
