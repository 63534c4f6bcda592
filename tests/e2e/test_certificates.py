"""HTTPS as OpenSSL sees it, in its strict mode."""

import glob
import json
import socket
import ssl
import subprocess
import sys

import pytest

from harness import BINARY, PATIENCE, ROOT


def handshake(box, name, context=None):
    with socket.create_connection(("127.0.0.1", box.https_port), PATIENCE) as plain:
        with (context or box.tls()).wrap_socket(plain, server_hostname=name) as secured:
            return secured.getpeercert()


def own_certificate(box, name):
    """Made the way owners make them, and put in the config. Returns a context that trusts it."""
    certificate, key = box.dir / "own.pem", box.dir / "own.key"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=DNS:{name}"
    subprocess.run(["openssl", *request.split(), "-out", certificate, "-keyout", key], check=True)
    box.config["listen"] |= {"certificate": str(certificate), "key": str(key)}
    return ssl.create_default_context(cafile=certificate)


def test_the_certificate_covers_the_boxs_names_and_no_others(box):
    box.start()
    short = socket.gethostname().split(".")[0]
    for name in ["localhost", "127.0.0.1", "::1", short, f"{short}.local"]:
        assert handshake(box, name)
    with pytest.raises(ssl.SSLCertVerificationError, match="mismatch"):
        handshake(box, "oob.example.net")

    box.config["listen"]["names"] = ["oob.example.net", "198.51.100.7"]
    box.reload()
    assert handshake(box, "oob.example.net") and handshake(box, "198.51.100.7")


def test_the_ca_is_served_and_outlives_a_restart(box):
    served = box.start().http("GET", "/ca.pem", secure=True).text
    box.restart()
    assert served == box.ca_file.read_text()
    assert handshake(box, "localhost", ssl.create_default_context(cadata=served))


def test_the_pin_is_the_fingerprint_that_openssl_shows(box):
    pin = box.agent().details["pin"]
    command = ["openssl", "x509", "-in", box.ca_file, "-noout", "-text", "-fingerprint", "-sha256"]
    shown = subprocess.check_output(command, text=True)
    assert pin.removeprefix("sha256:") in shown.replace(":", "").lower() and "P-256" in shown


@pytest.mark.parametrize("year", [1970, 2019, 2045])
def test_https_works_with_a_wrong_clock_at_first_boot_and_after_it_is_set(box, year):
    [library] = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    wrong = {"LD_PRELOAD": library, "FAKETIME": f"@{year}-01-02 00:00:00", "DONT_FAKE_MONOTONIC": "1"}
    response = box.start(env=wrong).http("GET", "/healthz", secure=True)
    assert str(year) in response.headers["Date"]
    trusting_first_ca = box.tls()
    box.restart()
    assert handshake(box, "localhost", trusting_first_ca)


def test_the_owners_certificate_is_read_again_on_reload_and_a_bad_one_changes_nothing(box):
    first = own_certificate(box, "old.example.net")
    assert handshake(box.start(), "old.example.net", first)

    second = own_certificate(box, "new.example.net")
    box.reload()
    assert handshake(box, "new.example.net", second)

    (box.dir / "own.key").write_text("not a key")
    assert "own.key" in box.reload()
    assert handshake(box, "new.example.net", second)


def test_the_owners_certificate_suits_the_bridge_and_names_the_box(box):
    own_certificate(box, "oob.example.net")
    agent = box.start().agent()
    call = json.dumps(agent.envelope("tools/list")[0])
    for trust in [("--pin", agent.details["pin"]), ("--ca", box.dir / "own.pem")]:
        answer = box.cli("bridge", box.https_url, "--token", agent.token, *trust, input=call).stdout
        assert "tools" in json.loads(answer)["result"]
    trusting = ssl.create_default_context(cafile=box.dir / "own.pem")
    trusting.check_hostname = False
    box.tls = lambda: trusting
    assert box.http("GET", "/healthz", headers={"Host": "oob.example.net"}, secure=True).status == 200


IN_NAMESPACE = """
import socket, subprocess
from harness import Box
from test_certificates import handshake

subprocess.run("ip link set lo up".split(), check=True)
with Box() as box:
    names = lambda: {name for _, name in handshake(box, "localhost")["subjectAltName"]}
    box.start()
    assert not names() & {"192.0.2.9", "rack7.local"}
    subprocess.run("ip address add 192.0.2.9/32 dev lo".split(), check=True)
    socket.sethostname("Rack7")
    assert names() >= {"192.0.2.9", "rack7", "rack7.local"}
    assert box.http("GET", "/healthz", headers={"Host": "192.0.2.9"}).status == 200
"""


def test_a_new_address_or_host_name_is_covered_without_a_restart():
    unshare = ["unshare", "--map-root-user", "--net", "--uts"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("this machine does not allow a network namespace")
    command = [*unshare, "env", f"PORTCULLIS_BIN={BINARY}", sys.executable, "-c", IN_NAMESPACE]
    assert subprocess.run(command, cwd=ROOT / "tests/e2e").returncode == 0
