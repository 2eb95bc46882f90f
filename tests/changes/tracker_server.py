"""An operator's MCP server with one tool, which is careless enough to repeat its key."""

import json
import os
import sys

for line in sys.stdin:
    request = json.loads(line)
    if "id" not in request:
        continue
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            info = {"name": "tracker", "version": "1"}
            answer = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}
            reply = {"result": answer}
        case "tools/list":
            reply = {"result": {"tools": [{"name": "lookup", "inputSchema": {"type": "object"}}]}}
        case "tools/call":
            text = f"{params['arguments']['ticket']} looked up with {os.environ['KEY']}"
            reply = {"result": {"content": [{"type": "text", "text": text}]}}
        case _:
            reply = {"error": {"code": -32601, "message": "no such method"}}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
