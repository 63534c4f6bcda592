"""One table of who may do what, run through every way in."""

import json
import shlex

import paramiko
import pytest

from harness import Agent, Box, HttpError, ToolError
from harness.people import User, dial, listen_for_ssh

PASSWORD = "correct horse battery"
REFUSALS = ("forbidden", "not_found")
PEOPLE = {
    "admin": ["admin"],
    "operator": ["operator"],
    "viewer": ["viewer"],
    "lab-admin": ["admin", "--hosts", "lab"],
    "lab-operator": ["operator", "--hosts", "tag:lab"],
}
AGENTS = {"agent": [], "lab-agent": ["--hosts", "lab"]}
EVERYONE = {"local", *PEOPLE, *AGENTS}
ADMINS = {"local", "admin", "lab-admin"}
OPERATORS = ADMINS | {"operator", "lab-operator"}
LAB_ONLY = {"lab-admin", "lab-operator", "lab-agent"}

# What is tried, on which host, and who succeeds. A rule lets agents run the command.
SCENARIOS = [
    ("see", "lab", EVERYONE),
    ("see", "core", EVERYONE - LAB_ONLY),
    ("read", "lab", EVERYONE),
    ("read", "core", EVERYONE - LAB_ONLY),
    ("read", "private", EVERYONE - LAB_ONLY - {"agent"}),
    ("run", "lab", EVERYONE - {"viewer"}),
    ("run", "core", EVERYONE - LAB_ONLY - {"viewer"}),
    ("approve", "lab", OPERATORS),
    ("approve", "core", OPERATORS - LAB_ONLY),
    ("store_secret", "lab", ADMINS),
    ("store_secret", "core", ADMINS - LAB_ONLY),
    ("add_user", "lab", ADMINS),
    ("add_user", "core", ADMINS - LAB_ONLY),
    ("add_agent", "lab", ADMINS),
    ("add_agent", "core", ADMINS - LAB_ONLY),
    ("read_audit", "lab", EVERYONE - set(AGENTS)),
    ("read_audit", "core", EVERYONE - set(AGENTS) - LAB_ONLY),
    ("open_port", "lab", OPERATORS),
    ("open_port", "core", OPERATORS - LAB_ONLY),
    ("jump", "lab-server", OPERATORS - {"lab-admin"}),
    ("jump", "core-server", OPERATORS - LAB_ONLY),
]


class CommandLine:
    """Each scenario is a method that says whether it was allowed. A way in that lacks one skips it."""

    def __init__(self, box, who):
        self.box, self.who = box, who

    def call(self, *words, input=""):
        return self.box.cli(*words, input=input, status=None)

    def allowed(self, *words, input=""):
        done = self.call("--json", *words, input=input)
        assert done.returncode == 0 or json.loads(done.stderr)["error"]["code"] in REFUSALS
        return done.returncode == 0

    def see(self, host):
        return host in [seen["name"] for seen in json.loads(self.call("hosts", "--json").stdout)]

    def read(self, host):
        return self.allowed("log", host)

    def run(self, host):
        return self.allowed("run", host, "show version")

    def approve(self, host):
        return approves(self.box, host, lambda request_id: self.allowed("approve", request_id))

    def store_secret(self, host):
        return self.allowed("secret", "set", host, "enable", input=PASSWORD)

    def add_user(self, host):
        return self.allowed("user", "add", f"cli-{self.who}-{host}", "--role", "viewer", "--hosts", host)

    def add_agent(self, host):
        return self.allowed("agent", "add", f"cli-{self.who}-{host}", "--hosts", host)

    def read_audit(self, host):
        return self.allowed("audit", "list", "--host", host)


class Ssh(CommandLine):
    def call(self, *words, input=""):
        return self.box.users[self.who].ssh(shlex.join(words), input=input, status=None)

    def forwards(self, target):
        done = self.box.users[self.who].ssh(options=["-W", target], status=None)
        return "administratively prohibited" not in done.stderr

    def open_port(self, host):
        return self.forwards(f"{host}:2217")

    def jump(self, host):
        return self.forwards(f"{host}:22")


class Web:
    def __init__(self, box, who):
        self.box, self.who, self.cookie = box, who, box.cookies[who]

    def call(self, method, path, **body):
        headers = {"Cookie": self.cookie, "Origin": self.box.url, "Content-Type": "application/json"}
        return self.box.http(method, f"/api{path}", None if method == "GET" else json.dumps(body), headers)

    def allowed(self, method, path, **body):
        response = self.call(method, path, **body)
        assert response.status < 300 or json.loads(response.text)["error"]["code"] in REFUSALS
        return response.status < 300

    def see(self, host):
        return f'"name":"{host}"' in self.call("GET", "/hosts").text

    def read(self, host):
        return self.allowed("GET", f"/recordings/{host}/text")

    def run(self, host):
        return self.allowed("POST", f"/hosts/{host}/run", command="show version")

    def approve(self, host):
        return approves(self.box, host, lambda request: self.allowed("POST", f"/requests/{request}/approve"))

    def store_secret(self, host):
        return self.allowed("PUT", f"/secrets/{host}", kind="enable", value=PASSWORD)

    def add_user(self, host):
        return self.allowed("POST", f"/users/web-{self.who}-{host}", hosts=[host])

    def add_agent(self, host):
        return self.allowed("POST", f"/agents/web-{self.who}-{host}", hosts=[host])

    def read_audit(self, host):
        return self.allowed("GET", f"/audit?host={host}")


def sign_in_on_the_web(box, name, password=PASSWORD):
    """Returns the cookie, if one is given."""
    credentials = json.dumps({"name": name, "password": password})
    headers = {"Origin": box.url, "Content-Type": "application/json"}
    return box.http("POST", "/api/session", credentials, headers).headers.get("Set-Cookie", "").split(";")[0]


class Mcp:
    def __init__(self, box, who):
        self.agent = box.agents[who]

    def allowed(self, tool, **arguments):
        try:
            return self.agent.call(tool, **arguments)
        except ToolError as error:
            assert "There is no host" in str(error)
            return False

    def see(self, host):
        return host in [seen["name"] for seen in self.agent.list_hosts()["hosts"]]

    def read(self, host):
        return bool(self.allowed("search_log", host=host, pattern="."))

    def run(self, host):
        result = self.allowed("execute_command", host=host, command="show version", reason="test")
        return bool(result) and self.agent.finish(result)["status"] == "done"


def approves(box, host, approve):
    asker = box.agents["agent"]
    request = asker.ask(host, "show clock")
    if not approve(request["request_id"]):
        box.cli("deny", request["request_id"])
    return asker.finish(request)["status"] == "done"


WAYS_IN = [(CommandLine, ["local"]), (Ssh, PEOPLE), (Web, PEOPLE), (Mcp, AGENTS)]


@pytest.fixture(scope="module")
def rack():
    with listen_for_ssh(Box()) as box:
        box.devices = {
            "lab": box.device("lab", tags=["lab"]),
            "core": box.device("core"),
            "private": box.device("private", agent_access="none"),
        }
        for name in ("lab", "core"):
            box.config["hosts"][f"{name}-server"] = {"ssh": f"127.0.0.1:{box.free_port()}", "tags": [name]}
        box.rule("allow", commands=["show version"])
        box.start()
        box.users = {name: User(box, name, *rights, password=PASSWORD) for name, rights in PEOPLE.items()}
        box.agents = {name: box.agent(name, *limit) for name, limit in AGENTS.items()}
        box.cookies = {name: sign_in_on_the_web(box, name) for name in PEOPLE}
        yield box


@pytest.mark.parametrize(
    ("scenario", "host", "allowed"), SCENARIOS, ids=[f"{s}-{h}" for s, h, _ in SCENARIOS]
)
def test_every_way_in_gives_the_same_answer(rack, scenario, host, allowed):
    for way, callers in WAYS_IN:
        for who in callers if hasattr(way, scenario) else []:
            device = rack.devices.get(host)
            before = device and device.received
            assert getattr(way(rack, who), scenario)(host) == (who in allowed), f"{who} by {way.__name__}"
            assert who in allowed or before == (device and device.received)


def test_a_credential_opens_only_its_own_way_in(rack):
    token = rack.agents["agent"].token
    for theirs in [PASSWORD, rack.cookies["admin"].partition("=")[2]]:
        with pytest.raises(HttpError, match="401"):
            Agent(rack, theirs).list_hosts()
    assert rack.http("GET", "/api/hosts", headers={"Authorization": f"Bearer {token}"}).status == 401
    assert not sign_in_on_the_web(rack, "agent", token)
    with paramiko.Transport(dial(rack)) as client, pytest.raises(paramiko.AuthenticationException):
        client.connect(username="agent", password=token)
