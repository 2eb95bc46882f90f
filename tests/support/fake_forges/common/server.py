"""The HTTP server in front of a fake."""

import json
import threading
import time
import traceback
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from common.site import Site
from common.web import Refusal, Request, Response


def answer(site: Site, request: Request) -> tuple[Response, bytes]:
    is_control = request.path.startswith("/_fake/")
    with site.lock:
        arrived = time.time()
        try:
            response = site.control(request) if is_control else site.handle(request)
        except Refusal as refusal:
            response = refusal.response
        except Exception:
            site.violation(request, traceback.format_exc(limit=-4))
            response = Response(500, {"message": "the fake crashed: see /_fake/violations"})
        if not is_control:
            site.calls.append(
                {"call": str(request), "status": response.status, "account": request.account, "at": arrived}
            )
        if response.body is None or isinstance(response.body, bytes):
            return response, response.body or b""
        response.headers.setdefault("Content-Type", "application/json; charset=utf-8")
        return response, json.dumps(response.body).encode()


def serve(site: Site) -> None:
    """Serves in the background, and sets `site.url`."""

    class Connection(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            # Tests cut connections and kill callers.
            with suppress(ConnectionError):
                super().handle()

        def read_exactly(self, size: int) -> bytes:
            data = self.rfile.read(size)
            if len(data) < size:
                raise ConnectionError
            return data

        def read_body(self) -> bytes:
            if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
                return self.read_exactly(int(self.headers.get("Content-Length", 0)))
            chunks = []
            while size := int(self.rfile.readline().split(b";")[0].strip() or b"0", 16):
                chunks.append(self.read_exactly(size + 2)[:-2])
            self.read_exactly(2)
            return b"".join(chunks)

        def respond(self) -> None:
            # A whole address, if we are asked as a proxy.
            target = urlsplit(self.path)
            headers = {name.lower(): value for name, value in self.headers.items()}
            request = Request(self.command, target.path, target.query, headers, self.read_body())
            response, body = answer(site, request)
            self.send_response(response.status)
            for name, value in response.headers.items():
                self.send_header(name, value)
            if response.status not in (204, 304):
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond

        def log_message(self, format: str, *args: object) -> None:
            pass

    ThreadingHTTPServer.request_queue_size = 256
    server = ThreadingHTTPServer(("127.0.0.1", 0), Connection)
    site.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
