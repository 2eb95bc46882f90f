"""Sends webhooks in order, each once, after the call that caused it has stored its state."""

import http.client
import queue
import threading
from collections.abc import Callable
from urllib.parse import urlsplit

from common.site import Site

# Is told the status of the answer, or 0 if none came.
Report = Callable[[int], None]


class Sender:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.waiting: queue.SimpleQueue[tuple[str, dict[str, str], bytes, Report | None]] = (
            queue.SimpleQueue()
        )
        threading.Thread(target=self.run, daemon=True).start()

    def send(self, url: str, headers: dict[str, str], body: bytes, report: Report | None = None) -> None:
        self.waiting.put((url, headers, body, report))

    def run(self) -> None:
        while True:
            url, headers, body, report = self.waiting.get()
            with self.site.lock:
                target = urlsplit(url)
            # Tests name public addresses that are not theirs.
            if target.hostname not in ("127.0.0.1", "localhost", "::1"):
                continue
            connection, status = http.client.HTTPConnection(target.netloc, timeout=60), 0
            try:
                path = (target.path or "/") + (f"?{target.query}" if target.query else "")
                connection.request("POST", path, body, headers)
                response = connection.getresponse()
                status = response.status
                response.read()
            except (OSError, http.client.HTTPException):
                pass  # No forge sends it again by itself.
            finally:
                connection.close()
            if report:
                report(status)
