"""Inventory, stored configurations, events and webhooks, on scripted and recorded devices."""

import contextlib
import http.server
import json
import os
import socket
import ssl
import subprocess
import threading
import time

import jsonschema
import pytest

from harness import PATIENCE, ToolError, eventually
from harness.consoles import Terminal
from test_consoles_recordings import FOLDER, RECORDINGS, Replay, load
from test_jobs import approved, undone

VERSION = "Cisco IOS Software, Test Software, Version 15.2(7)E\nsw uptime is 1 day\nProcessor board ID X1"
CONFIG = "Current configuration : 9 bytes\n!\nhostname sw\nsnmp-server community hidden-word RO\nend"
CDP = "Device ID: sw2.example.net\nPlatform: x\nInterface: Gi0/1,  Port ID (outgoing port): Gi0/2"


def switch(box, name, **replies):
    return box.device(name, {"show version": VERSION, "show running-config": CONFIG, **replies})


def test_one_hosts_failure_spoils_no_other_and_a_denied_read_is_not_sent(box):
    first = switch(box, "sw1", **{"show cdp neighbors detail": CDP})
    switch(box, "sw2", **{"show running-config": CONFIG.removesuffix("end")})
    box.config["hosts"]["gone"] = {"serial": str(box.dir / "unplugged")}
    box.rule("deny", commands=["show lldp*"])
    agent = box.start().agent()
    result = approved(agent, "collect_inventory", hosts=["*"])
    gone, sw1, sw2 = result["inventory"]
    assert result["status"] == "done" and "offline" in gone["error"]
    assert (sw1["platform"], sw1["serial"], sw1["config_version"]) == ("cisco-ios", "X1", 1)
    assert sw2["config_version"] is None and "incomplete" in sw2["problems"][-1]
    assert not any("lldp" in command for command in first.commands)
    assert '["sw2.example.net"]' in box.cli("inventory", "--stored").stdout

    tools = {tool["name"]: tool["outputSchema"] for tool in agent.rpc("tools/list")["tools"]}
    config = agent.get_config(host="sw1")
    for tool, answer in [
        ("collect_inventory", result),
        ("get_config", config),
        ("get_events", agent.get_events()),
    ]:
        jsonschema.validate(answer, tools[tool])
    assert box.json("config", "show", "sw1")["config"] == CONFIG + "\n" and "hidden-word" not in str(config)

    agent.revision = "2025-11-25"
    texts = {
        it["uri"]: agent.rpc("resources/read", {"uri": it["uri"]})["contents"][0]["text"]
        for it in agent.rpc("resources/list")["resources"]
    }
    assert "```mermaid" in texts["portcullis://inventory"] and "hidden-word" not in str(texts)
    assert (
        "hostname sw" in texts["portcullis://config/sw1"] and "hostname sw" in texts["portcullis://log/sw1"]
    )
    assert "no wifi" in str(
        agent.rpc("prompts/get", {"name": "triage_outage", "arguments": {"symptom": "no wifi"}})
    )


def configurable(box, **effects):
    """An IOS switch on which `lldp run` is a change. Each of `effects` is what a further command does."""
    state = {"config": CONFIG}

    def does(prompt=None, config=None, output=""):
        def reply(device):
            device.prompt, state["config"] = prompt or device.prompt, config or state["config"]
            return output

        return reply

    effects = {
        "configure terminal": {"prompt": "sw1(config)#"},
        "lldp run": {"config": CONFIG.replace("end", "lldp run\nend")},
        "end": {"prompt": "sw1#"},
        **effects,
    }
    replies = {command: does(**effect) for command, effect in effects.items()}
    return box.device(
        "sw1", {"show running-config": lambda _: state["config"], **replies}, profile="cisco-ios"
    )


ROLLBACK = {
    "configure terminal revert timer 8": {"prompt": "sw1(config)#"},
    "configure revert now": {"config": CONFIG},
    "configure confirm": {},
}


def alarms(box):
    return " ".join(box.json("status")["alarms"])


def test_an_undo_waits_while_the_console_is_in_a_session_on_another_device(box):
    device = configurable(box, **ROLLBACK, **{"telnet sw2": {"prompt": "sw2#"}})
    agent = box.start().agent()
    change = approved(agent, "apply_change", host="sw1", lines=["lldp run"])
    agent.run("sw1", "telnet sw2")
    assert agent.cancel_request(request_id=change["request_id"])["change"]["state"] == "undo_due"
    eventually(lambda: "on another device" in alarms(box), "an alarm")
    assert "another device" in approved(agent, "collect_inventory", hosts=["sw1"])["inventory"][0]["error"]
    assert device.commands[-1] == "telnet sw2"
    device.prompt = "sw1#"
    device.say("\n[Connection to sw2 closed by foreign host]\nsw1#")
    assert undone(box, change)["config_matches"]


def test_a_person_at_the_console_can_keep_a_change_whose_undo_is_due(box):
    device = configurable(box, **ROLLBACK)
    agent = box.start().agent()
    change = approved(agent, "apply_change", host="sw1", lines=["lldp run"])["request_id"]
    person = Terminal(box, "sw1")
    eventually(lambda: "user:" in box.json("hosts")[0].get("in_use_by", ""), "the person to sit down")
    agent.cancel_request(request_id=change)
    eventually(lambda: "holds the console" in alarms(box), "an alarm")
    keeping = box.spawn("change", "confirm", change, stdout=subprocess.DEVNULL)
    eventually(lambda: "keep change" in box.cli("requests", "--all").stdout, "the confirmation to wait")
    person.leave()
    assert keeping.wait(PATIENCE) == 0
    assert "configure confirm" in device.commands and "configure revert now" not in device.commands


def test_a_line_of_a_reversal_that_asks_a_question_is_declined_and_the_rest_is_undone(box):
    changed, rest = (CONFIG.replace("end", f"{lines}username tmp\nend") for lines in ("lldp run\n", ""))
    device = configurable(box, **{"username tmp": {"config": changed}, "no lldp run": {"config": rest}})
    device.replies["no username tmp"] = lambda device: device.say("Do you want to continue? [confirm]")
    agent = box.start().agent()
    lines = ["lldp run", "username tmp"]
    assert approved(agent, "apply_change", host="sw1", lines=lines)["status"] == "stale"
    change = approved(agent, "apply_change", host="sw1", lines=lines)
    agent.cancel_request(request_id=change["request_id"])
    remaining = undone(box, change)["remaining_diff"]
    assert "+username tmp" in remaining and "lldp" not in remaining


def test_a_freeze_stops_a_change_and_the_devices_own_rollback_undoes_it(box):
    device = configurable(box, **ROLLBACK, **{"cdp run": {"output": None}})
    agent = box.start().agent()
    request = agent.apply_change(
        host="sw1", lines=["lldp run", "cdp run", "vlan 5"], reason="test", wait_ms=0
    )
    [shown] = box.json("requests")
    assert "to undo: configure revert now" in [step["command"] for step in shown["steps"]]
    assert "with no reboot" in shown["why"] and device.received == b""
    box.cli("approve", request["request_id"])
    device.wait_for(b"cdp run\r")
    box.cli("freeze")
    device.say(device.prompt)
    assert undone(box, request)["config_matches"] and "vlan 5" not in device.commands


def test_a_change_asks_again_when_its_undo_would_differ_and_says_when_there_is_none(box):
    device = box.device("sw1", {"show running-config": CONFIG}, profile="cisco-ios")
    box.shell("sh1", profile="linux")
    agent = box.start().agent()
    result = approved(agent, "apply_change", host="sw1", lines=["lldp run"])
    assert (
        result["status"] == "stale" and "lldp run" not in device.commands and not box.json("change", "list")
    )
    for host in ("sw1", "sh1"):
        agent.apply_change(host=host, lines=["lldp run"], reason="test", wait_ms=0)
    second, shell = box.json("requests")
    assert "reverse the difference" in second["why"]
    assert shell["risk"] == "high" and "NO UNDO" in shell["why"]


def test_a_change_with_no_undo_is_high_risk_to_a_rule_too(box):
    box.shell("sh1", profile="linux")
    box.rule(max_risk="medium")
    request = box.start().agent().apply_change(host="sh1", lines=["touch made"], reason="test", wait_ms=0)
    assert (request["risk"], request["status"]) == ("high", "pending")


def test_an_agents_reads_of_stored_records_are_audited_and_end_with_a_freeze(box):
    switch(box, "sw1")
    agent = box.start().agent()
    box.cli("config", "capture")
    agent.get_config(host="sw1")
    assert [it["actor"] for it in box.json("audit", "list", "--event", "config.read")] == ["agent:claude"]
    box.cli("freeze")
    for tool in ("get_config", "get_events"):
        with pytest.raises(ToolError, match="frozen"):
            agent.call(tool, host="sw1")


class Recorded(Replay):
    """Answers each command with its recording, and rejects any other."""

    def __init__(self, path, baud=None):
        banner, takes = load(path)
        super().__init__(banner, echoes=True, baud=baud)
        self.takes = {command.split(" |")[0]: pages for command, pages in takes}

    def _heard(self, data):
        for key in data:
            if key == 13 and self._typed and not self._paging:
                rejection = [f"\r\n% Invalid input detected at '^' marker.\r\n{self._prompt}"]
                self.pages = list(self.takes.get(self._typed, rejection))
            super()._heard(bytes([key]))


def recorded(box, name, recording, baud=None):
    box.attach(name, Recorded(next(FOLDER.glob(f"{recording}*.yaml")), baud), baud=9600)


needs_recordings = pytest.mark.skipif(not RECORDINGS, reason=f"no recordings in {FOLDER}")


@needs_recordings
def test_platforms_and_facts_are_found_in_recordings_of_real_devices(box):
    expected = {
        "ios#C9200L": ("cisco-ios", "C9200L-24P-4G", "JAE24FFFFFF", "17.09.04a", 1),
        "ios#asr920": ("cisco-ios", "ASR-920-24TZ-M", "CAT12345699", "16.08.01b", 1),
        "nxos": ("cisco-nxos", "Nexus9300 C93180YC-FX3H", "FDO20000000", "10.4(5)", 1),
        "junos": ("junos", "srx300", "AA0000AA0000", "22.4R3-S2.11", 1),
        "aoscx#6100": ("aruba-cx", "JL675A 6100 48G CL4 4SFP+ Swch", "CN25000000", "PL.10.10.1090", 1),
        "fortigate#FortiGate-91G": ("fortios", "FortiGate-91G", "FGT91GTK00000000", "7.4.7", 1),
        "routeros": ("routeros", "L009UiGS", None, "7.15.2", None),
        # Its configuration was cut short before it was published.
        "h3c": ("comware", "5130 48G PoE+ 4SFP+ EI Switch", None, "7.1.070, Release 3507P18", None),
    }
    for number, recording in enumerate(expected):
        recorded(box, f"h{number}", recording)
    inventory = approved(box.start().agent(), "collect_inventory", hosts=["*"])["inventory"]
    keys = ("platform", "model", "serial", "version", "config_version")
    assert [tuple(facts[key] for key in keys) for facts in inventory] == list(expected.values()), inventory


def test_hosts_are_visited_at_the_same_time(box):
    devices = [box.device(f"sw{n}", {"show version": None}, profile="cisco-ios") for n in range(12)]
    box.rule(max_risk="low")
    agent = box.start().agent()
    request = agent.collect_inventory(hosts=["*"], reason="test", wait_ms=0)
    for device in devices:
        device.wait_for(b"show version\r")
    assert agent.cancel_request(request_id=request["request_id"])["status"] == "cancelled"


@needs_recordings
@pytest.mark.skipif(not os.environ.get("PORTCULLIS_MEASURE"), reason="a measurement: set PORTCULLIS_MEASURE")
def test_twelve_hosts_at_9600_baud_take_little_longer_than_one(box):
    for number in range(13):
        recorded(box, f"h{number}" if number else "alone", "ios#asr920", baud=9600)
    recorded(box, "warm-up", "ios#asr920")
    box.rule(max_risk="low")
    agent = box.start().agent()
    agent.finish(agent.collect_inventory(hosts=["warm-up"], reason="test"))
    seconds = []
    for hosts in ("alone", "h*"):
        started = time.monotonic()
        result = agent.finish(agent.collect_inventory(hosts=[hosts], reason="test"))
        seconds.append(time.monotonic() - started)
        assert all(facts["config_version"] for facts in result["inventory"])
    print("seconds for one, and for twelve:", seconds)
    assert seconds[1] <= 1.2 * seconds[0]


@contextlib.contextmanager
def receiver(folder):
    """Gives the address of an HTTPS server, and the bodies that it has received by path."""
    bodies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.append((self.path, self.rfile.read(int(self.headers["Content-Length"])).decode()))
            self.send_response(204)
            self.end_headers()

    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hook -keyout hook.key -out hook.pem"
    extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:false"
    subprocess.run(f"{make} {extensions}".split(), cwd=folder, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(folder / "hook.pem", folder / "hook.key")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{server.server_port}", bodies
        server.shutdown()


def test_events_and_waiting_requests_reach_webhooks_masked_beside_a_dead_one(box):
    device, hidden = box.device("sw1"), box.device("sw2", agent_access="none")
    with receiver(box.dir) as (url, bodies), socket.create_server(("127.0.0.1", 0)) as dead:
        box.config["watch"] = [{"name": "snmp", "pattern": "snmp-server"}]
        box.config["webhooks"] = [
            {"url": f"http://127.0.0.1:{dead.getsockname()[1]}/"},
            {"url": f"{url}/json", "ca": "hook.pem"},
            {"url": f"{url}/ntfy", "ca": "hook.pem", "format": "ntfy", "events": ["request.*"]},
        ]
        agent = box.start().agent()
        hidden.say("Kernel panic - not syncing: elsewhere\n")
        device.say("Kernel panic - not syncing: oh\nsnmp-server community hidden-word RO\n")
        request = agent.ask("sw1", "show clock")
        eventually(lambda: len(bodies) == 5, "the notices")
        device.close()
        eventually(lambda: len(bodies) >= 6, "the lost adapter")
    notices = {json.loads(body)["event"] for path, body in bodies if path == "/json"}
    assert notices == {"console.panic", "console.snmp", "request.pending", "host.offline"}
    [line] = [body for path, body in bodies if path == "/ntfy"]
    assert line == f"sw1: request.pending {request['request_id']} by claude, low risk: show clock"
    events = agent.get_events(since="1h")["events"]
    assert [it["event"] for it in events][:3] == ["console.panic", "console.snmp", "host.offline"]
    assert "hidden-word" not in str((events, bodies)) and "elsewhere" not in str(events)


@pytest.mark.skipif(
    not os.environ.get("PORTCULLIS_MEASURE"), reason="it waits a minute: set PORTCULLIS_MEASURE"
)
def test_the_schedule_captures_idle_hosts_and_leaves_a_person_alone(box):
    idle, held = switch(box, "sw1"), switch(box, "sw2")
    box.config["schedule"] = {"capture_every_minutes": 1}
    box.start().spawn("console", "sw2", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    time.sleep(55)
    assert idle.received == b""
    eventually(lambda: box.json("config", "list", "sw1"), "the capture")
    assert held.commands == []


def test_a_host_that_opens_on_demand_is_inventoried(box):
    command = ["env", "PS1=root@lab:~# ", "busybox", "sh", "-i"]
    box.config["hosts"]["lab"] = {"command": command, "agent_access": "gated"}
    [facts] = approved(box.start().agent(), "collect_inventory", hosts=["lab"])["inventory"]
    assert (facts["platform"], facts["version"]) == ("linux", os.uname().release), facts
