"""/metrics, the watchdog, and what the package installs."""

import socket
import subprocess

from prometheus_client.openmetrics.parser import text_string_to_metric_families

from harness import BINARY, PATIENCE, ROOT, eventually


def scrape(box, token):
    response = box.http("GET", "/metrics", headers={"Authorization": f"Bearer {token}"}, secure=True)
    if response.status != 200:
        return response.status
    samples = (
        sample for family in text_string_to_metric_families(response.text) for sample in family.samples
    )
    return {(s.name.removeprefix("portcullis_"), s.labels.get("host")): s.value for s in samples}


def test_metrics_follow_the_box(box):
    switch = box.device("sw1")
    box.config["hosts"]["gone"] = {"serial": "/dev/no-such-port"}
    box.start().agent().ask("sw1", "reload")
    token = box.json("metrics-token")["token"]
    switch.say(b"12345")
    eventually(lambda: scrape(box, token)["console_output_bytes_total", "sw1"] == 5)
    metrics = scrape(box, token)
    assert (metrics["console_online", "sw1"], metrics["console_online", "gone"]) == (1, 0)
    assert (metrics["requests_pending", None], metrics["frozen", None]) == (1, 0)
    box.cli("freeze")
    assert scrape(box, token)["frozen", None] == 1


def test_a_token_reads_only_what_it_is_for(box):
    box.device("sw1")
    box.device("sw2")
    box.device("secret", agent_access="none")
    agent = box.start().agent("a", "--hosts", "s*1,sec*")
    assert {host for _, host in scrape(box, agent.token)} == {None, "sw1"}
    assert (box.http("GET", "/metrics").status, scrape(box, "pcl_guess")) == (401, 401)
    first, second = (box.json("metrics-token")["token"] for _ in range(2))
    assert scrape(box, first) == 401 and ("console_online", "secret") in scrape(box, second)
    assert box.http("POST", "/mcp", "{}", {"Authorization": f"Bearer {second}"}).status == 401
    box.cli("metrics-token", "--revoke")
    assert scrape(box, second) == 401


def test_the_watchdog_is_fed_even_while_the_disk_fails(box):
    (box.state_dir / "state.db").mkdir(parents=True)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(str(box.dir / "notify"))
        systemd.settimeout(PATIENCE)
        # systemd names the process that it watches, which only a shell can know beforehand.
        environment = box.env | {"NOTIFY_SOCKET": str(box.dir / "notify"), "WATCHDOG_USEC": "200000"}
        daemon = subprocess.Popen(["sh", "-c", 'WATCHDOG_PID=$$ exec "$0" serve', BINARY], env=environment)
        try:
            heard = b""
            while heard.count(b"WATCHDOG=1") < 3 or b"READY=1" not in heard:
                heard += systemd.recv(4096)
            assert box.http("GET", "/healthz").status == 503
        finally:
            daemon.kill()
            daemon.wait()


def test_the_unit_is_confined():
    unit = ROOT / "systemd/portcullis.service"
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)


def test_the_package_holds_the_program_and_all_that_goes_with_it(box):
    package = subprocess.check_output([ROOT / "packaging/deb", BINARY, box.dir], text=True).strip()
    subprocess.run(["dpkg-deb", "--extract", package, box.dir / "root"], check=True)
    usr = box.dir / "root/usr"
    assert (usr / "lib/systemd/system/portcullis.service").exists() and any(
        (usr / "lib/udev/rules.d").iterdir()
    )
    assert (usr / "share/man/man1/portcullis-backup.1.gz").exists()
    completions = usr / "share/bash-completion/completions/portcullis"
    complete = f". {completions}; COMP_WORDS=(portcullis rest); COMP_CWORD=1; _portcullis portcullis rest"
    assert subprocess.check_output(["bash", "-c", complete + "; echo $COMPREPLY"], text=True) == "restore\n"
