"""TCP ports on 127.0.0.1, and an HTTP client."""

import http.client
import socket
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from support.runner import add_cleanup
from support.wait import TIMEOUT_S


class HttpResponse(NamedTuple):
    status: int
    text: str
    headers: http.client.HTTPMessage


def reserve_port() -> int:
    """Returns an unused port, on which a server that sets SO_REUSEADDR can listen.

    A socket stays bound to it, without listening, until the current cleanup scope ends, so the
    kernel gives it to no other test.
    """
    reservation = socket.socket()
    add_cleanup(reservation.close)
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return int(reservation.getsockname()[1])


def is_port_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def send_http_request(url: str, body: str | bytes | None = None,
                      headers: Mapping[str, str] | None = None,
                      method: str | None = None) -> HttpResponse:
    """Makes one request, without a proxy. `method` defaults to GET, or to POST with a `body`."""
    parts = urlsplit(url)
    target = url.partition(parts.netloc)[2] or "/"
    connection = http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT_S)
    try:
        connection.request(method or ("GET" if body is None else "POST"), target, body,
                           headers or {})
        response = connection.getresponse()
        return HttpResponse(response.status, response.read().decode(), response.headers)
    finally:
        connection.close()
