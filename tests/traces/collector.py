"""An OTLP collector on loopback: `collector.py http|grpc LOG`.

It decodes with OpenTelemetry's own message types, and appends a line of JSON to LOG for each span.
The first line on stdout is its address.
"""

import gzip
import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

PROTOCOL, LOG = sys.argv[1:]
WRITING = threading.Lock()


def values(attributes):
    return {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in attributes}


def record(request, headers):
    lines = [
        {
            "trace": span.trace_id.hex(),
            "id": span.span_id.hex(),
            "parent": span.parent_span_id.hex(),
            "state": span.trace_state,
            "name": span.name,
            "kind": span.SpanKind.Name(span.kind),
            "start": span.start_time_unix_nano,
            "end": span.end_time_unix_nano,
            "failed": span.status.code == span.status.STATUS_CODE_ERROR,
            "links": [link.trace_id.hex() for link in span.links],
            "attributes": values(span.attributes),
            "resource": values(group.resource.attributes),
            "headers": {name.lower(): value for name, value in headers},
            "everything": f"{group.resource}{scope.scope}{span}",
        }
        for group in request.resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]
    with WRITING, open(LOG, "a") as log:
        log.writelines(json.dumps(line) + "\n" for line in lines)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        if (self.path, self.headers["content-type"]) != ("/v1/traces", "application/x-protobuf"):
            return self.send_error(404)
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        record(ExportTraceServiceRequest.FromString(body), self.headers.items())
        self.send_response(200)
        self.send_header("content-type", "application/x-protobuf")
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


def serve_http():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


def serve_grpc():
    import grpc
    from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

    class Traces(service.TraceServiceServicer):
        def Export(self, request, context):
            record(request, context.invocation_metadata())
            return ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(2))
    service.add_TraceServiceServicer_to_server(Traces(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"http://127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


{"http": serve_http, "grpc": serve_grpc}[PROTOCOL]()
