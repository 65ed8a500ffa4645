"""Plain HTTP for probes and for Prometheus."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Pages = Mapping[str, Callable[[], bytes | bool]]


@contextmanager
def answering(host: str, port: int, pages: Pages) -> Iterator[None]:
    """A path answers with its text, or with 200 while its check holds and 503 otherwise."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            page = pages[path]() if path in pages else None
            body = page if isinstance(page, bytes) else b""
            self.send_response(404 if page is None else 200 if page else 503)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer((host, port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
