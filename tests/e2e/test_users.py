"""Users, their credentials, and who may manage whom."""

import json

import pytest

from harness.people import User, listen_for_ssh, new_key

PASSWORD = "correct horse battery"


def users(box):
    return {user["name"]: user for user in box.json("user", "list")}


def test_users_are_managed_with_the_daemon_stopped_and_no_password_is_stored(box):
    ann = User(listen_for_ssh(box), "ann", "admin", password=PASSWORD + "\r\n")
    box.cli("user", "add", "bob", "--role", "viewer")
    assert "already" in box.cli("user", "add", "ANN", "--role", "viewer", status=1).stderr
    box.cli("user", "set", "bob", "--role", "operator", "--hosts", "lab-*")
    assert (users(box)["bob"]["role"], users(box)["bob"]["hosts"]) == ("operator", ["lab-*"])
    box.cli("user", "remove", "bob")
    box.start()
    assert [user["name"] for user in json.loads(ann.ssh("user list --json").stdout)] == ["ann"]
    stored = b"".join(path.read_bytes() for path in box.state_dir.glob("state.db*"))
    assert b"$argon2id$" in stored and PASSWORD.encode() not in stored
    assert "argon2" not in box.cli("audit", "export").stdout + box.cli("user", "list", "--json").stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_file_may_be_saved_as_people_save_it(box, encoding):
    first, second = (new_key(box.dir / name).read_text().strip() for name in ("desk", "laptop"))
    text = f"# my keys\r\n\r\n  {first.replace(' ', chr(9), 1)}  \r\n{second} with spaces\r\n{first}\r\n"
    (box.dir / "keys").write_bytes(text.encode(encoding))
    box.start().cli("user", "add", "ann", "--role", "admin", f"--ssh-key={box.dir}/keys")
    assert [key["comment"] for key in users(box)["ann"]["ssh_keys"]] == ["desk", "laptop with spaces"]
    box.cli("user", "set", "ann", "--remove-ssh-key", "desk")
    assert len(users(box)["ann"]["ssh_keys"]) == 1


def test_what_is_not_a_usable_credential_is_named_and_adds_nobody(box):
    good = new_key(box.dir / "key").read_text()
    private = (box.dir / "key").read_text()
    files = {
        private: "a private key",
        "PuTTY-User-Key-File-3: ssh-ed25519\n": "PuTTY private key",
        "---- BEGIN SSH2 PUBLIC KEY ----\n": "ssh-keygen -i",
        f'from="192.0.2.1" {good}': "options",
        good + good[:40]: "Line 2 is not",
        new_key(box.dir / "weak", "-trsa", "-b1024").read_text(): "fewer than 2048",
        "# nothing\n": "no key",
    }
    for text, complaint in files.items():
        (box.dir / "file").write_text(text)
        said = box.cli(
            "user", "add", "ann", "--role", "admin", "--ssh-key", box.dir / "file", status=1
        ).stderr
        assert complaint in said and private.split("\n")[1] not in said
    add = ("user", "add", "ann", "--role", "admin", "--password-stdin")
    assert "at least 8" in box.cli(*add, input="short\n", status=1).stderr
    assert "cannot be the name" in box.cli("user", "add", "ann:sw1", "--role", "admin", status=1).stderr
    assert users(box) == {}


def test_over_ssh_a_key_comes_as_text_and_no_path_on_the_box_is_read(box):
    ann, bob = User(listen_for_ssh(box), "ann", "admin"), User(box, "bob")
    box.start()
    refused = ann.ssh("user add bob --role viewer --ssh-key", bob.public_key, status=1)
    assert "--ssh-key - < FILE" in refused.stderr
    ann.ssh("user add bob --role viewer --ssh-key -", input=bob.public_key.read_text())
    ann.ssh(f"user add cat --role viewer --ssh-key '{bob.public_key.read_text()}'")
    bob.ssh("hosts")
    assert users(box)["cat"]["ssh_keys"] == users(box)["bob"]["ssh_keys"]


def test_an_admin_of_some_hosts_cannot_reach_past_them(box):
    box.device("lab1"), box.device("core1")
    listen_for_ssh(box).start().agent("wide")
    User(box, "root", "admin")
    lab = User(box, "lab", "admin", "--hosts", "lab*")
    for escape in [
        "user add x --role admin --hosts '*'",
        "user add x --role viewer --hosts core1",
        "user add x --role viewer --hosts 'lab1,*1'",
        "user set lab --hosts '*'",
        "user set root --password-stdin",
        "user set root --hosts lab1",
        "user remove root",
        "agent add x --hosts tag:core",
        "agent revoke wide",
    ]:
        assert "beyond your own hosts" in lab.ssh(escape, input=PASSWORD, status=1).stderr, escape
    assert "every host" in lab.ssh("reload", status=1).stderr
    lab.ssh("user add helper --role admin")
    lab.ssh("user add one --role viewer --hosts lab1")
    lab.ssh("agent add narrow")
    assert users(box)["helper"]["hosts"] == ["lab*"]
    assert {agent["name"]: agent["hosts"] for agent in box.json("agent", "list")}["narrow"] == ["lab*"]
    assert "root" not in lab.ssh("user list").stdout


def test_a_list_of_agents_names_no_host_beyond_the_readers_own(box):
    box.device("lab1"), box.device("core1")
    listen_for_ssh(box).start()
    for name, hosts in [("both", "lab1,core1"), ("other", "core1"), ("own", "lab*")]:
        box.agent(name, "--hosts", hosts)
    listed = json.loads(User(box, "lab", "operator", "--hosts", "lab*").ssh("agent list --json").stdout)
    assert {agent["name"]: agent["hosts"] for agent in listed} == {"both": ["lab1"], "own": ["lab*"]}


def test_a_misspelt_limit_to_hosts_is_refused(box):
    box.device("lab1", tags=["lab"])
    box.write_config()
    for slip in ["lab2", "tags:lab", "tags:*"]:
        assert slip in box.cli("user", "add", "ann", "--role", "viewer", "--hosts", slip, status=1).stderr


def test_the_last_admin_stays_unless_removed_on_the_box(box):
    ann = User(listen_for_ssh(box), "ann", "admin")
    box.start().cli("user", "add", "cannot-sign-in", "--role", "admin")
    for slip in [
        "remove ann",
        "set ann --role viewer",
        "set ann --hosts 'x*'",
        "set ann --remove-ssh-key ann-key",
    ]:
        assert "last admin" in ann.ssh("user", slip, status=1).stderr
    bob = User(box, "bob", "admin")
    assert "Removed ann" in ann.ssh("user remove ann").stdout
    box.cli("user", "remove", "bob")
    bob.ssh("hosts", status=255)


def test_people_may_replace_their_own_password_and_nothing_more(box):
    ann, fido = (
        User(listen_for_ssh(box), "ann", "viewer", password=PASSWORD),
        User(box, "keys-only", "viewer"),
    )
    box.start()
    ann.ssh("user set ann --password-stdin", input="another long one")
    ann.ssh("user set ann --password-stdin --role admin", input=PASSWORD, status=1)
    ann.ssh("user set keys-only --password-stdin", input=PASSWORD, status=1)
    fido.ssh("user set keys-only --password-stdin", input=PASSWORD, status=1)
    fido.ssh("user set ann --password-stdin", input=PASSWORD, status=1)
    assert (users(box)["ann"]["role"], users(box)["keys-only"]["has_password"]) == ("viewer", False)
