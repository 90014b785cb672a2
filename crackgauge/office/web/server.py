"""The review's HTTP server, bound to loopback.

Requests are authorized by a secret URL prefix instead of a cookie, because all ports of a host share cookies.
"""

import logging
import re
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from http import HTTPStatus
from typing import Any

import flask
import waitress
from werkzeug.exceptions import HTTPException

from crackgauge.office.web.actions import parse_action
from crackgauge.office.web.metadata import ViewData
from crackgauge.office.web.query import Query
from crackgauge.office.web.review import ReviewSession
from crackgauge.office.web.road_view import MAX_TILE_LEVEL
from crackgauge.office.web.templating import STATIC_DIRECTORY
from crackgauge_core.errors import InputError, SetupError
from edge.store.corrections import MANUAL_IDS

MAX_BODY_BYTES = 65_536
THREAD_COUNT = 16  # Each reload of the change page occupies one until the comparison ends.
# Explicit, because the Windows registry often maps .js to text/plain, which browsers do not execute.
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}
_TILE_URL_PATTERN = re.compile(r"(https?://[A-Za-z0-9.-]+(?::\d+)?)/\S*")
_CRACK_ROUTE = f"/crack/<survey_id>/<edition>/<int(max={MANUAL_IDS.stop}):row_id>"
_TILE_ROUTE = f"<int(max={MAX_TILE_LEVEL}):level>/<int(signed=True):index>"


def _parse_tile_origin(tile_url: str) -> str:
    if not (match := _TILE_URL_PATTERN.fullmatch(tile_url)) or not all(f"{{{axis}}}" in tile_url for axis in "zxy"):
        raise SetupError(f"--tiles {tile_url!r} is not a URL like https://tiles.example.org/{{z}}/{{x}}/{{y}}.png")
    return match[1]


def _install_access_control(app: flask.Flask, secret: str, tile_origin: str) -> None:
    @app.before_request
    def authorize_request() -> None:
        request = flask.request
        is_local_host = request.host.partition(":")[0] in ("127.0.0.1", "localhost")  # Prevents DNS rebinding.
        has_secret = secrets.compare_digest(request.path.split("/")[1].encode(), secret.encode())
        is_navigation = request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
        is_allowed_site = request.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin") or is_navigation
        is_allowed_origin = request.origin in (None, f"http://{request.host}")
        if not (is_local_host and has_secret and is_allowed_site and is_allowed_origin):
            flask.abort(HTTPStatus.FORBIDDEN, "Open the complete URL that crackgauge review printed.")

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(
            {
                "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
                f"connect-src 'self'; img-src 'self' data: {tile_origin}; form-action 'self'; base-uri 'none'; "
                "frame-ancestors 'none'",
                "Cross-Origin-Opener-Policy": "same-origin",
                "Cross-Origin-Resource-Policy": "same-origin",
                "Referrer-Policy": "strict-origin",  # Tile servers require a referrer; this omits the secret.
                "X-Content-Type-Options": "nosniff",
                "Cache-Control": "no-store",
            }
        )
        return response


def _create_error_response(error: Exception) -> tuple[str, int, dict[str, str]]:
    """Return (body, status, headers). The body is plain text, because it can contain request values."""
    headers = {"Content-Type": "text/plain; charset=utf-8"}
    if isinstance(error, HTTPException):
        return error.description or "", error.code or HTTPStatus.INTERNAL_SERVER_ERROR, headers
    if isinstance(error, SetupError):
        return str(error), HTTPStatus.BAD_REQUEST, headers
    if isinstance(error, InputError):
        return str(error), HTTPStatus.NOT_FOUND, headers
    return str(error), HTTPStatus.INTERNAL_SERVER_ERROR, headers


def _add_page(
    app: flask.Flask,
    review: ReviewSession,
    review_lock: AbstractContextManager[object],
    secret: str,
    path: str,
    stream_page: Callable[[Query], Iterator[str]],
) -> None:
    def get_page() -> tuple[Iterator[str], int]:
        with review_lock:
            try:
                return stream_page(flask.request.args), HTTPStatus.OK
            except (SetupError, InputError) as error:
                return review.stream_error(path, flask.request.args, str(error)), HTTPStatus.BAD_REQUEST

    app.add_url_rule(f"/{secret}/{path}", f"page/{path}", get_page)


def create_app(review: ReviewSession, secret: str, tile_url: str) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    _install_access_control(app, secret, _parse_tile_origin(tile_url))
    review_lock = threading.Lock()

    @app.get(f"/{secret}/static/<name>.<any(css, js):suffix>")
    def get_static_file(name: str, suffix: str) -> flask.Response:
        return flask.send_from_directory(STATIC_DIRECTORY, f"{name}.{suffix}", mimetype=_MEDIA_TYPES[suffix])

    add_page = partial(_add_page, app, review, review_lock, secret)
    add_page("", partial(review.stream_overview, tile_url=tile_url))
    add_page("road", partial(review.stream_road, tile_url=tile_url))
    add_page("cracks", review.stream_crack_list)
    _add_page(app, review, threading.Lock(), secret, "change", review.stream_change)  # It must not block the others.

    @app.get(f"/{secret}/window")
    def get_window() -> ViewData:
        with review_lock:
            return review.build_window(flask.request.args)

    @app.get(f"/{secret}/survey/<survey_id>/earlier")
    def get_earlier_window(survey_id: str) -> flask.Response:
        with review_lock:
            return flask.jsonify(review.build_earlier_window(survey_id, flask.request.args))

    @app.get(f"/{secret}/survey/<survey_id>/image/{_TILE_ROUTE}.jpg")
    def get_image_tile(survey_id: str, level: int, index: int) -> flask.Response:
        return flask.Response(review.render_tile(survey_id, level, index), mimetype="image/jpeg")

    @app.get(f"/{secret}{_CRACK_ROUTE}")
    def get_crack(survey_id: str, edition: str, row_id: int) -> str:
        with review_lock:
            return review.render_crack(survey_id, edition, row_id)

    @app.post(f"/{secret}/actions")
    def post_action() -> ViewData:
        with review_lock:
            return review.perform_action(parse_action(flask.request.get_json()))

    for error_type in (HTTPException, SetupError, InputError, OSError):
        app.register_error_handler(error_type, _create_error_response)
    return app


@contextmanager
def open_review_server(review: ReviewSession, port: int, tile_url: str) -> Iterator[tuple[str, Callable[[], None]]]:
    """Bind the server; yield its URL and a function that serves requests until interrupted."""
    secret = secrets.token_urlsafe(18)
    app = create_app(review, secret, tile_url)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # Key repeat queues requests; this is expected.
    try:
        server: Any = waitress.create_server(
            app, host="127.0.0.1", port=port, threads=THREAD_COUNT, max_request_body_size=MAX_BODY_BYTES
        )
    except OSError as error:
        raise SetupError(f"cannot listen on port {port} ({error.strerror}); omit --port to use a free port") from None
    try:
        yield f"http://127.0.0.1:{server.effective_port}/{secret}/", server.run
    finally:
        server.close()
