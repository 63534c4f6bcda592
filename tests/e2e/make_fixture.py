"""Makes tests/fixtures/VERSION with the built program. The README there has the command."""

import json
import shutil
import socket
import subprocess

from harness import ROOT, Box
from harness.browser import Script
from harness.furnished import CONFIG, PASSWORD, REPLIES, furnish

ASKS = [
    ("execute_command", {"host": "sw1", "command": "clear counters"}),
    ("request_command_execution", {"steps": [{"host": "sw1", "command": "clear counters"}] * 2}),
    ("power", {"host": "sw3", "action": "cycle"}),
    ("request_access", {"hosts": ["sw3"], "max_risk": "low", "minutes": 60}),
    ("propose_host", {"name": "proposed", "telnet": "127.0.0.1:9", "user": "test"}),
    ("collect_inventory", {"hosts": ["sw3"]}),
    ("apply_change", {"host": "sw3", "lines": ["lldp run"]}),
    ("catch_boot", {"host": "sw3"}),
    ("send_file", {"host": "sw3", "file": "test.bin", "protocol": "xmodem", "command": "rx"}),
    ("ask_human", {"host": "sw2", "message": "Enter the licence key"}),
    ("send_keys", {"host": "sw2", "keys": ["y", "Enter"]}),
]
# The others would need a device that plays along, and are denied.
RUN = {"execute_command", "request_command_execution", "power", "request_access", "collect_inventory"}


def add_hosts(box):
    relay = {"gpio": 23, "active": "high", "wiring": "normally-closed", "min_off_ms": 50}
    box.config |= {"gpio": {"simulated": True}, "panel": {"button": 17}, "gate": {"approval": "any"}}
    box.device("sw3", REPLIES, profile="cisco-ios", power=relay)
    box.device("guarded", approval="button")
    changed = box.device("changed", {"show running-config": CONFIG, "lldp run": ""}, profile="cisco-ios")

    def prompts(prompt):
        return lambda device: setattr(device, "prompt", prompt) or ""

    changed.replies |= {
        f"configure terminal revert timer {n}": prompts("changed(config)#") for n in range(99)
    }
    changed.replies["end"] = prompts("changed#")


def make_requests(box, agent):
    """Returns their ids: one of each kind that has ended, and one that waits."""

    def ask(tool, **arguments):
        reason = {} if tool == "ask_human" else {"reason": "for the fixture"}
        request = agent.call(tool, wait_ms=0, **reason, **arguments)
        assert request["status"] in ("pending", "running"), request
        return request["request_id"], request["status"]

    def settle(verb, request, status):
        if status == "pending":
            box.cli(verb, request)
        agent.finish(request)
        return request

    ids = [settle("approve" if tool in RUN else "deny", *ask(tool, **arguments)) for tool, arguments in ASKS]
    ids.append(settle("approve", *ask("apply_change", host="changed", lines=["lldp run"])))
    ids += [ask(tool, idempotency_key=tool, **arguments)[0] for tool, arguments in ASKS]
    script = Script(box, "ann")
    for risk in ("low", "medium"):
        loosen = {"edit": "add_rule", "keys": {"hosts": ["guarded"], "max_risk": risk, "then": "allow"}}
        ids.append(script("PATCH", "config", edits=[loosen])["pending"]["request_id"])
    box.cli("deny", ids[-1])
    return ids, script.headers


def make(box):
    add_hosts(box)
    callers = furnish(box, {"clear counters": "cleared"})
    (box.dir / "test.bin").write_bytes(b"firmware")
    box.cli("file", "add", box.dir / "test.bin")
    ids, script = make_requests(box, callers["claude"])
    (change,) = box.json("change", "list")
    known = {
        "note": "Every token and key in this folder is for tests only.",
        "tokens": {name: callers[name].token for name in ("claude", "revoked")},
        "script": script,
        "users": box.json("user", "list"),
        "public_key": box.cli("public-key").stdout,
        "host_key": subprocess.check_output(
            ["ssh-keygen", "-yf", box.state_dir / "ssh_host_ed25519_key"], text=True
        ),
        "ca": box.ca_file.read_text(),
        "grants": [grant["grant_id"] for grant in box.json("grants")],
        "change": change["request_id"],
        "requests": [box.json("requests", request) for request in ids],
        "head": box.json("audit", "verify")["head"],
    }
    folder = ROOT / "tests/fixtures" / box.json("status")["version"]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    box.cli("backup", folder / "backup-with-test-keys.age", input=PASSWORD)
    # A crash leaves the write-ahead log in use.
    box.kill()
    (folder / "known.json").write_text(json.dumps(known, indent=1) + "\n")
    shutil.copy(box.config_file, folder)
    packed = folder / "state-with-test-keys.tar.zst"
    subprocess.run(
        ["tar", "-C", box.state_dir, "--exclude=*.sock", "-Izstd -19", "-cf", packed, "."], check=True
    )


if __name__ == "__main__":
    socket.sethostname("for-tests-only")
    with Box() as box:
        make(box)
