"""A model that answers Chat Completions from a function, for the benchmarks and for .ci/checks."""

import json
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Message = dict[str, Any]
# Text, or the name and the arguments of each tool call.
Answer = str | list[tuple[str, Any]]


class Server(ThreadingHTTPServer):
    request_queue_size = 64


def encode(answer: Answer, is_stream: bool) -> bytes:
    message: Message = {"role": "assistant"}
    if isinstance(answer, str):
        message["content"] = answer
    else:
        functions = [{"name": name, "arguments": json.dumps(arguments)} for name, arguments in answer]
        message["tool_calls"] = [
            {"index": at, "id": f"call_{at}", "type": "function", "function": it} for at, it in enumerate(functions)
        ]
    reason = "stop" if isinstance(answer, str) else "tool_calls"
    text = json.dumps(
        {"choices": [{"index": 0, "delta" if is_stream else "message": message, "finish_reason": reason}]}
    )
    return (f"data: {text}\n\ndata: [DONE]\n\n" if is_stream else text).encode()


def start(answer: Callable[[Message], Answer]) -> str:
    """Answers the last message of each request until the program ends. Returns the endpoint."""

    class Model(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            is_stream = bool(request.get("stream"))
            body = encode(answer(request["messages"][-1]), is_stream)
            self.send_response(200)
            self.send_header("content-type", "text/event-stream" if is_stream else "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    server = Server(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/v1"
