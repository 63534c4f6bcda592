"""SSH hosts, against OpenSSH, Dropbear and a switch's awkward server."""

import json
import subprocess

import pytest

from harness import BINARY, Device, ToolError, eventually
from harness.people import Stream, new_key
from harness.servers import PASSWORDS, Dropbear, Gear, Sshd

OLD = ["KexAlgorithms diffie-hellman-group14-sha1", "Ciphers aes128-cbc", "MACs hmac-sha1"]


def serve(box, server, passwords=("ops",), **settings):
    """Starts the box with `server` as web1, and returns an agent."""
    host = {"ssh": server.address, "user": "ops", "host_key": server.host_key, **settings}
    box.config["hosts"]["web1"] = {key: value for key, value in host.items() if value is not None}
    box.env.pop("SSH_AUTH_SOCK", None)
    agent = box.start().agent()
    for user in passwords:
        box.cli("secret", "set", "web1", "password", "--user", user, input=PASSWORDS[user])
    return agent


def failure(box, host="web1"):
    done = box.cli("test", host, "--json", status=1)
    test = json.loads(done.stdout)
    return test["failed_phase"], test["problem"]


@pytest.mark.parametrize("user", PASSWORDS)
@pytest.mark.parametrize("kind", [Sshd, Dropbear])
def test_a_command_gives_its_exit_code_and_both_streams(box, kind, user):
    server = kind(box).start()
    agent = serve(box, server, [user], user=user)
    result = agent.run("web1", "echo out; ls /nowhere")
    assert (result["status"], result["exit_code"]) == ("done", 2), result
    assert result["output"] == "out\nls: cannot access '/nowhere': No such file or directory"
    assert agent.run("web1", "true")["exit_code"] == 0
    assert server.connections() == 1
    last = agent.run("web1", "echo bye >&2; exit 7")
    assert (last["status"], last["exit_code"], last["output"].split()[0]) == ("done", 7, "bye"), last
    again = agent.run("web1", "echo $LOGNAME")
    assert again["output"] == user and "new one" in again["log_lines"][0]
    assert "No such file" in box.cli("log", "web1").stdout


def test_nothing_connects_until_a_request_is_cleared(box):
    server = Sshd(box).start()
    agent = serve(box, server)
    terminal = agent.create_terminal(host="web1")["terminal_id"]
    agent.read_console(host="web1")
    agent.read_console(terminal_id=terminal)
    box.cli("deny", agent.ask("web1", "uptime")["request_id"])
    [host] = agent.list_hosts()["hosts"]
    assert (host["type"], host["console"]["state"]) == ("ssh", "unknown")
    assert "Connection from" not in server.log


def test_an_approval_outlasts_a_reconnection(box):
    server = Sshd(box).start()
    agent = serve(box, server)
    assert agent.run("web1", "echo one")["output"] == "one"
    waiting = agent.ask("web1", "echo two")
    server.stop()
    down = agent.run("web1", "echo lost")
    assert down["status"] == "blocked" and "refused the connection" in down["next"]
    assert failure(box)[0] == "connect"
    server.start()
    box.cli("approve", waiting["request_id"])
    assert agent.finish(waiting)["output"] == "two"


def test_a_change_that_was_meant_for_a_lost_session_s_directory_does_not_run_in_another(box):
    server = Sshd(box).start()
    box.rule(max_risk="high")
    agent = serve(box, server)
    assert agent.run("web1", "mkdir work; cd work")["status"] == "done"
    server.stop()
    server.start()
    lost = agent.run("web1", "touch here")
    assert lost["status"] == "blocked" and "~/work" in lost["next"], lost
    assert not (server.dir / "here").exists()
    assert agent.run("web1", "cd work; touch here")["exit_code"] == 0


def test_a_person_confirms_a_key_and_no_credential_goes_before_or_after_a_change(box):
    server, twin = Sshd(box).start(), Sshd(box)
    agent = serve(box, server, host_key=None)
    first = agent.run("web1", "true")
    assert first["status"] == "blocked" and "portcullis host-key web1" in first["next"]
    shown = box.json("host-key", "web1")
    assert (shown["fingerprint"], shown["standing"]) == (server.host_key, "unconfirmed")
    box.cli("host-key", "web1", "--confirm", twin.host_key, status=1)
    assert failure(box)[0] == "host_key" and "ops" not in server.log
    box.cli("host-key", "web1", "--confirm", server.host_key)
    box.restart()
    assert agent.run("web1", "true")["status"] == "done"

    server.stop()
    server.new_keys()
    before = len(server.start().log)
    changed = agent.run("web1", "true")
    assert changed["status"] == "blocked" and "has changed" in changed["next"]
    assert box.json("host-key", "web1")["standing"] == "changed"
    assert "ops" not in server.log[before:]
    box.config["hosts"]["web1"]["ssh"] = twin.start().address
    box.reload()
    assert box.json("host-key", "web1")["standing"] == "unconfirmed"


def test_a_pinned_key_of_any_type_holds_and_cannot_be_confirmed_away(box):
    server = Sshd(box, key_types=("ecdsa", "ed25519")).start()
    serve(box, server)
    assert box.json("test", "web1")["ok"]
    refused = box.cli("host-key", "web1", "--confirm", server.fingerprints["ed25519"], status=1)
    assert "`host_key`" in refused.stderr


def test_old_gear_is_refused_with_its_offer_and_the_switch_that_lets_it_in(box):
    server = Sshd(box, *OLD, "HostKeyAlgorithms ssh-rsa", key_types=("rsa",)).start()
    agent = serve(box, server)
    phase, problem = failure(box)
    assert phase == "handshake" and "diffie-hellman-group14-sha1" in problem
    assert "legacy_algorithms = true" in agent.run("web1", "true")["next"]
    box.config["hosts"]["web1"]["legacy_algorithms"] = True
    box.reload()
    assert agent.run("web1", "echo old")["output"] == "old"


def test_a_wrong_password_is_sent_once_however_many_terminals_ask(box):
    server = Sshd(box).start()
    box.rule()
    agent = serve(box, server, passwords=())
    box.cli("secret", "set", "web1", "password", input="wrong")
    terminals = [agent.create_terminal(host="web1")["terminal_id"] for _ in range(4)]
    asked = [agent.send_command(terminal_id=t, command="true", reason="test", wait_ms=0) for t in terminals]
    results = [*map(agent.finish, asked), agent.run("web1", "true")]
    assert all(result["status"] == "blocked" and "stored password" in result["next"] for result in results)
    assert server.log.count("Failed password") == 1
    box.cli("secret", "set", "web1", "password", input=PASSWORDS["ops"])
    assert agent.run("web1", "true")["status"] == "done"


def test_a_new_password_replaces_the_old_whether_or_not_its_account_is_named(box):
    serve(box, Sshd(box).start(), passwords=())
    for first, second in [(["--user", "ops"], []), ([], ["--user", "ops"])]:
        box.cli("secret", "set", "web1", "password", *first, input="an old one")
        box.cli("secret", "set", "web1", "password", *second, input=PASSWORDS["ops"])
        assert box.json("test", "web1")["ok"]
        box.cli("secret", "remove", "web1", "password", *first)
        assert box.json("secret", "list") == []


def test_half_a_key_or_its_public_half_is_not_stored(box):
    box.device("sw1")
    box.write_config()
    public = new_key(box.dir / "key").read_text()
    for text in [public, (box.dir / "key").read_text().splitlines()[0]]:
        assert "private key" in box.cli("secret", "set", "sw1", "key", input=text, status=1).stderr


def test_the_box_s_key_a_locked_key_and_an_ssh_agent_each_log_in(box):
    server = Sshd(box, "PasswordAuthentication no").start()
    serve(box, server, passwords=(), ssh_agent=str(box.dir / "agent"))
    assert failure(box)[0] == "login"
    server.authorized_keys.write_text(box.cli("public-key").stdout)
    box.restart()
    assert box.json("test", "web1")["ok"]

    key = box.dir / "key"
    server.authorized_keys.write_text(new_key(key, "-trsa", "-b2048").read_text())
    Stream(box, ["ssh-agent", "-D", "-a", box.dir / "agent"]).wait_for(b"Agent pid")
    assert failure(box)[0] == "login"
    subprocess.run(["ssh-add", "-q", key], env=box.env | {"SSH_AUTH_SOCK": box.dir / "agent"}, check=True)
    assert box.json("test", "web1")["ok"]

    (box.dir / "agent").unlink()
    subprocess.run(["ssh-keygen", "-qp", "-a1", "-P", "", "-N", "open sesame", "-f", key], check=True)
    box.cli("secret", "set", "web1", "key", input="\ufeff" + key.read_text().replace("\n", " \r\n"))
    assert "`passphrase`" in failure(box)[1]
    box.cli("secret", "set", "web1", "passphrase", input="open sesame")
    assert box.json("test", "web1")["ok"]


def test_gear_gets_one_shell_and_an_approval_at_its_privileged_prompt_outlasts_a_reconnection(box):
    def enable(device):
        device.prompt = "sw1#"
        return ""

    device = Device({"enable": enable})
    box._cleanup.callback(device.close)
    server = Gear(box).start(device)
    agent = serve(box, server, profile="cisco-ios")
    box.cli("secret", "set", "web1", "enable", input="unasked")
    result = agent.run("web1", "show version")
    assert (result["output"], result.get("exit_code")) == ("Test OS 1.0", None)
    waiting = agent.ask("web1", "show version")
    box.restart()
    box.cli("approve", waiting["request_id"])
    assert agent.finish(waiting)["status"] == "done"
    assert device.commands == ["enable", "show version"] * 2
    assert (server.answers, server.upsets) == ([PASSWORDS["ops"]] * 2, [])


def test_agents_and_people_each_get_their_own_account(box):
    agent = serve(box, Sshd(box).start(), PASSWORDS, agent_user="readonly")
    assert agent.run("web1", "echo $LOGNAME")["output"] == "readonly"
    assert "I am ops" in box.cli("console", "web1", input="echo I am $LOGNAME\r").stdout
    assert agent.run("web1", "echo $LOGNAME")["output"] == "readonly"


def test_terminals_are_sessions_of_their_own_that_run_at_once_and_end_with_the_terminal(box):
    server = Sshd(box).start()
    box.rule(max_risk="high")
    agent = serve(box, server)
    terminals = [agent.create_terminal(host="web1")["terminal_id"] for _ in range(3)]

    def send(terminal, command, **more):
        return agent.send_command(terminal_id=terminal, command=command, reason="test", **more)

    # The first can end only if the second runs meanwhile.
    assert send(terminals[0], "mkfifo pipe; mine=first")["status"] == "done"
    waits = send(terminals[0], "cat pipe", wait_ms=0)
    assert send(terminals[1], 'echo "from ${mine:-second}" >pipe')["status"] == "done"
    assert agent.finish(waits)["output"] == "from second"

    keys = agent.send_keys(terminal_id=terminals[2], keys=["stty size", "Enter"], reason="test")
    assert keys["output"] == "48 160", keys
    assert send(terminals[2], "echo going; sleep 600", expect="going")["status"] == "done"
    stopped = agent.send_keys(terminal_id=terminals[2], keys=["Ctrl+C"], reason="test")
    assert stopped["console"]["state"] == "prompt"

    assert server.connections() == 3
    assert "was first" in box.cli("console", "web1~1", "--take", input="echo was $mine\r").stdout
    watcher = Stream(box, [BINARY, "--config", box.config_file, "console", "web1~1", "--watch"])
    watcher.wait_for(b"from second")
    agent.close_terminal(terminal_id=terminals[0])
    watcher.wait_for(b"closed this terminal")
    eventually(lambda: server.connections() == 2, "the session to close")
    assert "from second" in box.cli("log", "web1~1", "--grep", "from").stdout
    assert "terminal web1~2" in box.cli("log", "web1").stdout
    fresh = agent.create_terminal(host="web1")["terminal_id"]
    assert agent.read_console(terminal_id=fresh)["screen"] == ""
    box.cli("freeze")
    eventually(lambda: server.connections() == 0, "all sessions to close")


def test_a_proposed_host_is_only_words_until_a_person_approves(box):
    server = Sshd(box).start()
    box.rule(max_risk="high")
    agent = box.start().agent()
    proposal = {"name": "web2", "ssh": server.address, "user": "ops", "reason": "test", "wait_ms": 0}
    request = agent.propose_host(**proposal)
    [shown] = box.json("requests")
    assert server.address in shown["command"] and "rule 1" in shown["why"]
    box.cli("secret", "set", "web2", "password", input=PASSWORDS["ops"])
    assert agent.propose_host(**proposal)["request_id"] == request["request_id"]
    box.cli("approve", request["request_id"])
    assert agent.finish(request)["status"] == "done"
    assert server.address in box.config_file.read_text() and "Connection from" not in server.log
    box.cli("host-key", "web2", "--confirm", server.host_key)
    assert agent.run("web2", "echo in")["output"] == "in"


def test_a_proposal_cannot_take_a_name_or_the_secret_that_was_meant_for_another_address(box):
    box.device("sw1")
    agent = box.start().agent()
    proposal = {"name": "new", "telnet": f"127.0.0.1:{box.free_port()}", "reason": "test", "wait_ms": 0}
    request = agent.propose_host(**proposal)
    box.cli("secret", "set", "new", "password", input="for that address")
    agent.cancel_request(request_id=request["request_id"])
    for change, cause in [
        ({"telnet": f"127.0.0.1:{box.free_port()}"}, "stored secret"),
        ({"name": "SW1"}, "taken"),
        ({"name": "../x"}, "name of a host"),
        ({"name": "x", "telnet": "a b"}, "not an address"),
        ({"name": "x", "user": "reload now"}, "account's name"),
        ({"name": "x", "ssh": proposal["telnet"]}, "either"),
    ]:
        with pytest.raises(ToolError, match=cause):
            agent.propose_host(**proposal | change)
    assert box.json("requests") == []


def test_an_inventory_opens_the_sessions_that_it_needs(box):
    agent = serve(box, Sshd(box).start())
    box.config["hosts"]["lab"] = {"command": ["bash", "--norc"], "agent_access": "gated"}
    box.reload()
    request = agent.collect_inventory(hosts=["*"], reason="document the rack", wait_ms=0)
    box.cli("approve", request["request_id"])
    found = agent.finish(request)["inventory"]
    assert [(facts["host"], facts["platform"]) for facts in found] == [("lab", "linux"), ("web1", "linux")], (
        found
    )
