use super::*;
use crate::config::{AgentAccess, Config, HostConfig};

fn host(keys: &str) -> Result<HostConfig, Problem> {
    let config = Config::parse(Path::new("/nowhere/p.toml"), &format!("[hosts.a]\n{keys}"))?;
    Ok((*config.hosts["a"]).clone())
}

#[test]
fn an_address_has_one_spelling_and_its_kind_s_port() {
    let cases = [
        ("ssh = ' SW1.Example.NET. '", "sw1.example.net:22", true),
        ("telnet = '192.0.2.1'", "192.0.2.1:23", true),
        ("ssh = '2001:DB8:0::1'", "[2001:db8::1]:22", true),
        ("ssh = '[::1]:830'", "[::1]:830", false),
        ("ssh = '[::ffff:127.0.0.1]'", "127.0.0.1:22", false),
        ("rfc2217 = 'localhost:7001'", "localhost:7001", false),
        ("command = ['bin/x', 'a b']", "/nowhere/bin/x 'a b'", false),
    ];
    for (keys, place, is_real) in cases {
        let endpoint = host(keys).unwrap().endpoint;
        assert_eq!((endpoint.place().as_str(), endpoint.is_real()), (place, is_real));
    }
}

#[test]
fn each_mistake_is_told_with_its_line_and_its_mend() {
    let cases = [
        ("ssh = 'a'\ntelnet = 'a'", 3, "Keep one"),
        ("ssh = 'a'\nbaud = 9600", 3, "`baud` goes with `serial` or `rfc2217`"),
        ("telnet = 'a'\nlegacy_algorithms = true", 3, "goes with `ssh`"),
        ("ssh = 'a'\nhost_key = 'MD5:aa:bb'", 3, "ssh-keygen -l"),
        ("ssh = 'root@a'", 2, "as `user`"),
        ("ssh = 'a:99999'", 2, "port from 1"),
        ("ssh = '192.0.2.256'", 2, "Write it like"),
        ("ssh = '0x7f.1'", 2, "Write it like"),
        ("rfc2217 = 'a'", 2, "port from 1"),
        ("command = []", 2, "no program"),
    ];
    for (keys, line, expected) in cases {
        let problem = host(keys).unwrap_err();
        assert!(problem.line == Some(line) && problem.message.contains(expected), "{problem}");
    }
}

#[test]
fn a_fingerprint_is_found_in_a_line_of_ssh_keygen() {
    let print = format!("SHA256:{}", "aB+/".repeat(11).split_at(43).0);
    assert_eq!(fingerprint(&format!("256 {print}= root@sw1 (ED25519)\r\n")), Ok(print));
}

#[test]
fn a_program_on_the_box_is_hidden_from_agents_unless_the_owner_says_otherwise() {
    assert_eq!(host("command = ['sh']").unwrap().agent_access, AgentAccess::None);
    assert_eq!(host("ssh = 'a'").unwrap().agent_access, AgentAccess::Gated);
}
