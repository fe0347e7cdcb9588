"""Loopback stubs for outside services and the model."""

import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    at: float
    method: str
    path: str
    headers: dict
    body: object

    @property
    def query(self):
        return dict(parse_qsl(urlsplit(self.path).query))


class Server(ThreadingHTTPServer):
    """Records requests. It sends the (status, body, headers) queued in `replies`, and then `answer`s."""

    request_queue_size = 256

    def __init__(self, tls=None, host="127.0.0.1"):
        super().__init__((host, 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.requests = []
        self.replies = []
        self.body = {}
        # A (status, body, headers) for each path, or a function of the request that gives one.
        self.routes = {}
        self.address = f"{host}:{self.server_port}"
        self.url = f"http://{self.address}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_bind(self):
        """Without looking up the host's name."""
        TCPServer.server_bind(self)
        self.server_port = self.server_address[1]

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""

    def reply(self, request):
        if route := self.routes.get(request.path.partition("?")[0]):
            return route(request) if callable(route) else route
        if refusal := self.refusal(request):
            return 400, {"error": {"message": refusal}}, {}
        return 200, self.answer(request), {}

    def refusal(self, request):
        return None

    def answer(self, request):
        return self.body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(raw) < length:
            raise ConnectionError("The client was killed midway.")
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = json.loads(raw) if raw and "json" in headers.get("content-type", "") else raw
        request = Request(time.time(), self.command, self.path, headers, body)
        self.server.requests.append(request)
        queued = self.server.replies
        status, body, headers = queued.pop(0) if queued else self.server.reply(request)
        kind = {str: "text/event-stream", bytes: "text/html"}.get(type(body), "application/json")
        body = body if isinstance(body, str | bytes) else json.dumps(body)
        data = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_PATCH = do_DELETE = do_POST

    def log_message(self, *_):
        pass


def create_tool_call(tool, /, **arguments):
    return {"name": tool, "arguments": json.dumps(arguments)}


def create_error(status, message, headers=None, **fields):
    """Return a stub reply in the error format that OpenAI and Anthropic share."""
    return status, {"type": "error", "error": {"message": message} | fields}, headers or {}


def create_completion(content="A stub answer.", finish_reason="stop", usage=None, **message_fields):
    """Return a stub reply in the Chat Completions format. `usage` is merged into the default."""
    message = {"role": "assistant", "content": content} | message_fields
    body = {"id": "1", "object": "chat.completion", "created": 1, "model": "stub"}
    body["choices"] = [{"index": 0, "finish_reason": finish_reason, "message": message}]
    body["usage"] = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100} | (usage or {})
    return 200, body, {}


class Model(Server):
    """Speaks the OpenAI, Anthropic and Google protocols, and always uses 1,000 tokens in and 100 out.

    In OpenAI's, each conversation gets the steps of `script` in turn, each a call or a list, and then `text`.
    """

    text = "A stub answer."
    script = ()
    delay = 0

    def intercept(self, request):
        """A test may replace this to return a (status, body, headers), or None for the usual reply."""

    def reply(self, request):
        return self.intercept(request) or super().reply(request)

    @property
    def results(self):
        """What the tools returned, in the latest conversation."""
        return [m["content"] for m in self.requests[-1].body["messages"] if m["role"] == "tool"]

    @property
    def settings(self):
        return {"BOT0_MODEL": "local:stub", "BOT0_MODEL_BASE_URL": f"{self.url}/v1"}

    @property
    def prompts(self):
        return [request.body["messages"][-1]["content"] for request in self.requests]

    @property
    def instructions(self):
        return self.requests[-1].body["messages"][0]["content"]

    def answer(self, request):
        time.sleep(self.delay)
        if "/messages" in request.path:
            return self._build_anthropic_reply(request.body)
        if request.path.endswith("/responses"):
            text = {"type": "output_text", "text": self.text, "annotations": []}
            message = {
                "type": "message",
                "id": "1",
                "role": "assistant",
                "status": "completed",
                "content": [text],
            }
            usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
            reply = {"id": "1", "object": "response", "created_at": 1, "status": "completed", "usage": usage}
            return reply | {"model": request.body["model"], "output": [message]}
        if "generateContent" in request.path:
            return {
                "candidates": [
                    {"content": {"role": "model", "parts": [{"text": self.text}]}, "finishReason": "STOP"}
                ],
                "usageMetadata": {
                    "promptTokenCount": 1000,
                    "candidatesTokenCount": 100,
                    "totalTokenCount": 1100,
                },
            }
        completion = {
            "id": "1",
            "object": "chat.completion",
            "created": 1,
            "model": request.body["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": self._build_message(request.body)}],
            "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100},
        }
        return self._to_stream(completion) if request.body.get("stream") else completion

    def _to_stream(self, completion):
        message = completion["choices"][0]["message"]
        deltas = [{"content": letter} for letter in message.get("content", "")]
        deltas += [
            {"tool_calls": [one | {"index": n}]} for n, one in enumerate(message.get("tool_calls", []))
        ]
        chunks = [{"choices": [{"index": 0, "delta": delta}], "usage": None} for delta in deltas]
        chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
        return "".join(f"data: {json.dumps(completion | chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"

    def _build_message(self, body):
        script = self.script(body) if callable(self.script) else self.script
        step_index = sum("tool_calls" in message for message in body["messages"])
        if step_index >= len(script):
            return {"role": "assistant", "content": self.text}
        step = script[step_index]
        # Like some real models, it uses the same ids at every step.
        calls = [
            {"id": f"call_{number}", "type": "function", "function": function}
            for number, function in enumerate(step if isinstance(step, list) else [step])
        ]
        return {"role": "assistant", "tool_calls": calls}

    def _build_anthropic_reply(self, body):
        usage = {"input_tokens": 1000, "output_tokens": 100}
        message = {"id": "1", "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
        if not body.get("stream"):
            return message | {"content": [{"type": "text", "text": self.text}], "stop_reason": "end_turn"}
        events = [
            {"type": "message_start", "message": message | {"content": []}},
            {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": self.text}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        ]
        return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
