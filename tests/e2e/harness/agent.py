"""A minimal MCP client: one HTTP request for each call, so it is safe to share between threads."""

import functools
import itertools
import json

from .waiting import eventually

REVISIONS = ["2025-06-18", "2025-11-25", "2026-07-28"]


class HttpError(Exception):
    def __init__(self, response):
        super().__init__(f"{response.status}: {response.text}")
        self.status = response.status


class RpcError(Exception):
    pass


class ToolError(Exception):
    pass


class Agent:
    """Each tool is a method that returns the structured result, or raises ToolError with the text:

    agent.execute_command(host="sw1", command="show version", reason="test", wait_ms=0)
    """

    def __init__(self, box, token, revision=REVISIONS[-1], **details):
        self.box, self.token, self.revision = box, token, revision
        # The rest of what `agent add --json` printed.
        self.details = details
        self.notifications = []
        self._ids = itertools.count(1)

    def __getattr__(self, tool):
        if tool.startswith("_"):
            raise AttributeError(tool)
        return functools.partial(self.call, tool)

    def ask(self, host, command, **more):
        """Submits a command, and returns without waiting for it."""
        return self.execute_command(
            **{"host": host, "command": command, "reason": "test", "wait_ms": 0, **more}
        )

    def finish(self, request):
        """Waits until a request, given as a result or an id, is neither pending nor running."""
        request_id = request["request_id"] if isinstance(request, dict) else request

        def ended():
            result = self.get_request(request_id=request_id, wait_ms=5000)
            return result["status"] not in ("pending", "running") and result

        return eventually(ended, f"request {request_id} to end")

    def run(self, host, command, **more):
        """Asks, approves from the command line if a person is needed, and returns the final result."""
        request = self.ask(host, command, **more)
        if request["status"] == "pending":
            self.box.cli("approve", request["request_id"])
        return self.finish(request)

    def call(self, tool, /, **arguments):
        result = self.rpc("tools/call", {"name": tool, "arguments": arguments})
        text = "".join(block["text"] for block in result["content"])
        if result.get("isError"):
            raise ToolError(text)
        assert json.loads(text) == result["structuredContent"]
        return result["structuredContent"]

    def rpc(self, method, params=None):
        message, headers = self.envelope(method, params)
        response = self.box.http("POST", "/mcp", json.dumps(message), headers)
        if response.headers.get_content_type() == "text/event-stream":
            events = [line[5:].strip() for line in response.text.split("\n") if line.startswith("data:")]
            *notifications, answer = map(json.loads, filter(None, events))
            self.notifications += notifications
        elif response.headers.get_content_type() == "application/json":
            answer = json.loads(response.text)
        else:
            raise HttpError(response)
        if "error" in answer:
            raise RpcError(answer["error"])
        return answer["result"]

    def envelope(self, method, params=None):
        """The JSON-RPC request and the HTTP headers that this agent's revision calls for."""
        params = dict(params or {})
        headers = {
            "Authorization": f"Bearer {self.token}",
            "Accept": "application/json, text/event-stream",
            "Content-Type": "application/json",
            "MCP-Protocol-Version": self.revision,
        }
        if self.revision >= "2026-07-28":
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": self.revision,
                "io.modelcontextprotocol/clientInfo": {"name": "tests", "version": "1"},
                "io.modelcontextprotocol/clientCapabilities": {},
                **params.get("_meta", {}),
            }
            headers["Mcp-Method"] = method
            if "name" in params:
                headers["Mcp-Name"] = params["name"]
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}, headers
