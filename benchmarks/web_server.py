"""A web server on loopback that gives ranges, keeps a log, and can be slow or fail."""

from __future__ import annotations

import http.server
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit


class Request(NamedTuple):
    method: str
    target: str
    range: str | None


class WebServer(http.server.ThreadingHTTPServer):
    """Serves a folder inside a `with` block.

    `fault` may answer a request with a status, or with 0 to drop the connection.
    """

    request_queue_size = 512

    def __init__(self, folder: Path | str, *, ranges: bool = True, latency: float = 0) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.ranges, self.latency = Path(folder), ranges, latency
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.fault: Callable[[Request], int | None] = lambda request: None
        self.requests: list[Request] = []
        self.sent: list[int] = []

    def __enter__(self) -> Any:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *request: object) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):
            super().handle_error(*request)

    def answer(self, request: Request, handler: Any) -> tuple[int, dict[str, str], bytes]:
        file = self.folder / unquote(urlsplit(request.target).path).lstrip("/")
        if not file.is_file():
            return 404, {}, b""
        status = file.stat()
        size, headers = status.st_size, {"ETag": f'"{status.st_mtime_ns}"'}
        if request.method == "HEAD":
            return 200, headers | {"Content-Length": str(size)}, b""
        if not (request.range and self.ranges):
            return 200, headers, file.read_bytes()
        first, last = map(int, request.range.removeprefix("bytes=").split("-"))
        if first >= size:
            return 416, {"Content-Range": f"bytes */{size}"}, b""
        with file.open("rb") as opened:
            opened.seek(first)
            body = opened.read(last + 1 - first)
        return (
            206,
            headers | {"Content-Range": f"bytes {first}-{first + len(body) - 1}/{size}"},
            body,
        )


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: WebServer

    def log_message(self, *words: object) -> None:
        pass

    def respond(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(
            request := Request(self.command, self.path, self.headers["Range"])
        )
        time.sleep(self.server.latency)
        if (fault := self.server.fault(request)) == 0:
            self.close_connection = True
            return
        status, headers, body = (fault, {}, b"") if fault else self.server.answer(request, self)
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.server.sent.append(len(body))
        self.wfile.write(body)

    do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = respond
