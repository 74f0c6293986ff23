"""A read-only server on loopback."""

import contextlib
import os
import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.applications import Starlette
from starlette.convertors import IntegerConvertor, register_url_convertor
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from metasearch.errors import InputError, Paused
from metasearch.home import Home
from metasearch.store import Store
from metasearch.web.links import Links
from metasearch.web.paging import Query
from metasearch.web.rendering import asset, render
from metasearch.web.views import NotFound, View, Views

USUAL_PORT = 8765
ASSETS = ("style.css", "page.js", "plotly.js")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src data: blob:; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
PAGES: dict[str, Callable[..., View]] = {
    "/": Views.runs,
    "/designs": Views.designs,
    "/runs/{run_id}": Views.run,
    "/runs/{run_id}/compare": Views.compare,
    "/runs/{run_id}/designs/{design_id}": Views.design,
    "/runs/{run_id}/designs/{design_id}/{split}/{position:row}": Views.episode,
}


class _RowNumber(IntegerConvertor):
    regex = "[0-9]{1,15}"  # more would not fit a database's integer


register_url_convertor("row", _RowNumber())


class Site:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._archive: Store | None = None

    def app(self) -> Starlette:
        """Another site can point its own name at 127.0.0.1. Its requests then carry that name, and are refused."""
        routes = [Route(path, self._page(view)) for path, view in PAGES.items()]
        routes += [Route("/changes", lambda _: PlainTextResponse(self._stamp(), headers=HEADERS))]
        routes += [Route(f"/static/{name}", lambda _, name=name: FileResponse(asset(name))) for name in ASSETS]
        hosts = Middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"], www_redirect=False)
        return Starlette(routes=routes, middleware=[hosts], exception_handlers={404: self._missing})

    def opened(self) -> Store | None:
        """The archive, opened on first use. There may be none until a search starts."""
        if self._archive is None and self._home.exists:
            self._archive = Store(self._home, create=False)
        return self._archive

    def _page(self, view: Callable[..., View]) -> Callable[[Request], Response]:
        def respond(request: Request) -> Response:
            query = Query(dict(request.query_params))
            stamp = self._stamp()
            try:
                if archive := self.opened():
                    shown = view(Views(archive, Links()), query, **request.path_params)
                else:
                    shown = View("runs", "Runs", {"total": 0, "runs": []}, live=True)
                return self._html(shown, query, stamp)
            except (NotFound, InputError, Paused) as error:
                status = 404 if isinstance(error, NotFound) else 503
                return self._html(View("missing", "Nothing here", {"why": str(error)}), query, stamp, status)

        return respond

    def _missing(self, _: Request, __: Exception) -> Response:
        return self._html(View("missing", "Nothing here", {"why": "No view has this address."}), Query({}), "", 404)

    def _html(self, view: View, query: Query, stamp: str, status: int = 200) -> Response:
        shared = {"view": view, "query": query, "links": Links(), "home": self._home, "with_rows": True}
        return HTMLResponse(render("page", stamp=stamp, **shared, **view.values), status, HEADERS)

    def _stamp(self) -> str:
        """A text that changes whenever the archive changes or stops answering."""
        with contextlib.suppress(InputError, Paused):
            if archive := self.opened():
                return archive.stamp()
        return ""


def serve(home: Home, port: int | None, announce: Callable[[str], None]) -> None:
    site = Site(home)
    site.opened()  # an archive that cannot be read is refused now
    with _listener(port) as listener, contextlib.suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        announce(f"http://127.0.0.1:{listener.getsockname()[1]}/")
        uvicorn.Server(uvicorn.Config(site.app(), log_level="error", timeout_graceful_shutdown=1)).run([listener])


def _listener(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return _listener(0)
        raise InputError(
            f"Port {port} cannot be used: {os.strerror(error.errno or 0)}. Pass another to --port."
        ) from None
