#!/usr/bin/env python3
"""A private package registry on loopback, for the tests and the demo.

Each part takes the token only in the form that is usual for its kind:

    /npm/     the dependencies of the sample project on npm       Bearer TOKEN
    /python/  those of the one on Python, with `simple/` below    Basic, as the password of `__token__`
    /cargo/   those of the one on Cargo, as a sparse index        TOKEN
    /go/      the module example.com/greeting                     Bearer TOKEN
    /maven/   the parent POM com.example:parent:1                 Basic, as the password of `deploy`

With an empty token it is a public registry, and asks for none.
FOLDER gets `authority.pem`, which signed the server's certificate, and `requests.log`.
The first line on stdout is the address.
"""

from __future__ import annotations

import argparse
import base64
import io
import mimetypes
import ssl
import subprocess
import sys
import traceback
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

TOOLS = Path(__file__).resolve().parents[2] / ".tools"
GO_MOD = b"module example.com/greeting\n\ngo 1.20\n"
PARENT_POM = (
    b"<project><modelVersion>4.0.0</modelVersion><groupId>com.example</groupId><artifactId>parent</artifactId>"
    b"<version>1</version><packaging>pom</packaging><name>From the registry</name></project>"
)


def go_module() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("example.com/greeting@v1.0.0/go.mod", GO_MOD)
        archive.writestr("example.com/greeting@v1.0.0/greeting.go", "package greeting\n")
    return packed.getvalue()


MADE_UP = {
    "/go/example.com/greeting/@v/list": b"v1.0.0\n",
    "/go/example.com/greeting/@v/v1.0.0.info": b'{"Version": "v1.0.0"}',
    "/go/example.com/greeting/@v/v1.0.0.mod": GO_MOD,
    "/go/example.com/greeting/@v/v1.0.0.zip": go_module(),
    "/maven/com/example/parent/1/parent-1.pom": PARENT_POM,
}


class Registry(ThreadingHTTPServer):
    request_queue_size = 128
    log: Path
    scheme: str
    token: str

    def handle_error(self, request: object, client_address: object) -> None:
        # A client may hang up, or refuse the certificate.
        if not isinstance(sys.exc_info()[1], OSError):
            traceback.print_exc()

    def authorization(self, part: str) -> str:
        if user := {"python": "__token__", "maven": "deploy"}.get(part):
            return "Basic " + base64.b64encode(f"{user}:{self.token}".encode()).decode()
        return self.token if part == "cargo" else f"Bearer {self.token}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Registry

    def do_GET(self) -> None:
        path = unquote(urlsplit(self.path).path)
        part, _, rest = path.removeprefix("/").partition("/")
        place = TOOLS / f"sample-{part}" / "packages" / rest
        file = next(
            (each for each in (place, place / "index.json", place / "index.html") if each.is_file()), None
        )
        if self.server.token and self.headers["Authorization"] != self.server.authorization(part):
            self.answer(401, b"sign in first\n")
        elif path in MADE_UP:
            self.answer(200, MADE_UP[path])
        elif not file or ".." in path:
            self.answer(404, b"no such package\n")
        elif file.suffix in (".json", ".html"):
            url = f"{self.server.scheme}://{self.headers['Host']}/{part}/"
            self.answer(
                200, file.read_text().replace("@URL@", url).encode(), mimetypes.types_map[file.suffix]
            )
        else:
            self.answer(200, file.read_bytes())

    do_HEAD = do_GET

    def answer(self, status: int, body: bytes, kind: str = "application/octet-stream") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        with self.server.log.open("a") as log:
            log.write(f"{self.command} {self.path} {int(code)}\n")


def tls(folder: Path) -> ssl.SSLContext:
    def certify(name: str, *options: str) -> None:
        command = [
            "openssl",
            "req",
            "-x509",
            "-nodes",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:P-256",
        ]
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run([*command, *files, *options], cwd=folder, check=True, capture_output=True)

    certify("authority")
    names = "subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:packages.example.com"
    signed = ["-CA", "authority.pem", "-CAkey", "authority.key"]
    certify("server", *signed, "-addext", names, "-addext", "basicConstraints=critical,CA:FALSE")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem", folder / "server.key")
    return context


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="has the token in the file `token`")
    parser.add_argument("--scheme", choices=["https", "http"], default="https")
    options = parser.parse_args()
    server = Registry(("127.0.0.1", 0), Handler)
    server.log, server.scheme = options.folder / "requests.log", options.scheme
    server.token = (options.folder / "token").read_text().strip()
    server.log.touch()
    if options.scheme == "https":
        context = tls(options.folder)
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    print(f"{options.scheme}://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
