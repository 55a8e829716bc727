"""Stores on loopback. Each gives a URL for a folder, its options, and a way to fail requests."""

import contextlib
import http.client
import json
import logging
import threading
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import pytest

from benchmarks.web_server import WebServer


class Proxy(WebServer):
    """Passes requests on to another server on loopback, but for those that `fault` answers."""

    def __init__(self, port):
        super().__init__(".")
        self._port = port

    def answer(self, request, handler):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._port)) as upstream:
            headers = {k: v for k, v in handler.headers.items() if k.lower() != "expect"}
            upstream.request(request.method, request.target, handler.body, headers)
            response = upstream.getresponse()
            own = ("connection", "transfer-encoding", "server", "date")
            kept = {k.title(): v for k, v in response.getheaders() if k.lower() not in own}
            body = response.read().replace(b":%d/" % self._port, b":%d/" % self.server_port)
            if request.method != "HEAD":
                kept.pop("Content-Length", None)
            return response.status, kept, body


class S3(WebServer):
    """moto's S3. Its own server takes twice as long, with a new connection for each request."""

    def __init__(self):
        self._app = pytest.importorskip("moto.server").create_backend_app("s3")
        self._app.debug, self._lock = False, threading.Lock()
        self._answers = {}  # To the reads since the last change, most of which are made again.
        super().__init__(".")

    def answer(self, request, handler):
        with self._lock:
            if request.method not in ("GET", "HEAD"):
                self._answers.clear()
                return self._ask_moto(request, handler)
            key = request, handler.headers["If-Match"]
            if key not in self._answers:
                self._answers[key] = self._ask_moto(request, handler)
            return self._answers[key]

    def _ask_moto(self, request, handler):
        from werkzeug.test import EnvironBuilder, run_wsgi_app

        path, _, query = request.target.partition("?")
        given = {"method": request.method, "headers": handler.headers.items(), "data": handler.body}
        environ = EnvironBuilder(path, self.url, query, **given).get_environ()
        body, status, headers = run_wsgi_app(self._app, environ, buffered=True)
        return int(status[:3]), {k.title(): v for k, v in headers}, b"".join(body)


@contextlib.contextmanager
def ftp_server(folder):
    """Yield a server with the user `me`, whose `fault` may answer a command with an error."""
    pytest.importorskip("pyftpdlib")
    from pyftpdlib import authorizers, handlers, ioloop, servers

    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())

    class Handler(handlers.FTPHandler):
        authorizer, auth_failed_timeout = authorizers.DummyAuthorizer(), 0

        def process_command(self, command, *arguments, **options):
            if server.fault(command):
                return self.respond("451 Try again.")
            return super().process_command(command, *arguments, **options)

    Handler.authorizer.add_user("me", "hunter2", str(folder), perm="elradfmwMT")
    server, is_over = (
        servers.FTPServer(("127.0.0.1", 0), Handler, ioloop.IOLoop()),
        threading.Event(),
    )
    server.fault, server.url = (
        lambda command: None,
        f"ftp://me:hunter2@127.0.0.1:{server.address[1]}",
    )

    def serve():
        while not is_over.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    (thread := threading.Thread(target=serve, daemon=True)).start()
    try:
        yield server
    finally:
        is_over.set()
        thread.join()


class Hub(WebServer):
    """The part of the Hugging Face Hub's API that reading needs, for the dataset `us/data`."""

    def answer(self, request, handler):
        path = unquote(urlsplit(request.target).path)
        if "/resolve/main/" in path:
            return super().answer(request._replace(target=path.partition("/main")[2]), handler)
        if "/tree/main" in path:
            folder = self.folder / path.partition("/tree/main")[2].lstrip("/")
            if not folder.is_dir():
                return 404, {"X-Error-Code": "EntryNotFound"}, b""
            found = [self._entry(each) for each in folder.iterdir()]
        elif "/paths-info/" in path:
            files = (self.folder / name for name in parse_qs(handler.body.decode())["paths"])
            found = [self._entry(file) for file in files if file.exists()]
        else:
            found = {"id": "us/data"}
        return 200, {"Content-Type": "application/json"}, json.dumps(found).encode()

    def _entry(self, file: Path):
        status, kind = file.stat(), "directory" if file.is_dir() else "file"
        name = file.relative_to(self.folder).as_posix()
        return {"type": kind, "path": name, "size": status.st_size, "oid": str(status.st_mtime_ns)}
