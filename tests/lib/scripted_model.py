"""A model server that answers each agent with a script of tool calls, in that agent's protocol."""

import http.server
import json
import threading


def responses(request, calls):
    """OpenAI's Responses API. Returns the tools' outputs so far, and the events to send."""
    outputs = [item["output"] for item in request["input"] if item.get("type", "").endswith("call_output")]
    item = dict(type="message", role="assistant", content=[dict(type="output_text", text="done")])
    if request.get("tools") and len(outputs) < len(calls):
        name, arguments = calls[len(outputs)]
        item = dict(type="function_call", call_id=f"c{len(outputs)}", name=name, arguments=json.dumps(arguments))
    return outputs, [dict(type="response.created", response=dict(id="r")),
                     dict(type="response.output_item.done", item=item),
                     dict(type="response.completed", response=dict(id="r"))]


def messages(request, calls):
    """Anthropic's Messages API."""
    outputs = [block["content"] for message in request["messages"] for block in message["content"]
               if isinstance(block, dict) and block["type"] == "tool_result"]
    block, delta, reason = dict(type="text", text=""), dict(type="text_delta", text="done"), "end_turn"
    if request.get("tools") and len(outputs) < len(calls):
        name, arguments = calls[len(outputs)]
        block, reason = dict(type="tool_use", id=f"toolu_{len(outputs)}", name=name, input={}), "tool_use"
        delta = dict(type="input_json_delta", partial_json=json.dumps(arguments))
    usage = dict(input_tokens=1, output_tokens=1)
    message = dict(id=f"msg_{len(outputs)}", type="message", role="assistant", model=request["model"],
                   content=[], usage=usage)
    return outputs, [dict(type="message_start", message=message),
                     dict(type="content_block_start", index=0, content_block=block),
                     dict(type="content_block_delta", index=0, delta=delta), dict(type="content_block_stop", index=0),
                     dict(type="message_delta", delta=dict(stop_reason=reason), usage=usage), dict(type="message_stop")]


def contents(request, calls):
    """Google's Gemini API."""
    outputs = [part["functionResponse"]["response"] for content in request["contents"] for part in content["parts"]
               if "functionResponse" in part]
    part = dict(text="done")
    if len(outputs) < len(calls):
        name, arguments = calls[len(outputs)]
        part = dict(functionCall=dict(name=name, args=arguments))
    return outputs, [dict(candidates=[dict(content=dict(role="model", parts=[part]), finishReason="STOP")])]


class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        protocol = responses if "input" in request else messages if "messages" in request else contents
        outputs, events = protocol(request, self.server.calls)
        self.server.outputs = max(self.server.outputs, [str(output) for output in outputs], key=len)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *arguments):
        pass


class Model(http.server.ThreadingHTTPServer):
    """`calls` are (tool, arguments). `outputs` is what the agent said came of each."""

    def __init__(self, *calls):
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls, self.outputs, self.requests = calls, [], []
        self.url, self.entry = f"http://127.0.0.1:{self.server_port}", f"localhost:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()
