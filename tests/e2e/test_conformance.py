"""The MCP project's conformance suite: the scenarios that need none of its own fixture tools."""

import contextlib
import http.server
import os
import subprocess
import threading

import pytest

from harness import ROOT

SCENARIOS = {
    "2025-06-18": ["server-initialize", "ping", "tools-list", "resources-list", "prompts-list"],
    "2025-11-25": ["server-initialize", "ping", "tools-list", "dns-rebinding-protection"],
    "2026-07-28": [
        "tools-list",
        "resources-list",
        "prompts-list",
        "dns-rebinding-protection",
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
    ],
}


@contextlib.contextmanager
def token_adding_proxy(box, token):
    """The suite cannot send a token. Every header of its own, Host included, passes unchanged."""

    class Proxy(http.server.BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.headers["Authorization"] = f"Bearer {token}"
            response = box.http(self.command, self.path, body, self.headers)
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                if name.lower() not in ("transfer-encoding", "connection"):
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.text.encode())

        do_GET = do_POST = do_DELETE = forward

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


@pytest.mark.parametrize("revision, scenario", [(r, s) for r, names in SCENARIOS.items() for s in names])
def test_the_scenario_passes(box, revision, scenario):
    tools = ROOT / "node_modules/.bin"
    with token_adding_proxy(box.start(), box.agent().token) as url:
        arguments = ["server", "--url", url, "--scenario", scenario, "--spec-version", revision]
        run = subprocess.run(
            [tools / "node", tools / "conformance", *arguments],
            cwd=box.dir,
            env={"PATH": os.environ["PATH"], "NO_COLOR": "1"},
            capture_output=True,
            text=True,
        )
    print(run.stdout, run.stderr)
    assert run.returncode == 0
    assert "SUCCESS" in run.stdout and " 0 failed, 0 warnings" in run.stdout
