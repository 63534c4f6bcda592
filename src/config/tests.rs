use super::*;
use crate::dialect::risk::Risk;

const HOST: &str = "[hosts.sw1]\nserial = \"/dev/ttyUSB0\"\n";

fn parse(text: &str) -> Result<Config, Problem> {
    Config::parse(Path::new("/nowhere/p.toml"), text)
}

#[test]
fn each_mistake_is_told_with_its_line_and_its_mend() {
    let cases = [
        (format!("{HOST}buad = 9600"), 3, "Did you mean `baud`?"),
        (format!("{HOST}agent_access = \"Watch\""), 3, "Did you mean `watch`?"),
        (format!("{HOST}\nprofile = \"generik\""), 4, "Did you mean `generic`?"),
        (format!("{HOST}encoding = \"shiftjis\""), 3, "Did you mean `shift_jis`?"),
        (format!("{HOST}baud = \"9600\""), 3, "Correct `baud = \"9600\"`"),
        (format!("{HOST}data_bits = 9"), 3, "Use 5 to 8"),
        (format!("{HOST}power = {{ gpio = 4, active = \"high\" }}"), 3, "`wiring`"),
        (format!("{HOST}reset = {{ gpio = 4, active = \"low\" }}\n[panel]\nled = 4"), 3, "`panel.led`"),
        (format!("{HOST}[hosts.sw2]\nserial = \"/dev/ttyUSB0\""), 4, "same port"),
        (format!("{HOST}[gpio]\nsimulated = true"), 4, "real device `sw1`"),
        ("[hosts.\"../x\"]\nserial = \"/dev/ttyS0\"".into(), 1, "cannot be the name of a host"),
        ("[listen]\nhttp = \"0.0.0.0:80\"".into(), 2, "loopback"),
        ("[[rules]]\nthen = \"ask\"\n[[rules]]\nhosts = []\nthen = \"deny\"".into(), 4, "matches nothing"),
        ("[hosts.sw1.example.net]\nssh = \"sw1\"".into(), 1, "[hosts.\"sw1.example.net\"]"),
        (format!("{HOST}[hosts.sw1.powr]\ngpio = 4"), 3, "Did you mean `power`?"),
        ("[listen]\nnames = [\"::1\", \"oob1:8443\"]".into(), 2, "`oob1:8443` is not a name"),
        ("[[rule]]\nthen = \"deny\"".into(), 1, "Did you mean `rules`?"),
    ];
    for (text, line, expected) in cases {
        let problem = parse(&text).unwrap_err();
        assert_eq!(problem.line, Some(line), "{problem}");
        assert!(problem.message.contains(expected), "{problem}");
    }
}

#[test]
fn a_selector_that_picks_no_host_is_warned_of_wherever_it_stands() {
    let tables = [
        "[[rules]]\nthen = \"deny\"",
        "[[watch]]\nname = \"a\"\npattern = \"a\"",
        "[schedule]\ncapture_every_minutes = 1",
    ];
    for table in tables {
        let text = format!("{HOST}{table}\nhosts = [\"sw1\", \"sw2\"]");
        let lines: Vec<_> = parse(&text).unwrap().warnings.iter().map(|warning| warning.line).collect();
        assert_eq!(lines, [Some(text.lines().count())], "{table}");
    }
}

#[test]
fn a_button_on_the_panel_becomes_the_default_way_to_approve() {
    assert_eq!(parse(HOST).unwrap().hosts["sw1"].approval, Approval::Any);
    assert_eq!(
        parse(&format!("{HOST}[panel]\nbutton = 17")).unwrap().hosts["sw1"].approval,
        Approval::Button
    );
}

#[test]
fn a_listen_table_turns_off_the_listeners_that_it_leaves_out() {
    assert!(parse("").unwrap().listen.https.is_some());
    assert_eq!(parse("[listen]\nhttp = \"127.0.0.1:1\"").unwrap().listen.https, None);
}

#[test]
fn an_allow_rule_reaches_high_risk_only_on_purpose() {
    let most = |keys: &str| *parse(&format!("[[rules]]\n{keys}")).unwrap().rules[0].risks().end();
    assert_eq!(most("then = \"allow\""), Risk::Medium);
    assert_eq!(most("then = \"allow\"\ncommands = [\"re*\"]"), Risk::Medium);
    assert_eq!(most("then = \"allow\"\ncommands = [\"reload\"]"), Risk::High);
    assert_eq!(most("then = \"deny\""), Risk::High);
}

#[test]
fn files_from_windows_editors_read_the_same() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("p.toml");
    let windows = format!("\u{feff}{}", HOST.replace('\n', " \r\n"));
    for bytes in [windows.clone().into_bytes(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(Config::load(&path).unwrap().hosts, parse(HOST).unwrap().hosts);
    }
}

#[test]
fn an_empty_file_is_not_taken_for_an_empty_rack() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(Config::load(file.path()).unwrap_err().message.contains("is empty"));
}

#[test]
fn the_state_folder_is_found_in_a_broken_file() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("p.toml");
    std::fs::write(&path, "state_dir = \"state\"\n[hosts.sw1\nbaud = ").unwrap();
    assert_eq!(Config::state_dir_of(&path).unwrap(), dir.path().join("state"));
}

#[test]
fn the_template_is_valid_with_its_examples_on_or_off() {
    let text = template(Path::new("/var/lib/p \"x\""), &["/dev/ttyUSB0".into()]);
    let config = parse(&text).unwrap();
    assert_eq!((config.hosts.len(), config.rules.len()), (1, 0));
    let is_example = |line: &str| line.starts_with('[') || line.contains(" = ");
    let lines =
        text.lines().map(|line| line.strip_prefix("# ").filter(|rest| is_example(rest)).unwrap_or(line));
    let config = parse(&lines.collect::<Vec<_>>().join("\n")).unwrap();
    assert_eq!((config.hosts.len(), config.rules.len(), config.warnings.len()), (2, 1, 0));
}
