use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::*;
use crate::config::{Revision, Written};

const FILE: &str = r#"# The rack in room 4.

# Consoles

# The old one.
[hosts.sw1]
serial = '/dev/ttyUSB0'
baud = 9600   # since 2019

[hosts.sw2]
serial = "/dev/ttyUSB1"

[[rules]] # reads
max_risk = "low"
then = "allow"
"#;

fn edits(edits: serde_json::Value) -> Vec<Edit> {
    serde_json::from_value(edits).unwrap()
}

#[test]
fn only_what_is_edited_changes() {
    let keys = json!({ "serial": "/dev/ttyUSB0", "baud": 115200, "tags": ["core"] });
    let changed = apply(FILE, &edits(json!([{ "edit": "change_host", "name": "sw1", "keys": keys }])));
    assert_eq!(
        changed.unwrap(),
        FILE.replace("9600   # since 2019", "115200   # since 2019\ntags = [\"core\"]")
    );
    let added = edits(json!([{ "edit": "add_host", "name": "a.b", "keys": { "serial": "x\"\n[gpio]" } }]));
    let text = apply(FILE, &added).unwrap();
    assert_eq!(text.parse::<toml::Table>().unwrap()["hosts"]["a.b"]["serial"].as_str(), Some("x\"\n[gpio]"));
    assert_eq!(apply(&text, &[Edit::RemoveHost { name: "a.b".into() }]).unwrap(), FILE);
}

#[test]
fn a_removed_table_takes_only_its_own_comments() {
    let text = apply(FILE, &[Edit::RemoveHost { name: "sw1".into() }]).unwrap();
    assert!(text.starts_with("# The rack in room 4.\n\n# Consoles\n\n[hosts.sw2]\n"), "{text}");
    let text = apply(&text, &[Edit::RemoveRule { number: 1 }, Edit::RemoveHost { name: "sw2".into() }]);
    assert_eq!(text.unwrap().trim(), "# The rack in room 4.\n\n# Consoles");
}

#[test]
fn inline_tables_are_edited_too() {
    let file = "rules = [{ then = \"ask\" }]\nhosts = { a = { serial = \"x\" } }\n";
    let all = edits(json!([
        { "edit": "add_rule", "keys": { "then": "deny" } },
        { "edit": "change_rule", "number": 2, "keys": { "min_risk": "high" } },
        { "edit": "remove_rule", "number": 1 },
        { "edit": "add_host", "name": "b", "keys": { "serial": "y" } },
        { "edit": "remove_host", "name": "a" },
    ]));
    let expected = "rules = [{ then = 'deny', min_risk = 'high' }]\nhosts.b.serial = 'y'";
    assert_eq!(apply(file, &all).unwrap().parse::<toml::Table>(), expected.parse());
    for number in [0, 2] {
        assert_eq!(apply(file, &[Edit::RemoveRule { number }]).unwrap_err().code, Code::NotFound);
    }
}

#[test]
fn saving_keeps_the_link_mode_mark_and_line_endings_and_never_overwrites() {
    let dir = tempfile::tempdir().unwrap();
    let (real, path) = (dir.path().join("real.toml"), dir.path().join("link.toml"));
    let saved_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    std::fs::write(&real, saved_on_windows(FILE)).unwrap();
    std::fs::set_permissions(&real, PermissionsExt::from_mode(0o640)).unwrap();
    std::os::unix::fs::symlink(&real, &path).unwrap();
    let version = Written::read(&path).unwrap().version;
    let baud = |baud| edits(json!([{ "edit": "change_host", "name": "sw1", "keys": { "baud": baud } }]));
    let [first, second] = [300, 1200].map(|rate| Revision::new(&path, Some(&version), &baud(rate)).unwrap());
    first.save(|| ()).unwrap();
    assert_eq!(second.save(|| ()).unwrap_err().code, Code::Conflict);
    assert_eq!(Revision::new(&path, Some(&version), &baud(1200)).err().unwrap().code, Code::Conflict);
    assert_eq!(std::fs::read_to_string(&real).unwrap(), saved_on_windows(&FILE.replace("9600", "300")));
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(Written::read(&path).unwrap().version, first.version());
    assert_eq!(dir.path().read_dir().unwrap().count(), 2);
}

#[test]
fn an_edit_gets_the_parsers_message_and_no_way_onto_the_box() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, FILE).unwrap();
    for (keys, code, words) in [
        (json!({ "serial": "/dev/ttyUSB7", "buad": 1 }), Code::BadArgument, "Did you mean `baud`?"),
        (json!({ "command": ["sh"] }), Code::Forbidden, "only the config file"),
        (json!({ "ssh": "sw1", "ssh_agent": "/run/agent" }), Code::Forbidden, "only the config file"),
        (json!({ "serial": "/etc/passwd" }), Code::Forbidden, "not a serial port"),
        (json!({ "serial": "/dev/serial/../watchdog" }), Code::Forbidden, "not a serial port"),
    ] {
        let add = edits(json!([{ "edit": "add_host", "name": "x", "keys": keys }]));
        let refusal = Revision::new(file.path(), None, &add).err().unwrap();
        assert!(refusal.code == code && refusal.problem.contains(words), "{refusal}");
    }
}
