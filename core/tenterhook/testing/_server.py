"""A loopback HTTP server for the scripted model."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tenterhook.testing._wire import Response


@contextmanager
def serve(respond: Callable[[str, bytes], Response]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):  # an interrupted client hangs up
                super().handle()

        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = respond(urlsplit(self.path).path, body)
            data = b"".join(response.chunks)
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            # A body shorter than promised is how the client tells a cut from a clean end.
            self.send_header("content-length", str(len(data) + response.cut))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(data)
            if response.cut:
                self.close_connection = True

        do_GET = do_HEAD = do_POST  # noqa: N815

        def log_message(self, format: str, *args: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
