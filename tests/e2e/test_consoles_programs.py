"""Real programs on the far end of a serial line, each read with `profile = "auto"`."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness import Program, eventually

needs_root = pytest.mark.skipif(os.geteuid(), reason="it mounts over /etc, in a namespace of its own")


def start(box, program, **settings):
    """Gives the agent, and a function that runs a command to the status that it names."""
    box.attach("dut", program, **settings)
    box.rule(max_risk="high")
    agent = box.start().agent()

    def run(command, status="done"):
        result = agent.run("dut", command)
        assert result["status"] == status, result
        return result

    return agent, run


def press(agent, *keys):
    request = agent.send_keys(host="dut", keys=keys, reason="test", wait_ms=0)
    if request["status"] == "pending":
        agent.box.cli("approve", request["request_id"])
    return agent.finish(request)


def await_state(agent, state):
    eventually(lambda: agent.read_console(host="dut")["console"]["state"] == state, f"a {state}")


def isolated(box, script):
    """Runs a script with mounts, processes and a network of its own."""
    return Program("unshare", "--mount", "--pid", "--net", "--kill-child", "sh", "-ec", script, cwd=box.dir)


def vtysh(box):
    """FRR's shell, with daemons of its own behind it."""
    (box.dir / "group").write_text("root:x:0:\nfrr:x:1:root\nfrrvty:x:2:root\n")
    return isolated(
        box,
        """mount --bind group /etc/group
        for folder in /run /etc/frr /var/tmp; do mount -t tmpfs none $folder; done
        mkdir /run/frr; touch /etc/frr/vtysh.conf /etc/frr/staticd.conf
        printf 'interface lo\\n description old\\n ip address 192.0.2.1/32\\n' >/etc/frr/zebra.conf
        for daemon in zebra staticd; do
            /usr/lib/frr/$daemon --daemon --user root --group root --vty_port 0
        done
        VTYSH_HISTFILE=/dev/null exec vtysh""",
    )


def numbers(count):
    return "\n".join(map(str, range(1, count + 1)))


@pytest.mark.parametrize("shell", [("bash", "--norc"), ("busybox", "sh")], ids=lambda shell: shell[0])
def test_a_shell_gives_exact_output_and_its_exit_status(box, shell):
    agent, run = start(box, Program(*shell, cwd=box.dir, env={"PS1": r"\u@\h:\w\$ ", "HISTFILE": ""}))
    await_state(agent, "prompt")
    wide = numbers(100).replace("\n", " ")
    for command, output, exit_code in [
        (f"echo {wide}", wide, 0),
        ("printf 'no line end'; false", "no line end", 1),
        ("cd /usr", "", 0),
        ("printf 'Ops <ops@example.com>'; sleep 1; echo", "Ops <ops@example.com>", 0),
    ]:
        result = run(command)
        assert (result["output"], result["exit_code"]) == (output, exit_code)
    result = run("nonsense")
    assert result["exit_code"] == 127 and "not found" in result["device_error"]


def test_pagers_are_turned_to_their_end(box):
    agent, run = start(box, Program("bash", "--norc", cwd=box.dir, env={"HISTFILE": "", "LESSHISTFILE": "-"}))
    await_state(agent, "prompt")
    (box.dir / "lines").write_text(numbers(100) + "\n")
    for command in ["less lines", "TERM=xterm less <lines", "more lines", "busybox less lines"]:
        assert run(command)["output"] == numbers(100), command


def test_nothing_is_typed_into_a_pager_that_was_left_showing(box):
    less = Program("sh", "-c", "seq 100 | less; exec bash --norc", cwd=box.dir, env={"HISTFILE": ""})
    agent, run = start(box, less)
    await_state(agent, "pager")
    run("show version", "blocked")
    assert less.received == b""
    assert press(agent, "q")["console"]["state"] == "prompt"


def test_a_question_takes_only_an_answer_and_a_long_command_can_be_interrupted(box):
    agent, run = start(box, Program("bash", "--norc", cwd=box.dir, env={"HISTFILE": ""}))
    await_state(agent, "prompt")
    (box.dir / "file").touch()
    assert "file" in run("rm -i file", "needs_input")["console"]["prompt"]
    run("yes", "blocked")
    assert press(agent, "y", "Enter")["status"] == "done" and not (box.dir / "file").exists()

    request = agent.ask("dut", "echo started; sleep 600")
    eventually(lambda: "started" in agent.get_request(request_id=request["request_id"], wait_ms=0)["output"])
    agent.send_keys(host="dut", keys=["Ctrl+C"], reason="test")
    assert agent.finish(request)["exit_code"] == 130


@needs_root
def test_the_box_logs_in_at_getty_with_a_secret_that_the_agent_never_sees(box):
    hashed = subprocess.check_output(["openssl", "passwd", "-6", "correct-horse"], text=True).strip()
    (box.dir / "passwd").write_text(f"ops:{hashed}:0:0::/:/bin/sh\n")
    (box.dir / "login").symlink_to("/usr/bin/busybox")
    getty = isolated(
        box,
        """mount --bind passwd /etc/passwd; mount -t tmpfs none /run; mount -t tmpfs none /var/log
        while :; do busybox getty -l ./login 0 - vt100 || :; done""",
    )
    agent, run = start(box, getty, user="ops")
    box.cli("secret", "set", "dut", "password", input="correct-horse\n")
    await_state(agent, "login")
    assert run("whoami")["output"] == "ops"
    assert run("exit")["console"]["state"] == "login"
    assert run("whoami")["output"] == "ops"

    run("printf 'login: '; read name; printf 'Password: '; read secret", "needs_input")
    run("whoami", "blocked")
    assert getty.received.count(b"correct-horse") == 2
    assert "correct-horse" not in str(agent.read_console(host="dut"))


@needs_root
def test_vtysh_is_followed_through_help_modes_and_a_rename(box):
    line = vtysh(box)
    agent, run = start(box, line)
    await_state(agent, "prompt")
    assert run("show version")["output"].startswith("FRRouting ")
    assert run("show nonsense")["device_error"] == "% Unknown command: show nonsense"
    assert "running-config" in run("show ?")["output"] and b"?\r" not in line.received
    assert run("configure terminal")["console"]["mode"] == "config"
    assert run("hostname edge1")["console"]["prompt"] == "edge1(config)#"
    assert run("end")["console"] == {"state": "prompt", "prompt": "edge1#", "mode": "privileged"}
    assert "\nhostname edge1\n" in run("show running-config")["output"]


def test_u_boot_never_gets_an_empty_line_which_would_repeat_its_last_command(box):
    qemu = Program(
        *"qemu-system-aarch64 -M virt -cpu cortex-a57 -display none -nic none -monitor none".split(),
        *"-chardev stdio,id=console,signal=off -serial chardev:console".split(),
        *("-bios", "/usr/lib/u-boot/qemu_arm64/u-boot.bin"),
    )
    agent, run = start(box, qemu)
    await_state(agent, "prompt")
    result = run("md 0 4")
    assert re.fullmatch(r"00000000:( [0-9a-f]{8}){4} .*", result["output"]) and result["exit_code"] == 0
    result = run("nonsense")
    assert result["exit_code"] == 1 and result["device_error"].startswith("Unknown command")
    box.restart()
    assert run("echo again")["output"] == "again"
    assert not re.search(rb"(^|[\r\x03\x15])\r", qemu.received)


def test_ten_megabytes_from_one_command_come_back_whole_in_bounded_memory(box):
    agent, run = start(box, Program("bash", "--norc", cwd=box.dir, env={"HISTFILE": ""}))
    await_state(agent, "prompt")

    def peak_memory():
        status = Path(f"/proc/{box.daemon.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    run("seq 1000")
    before = peak_memory()
    result = run("seq -f %099.0f 100000")
    assert result["exit_code"] == 0 and result["output"].startswith(f"{1:099}\n{2:099}\n")
    end = agent.get_request(request_id=result["request_id"], offset=99_999 * 100)
    assert end["output"] == f"{100_000:099}" and "next_offset" not in end
    assert peak_memory() - before < 5 * 10_000_000
