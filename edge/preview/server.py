"""The preview's HTTP server. It handles only GET requests, and the token is the first segment of every path."""

import ipaddress
import logging
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import flask
import waitress

from crackgauge_core.errors import SetupError
from edge.config import Config, PreviewConfig
from edge.doctor.camera_checks import REGION_NAMES
from edge.preview.session import PreviewSession, Response

STATIC_DIRECTORY = Path(__file__).parent / "static"
THREAD_COUNT = 24  # A page holds up to six requests open, each waiting for its next image.
MIN_TOKEN_LENGTH = 16
TOKEN_PLACEHOLDER = "TOKEN"
_TOKEN_PATTERN = re.compile(rf"[A-Za-z0-9_-]{{{MIN_TOKEN_LENGTH},}}")
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def validate_access(config: PreviewConfig) -> None:
    """These rules are not in the schema, because a mistake in them must not stop the daemon."""
    try:
        address = ipaddress.ip_address(config.host)
    except ValueError:
        raise SetupError(f"preview.host is {config.host!r}, not an IP address such as 127.0.0.1 or 0.0.0.0") from None
    remedy = "generate one with `openssl rand -hex 16`"
    if config.token is None and not address.is_loopback:
        raise SetupError(f"preview.host {config.host} is reachable from a network, so it needs preview.token; {remedy}")
    if config.token is not None and not _TOKEN_PATTERN.fullmatch(config.token):
        raise SetupError(f"preview.token must be at least {MIN_TOKEN_LENGTH} letters, digits, - or _; {remedy}")


def _format_host(config: PreviewConfig) -> str:
    return f"[{config.host}]" if ":" in config.host else config.host


def _authorize_request(config: PreviewConfig) -> None:
    request = flask.request
    if config.token:
        if not secrets.compare_digest(request.path.split("/")[1].encode(), config.token.encode()):
            flask.abort(HTTPStatus.FORBIDDEN, "Add preview.token to the URL, as in http://HOST:PORT/TOKEN/")
    elif re.sub(r":\d+$", "", request.host) not in ("localhost", _format_host(config)):  # Prevents DNS rebinding.
        flask.abort(HTTPStatus.FORBIDDEN, "Open the URL that crackgauge preview printed.")


def create_app(config: Config) -> flask.Flask:
    prefix = f"/{config.preview.token}" if config.preview.token else ""
    app = flask.Flask(__name__, static_folder=STATIC_DIRECTORY, static_url_path=f"{prefix}/static")
    session = PreviewSession(config)
    app.before_request(lambda: _authorize_request(config.preview))

    @app.after_request
    def add_security_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    @app.get(f"{prefix}/")
    def get_page() -> flask.Response:
        return app.send_static_file("preview.html")

    @app.get(f"{prefix}/state")
    def get_state() -> Response:
        return session.get_state()

    @app.get(f"{prefix}/live")
    def get_live_view() -> Response:
        region_index = flask.request.args.get("region", type=int)
        if region_index is not None and not 0 <= region_index < len(REGION_NAMES):
            flask.abort(HTTPStatus.BAD_REQUEST, f"region must be from 0 to {len(REGION_NAMES) - 1}")
        return session.get_live_view(flask.request.args.get("camera", ""), region_index)

    @app.get(f"{prefix}/measured")
    def get_measured_view() -> Response:
        return session.get_measured_view(flask.request.args.get("camera", ""))

    return app


@contextmanager
def open_preview_server(config: Config) -> Iterator[tuple[str, Callable[[], None]]]:
    """Bind the server; yield its URL and a function that serves requests until interrupted.

    The URL has a placeholder for the token, because it is written to the system's journal.
    """
    preview = config.preview
    validate_access(preview)
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server: Any = waitress.create_server(
            create_app(config), host=preview.host, port=preview.port, threads=THREAD_COUNT, max_request_body_size=1
        )
    except OSError as error:
        raise SetupError(
            f"cannot listen on {preview.host} port {preview.port} ({error.strerror}); "
            "check preview.host and preview.port, and whether the preview is already running"
        ) from None
    try:
        path = f"{TOKEN_PLACEHOLDER}/" if preview.token else ""
        yield f"http://{_format_host(preview)}:{server.effective_port}/{path}", server.run
    finally:
        server.close()
