use super::*;
use crate::sim::tests::Rig;

fn switch() -> Rig<Switch> {
    Rig::new(|now| Switch::new("sw1", now).unwrap())
}

#[test]
fn the_shut_uplink_can_be_found_and_mended() {
    let mut sw = switch();
    assert_eq!(
        sw.send("sh ip int br | i admin\r"),
        "sh ip int br | i admin\nGigabitEthernet1/0/24  unassigned      YES unset  administratively down down\nsw1#"
    );
    assert!(!sw.send("sh cdp nei\r").contains("edge-rtr1"));
    assert!(
        (sw.send("ping 192.0.2.1\r") + &sw.wait(5000))
            .ends_with(".....\nSuccess rate is 0 percent (0/5)\nsw1#")
    );
    assert!(sw.send("conf t\rint gi 1/0/24\rno shut\r").ends_with("no shut\nsw1(config-if)#"));
    assert!(sw.wait(1000).ends_with("Interface GigabitEthernet1/0/24, changed state to up\nsw1(config-if)#"));
    assert!(sw.send("do sh lldp nei\r").contains("edge-rtr1           Gi1/0/24"));
    assert!(sw.send("\x1aping 192.0.2.1\r").contains("!!!!!"));
}

#[test]
fn mistakes_are_refused_as_ios_refuses_them() {
    let mut sw = switch();
    assert_eq!(
        sw.send("show bogus\r"),
        "show bogus\n         ^\n% Invalid input detected at '^' marker.\n\nsw1#"
    );
    assert!(sw.send("show i\r").contains("% Ambiguous command:  \"show i\""));
    assert!(sw.send("show ip\r").contains("% Incomplete command."));
    assert!(sw.send("disable\rshow run\r").ends_with("marker.\n\nsw1>"));
    assert!(sw.send("en\rconf t\rint gi1/0/25\r").ends_with("marker.\n\nsw1(config)#"));
}

#[test]
fn paging_changes_nothing_but_the_pauses() {
    let mut sw = switch();
    let mut paged = sw.send("show run\r");
    assert_eq!(paged.lines().count(), 25);
    while paged.ends_with(" --More-- ") {
        paged += &sw.send(" ");
    }
    assert!(sw.send("show run\rq").ends_with("\x08\nsw1#"));
    sw.send("term len 0\r");
    let pause = sw.machine.plain("more") + &sw.machine.plain("erase");
    assert_eq!(paged.replace(&pause, ""), sw.send("show run\r"));
}

#[test]
fn help_and_completion_leave_the_line_typed() {
    let mut sw = switch();
    assert_eq!(sw.send("sh v?"), "sh v?\nversion  vlan\n\nsw1#sh v");
    assert!(sw.send("l\t").ends_with("\nsw1#sh vlan "));
    assert!(sw.send("?").ends_with("One line each\n  <cr>\n\nsw1#sh vlan "));
    assert!(sw.send("\x01\x05\x15lock\x1b[Hsh c\r").contains(" UTC "));
}

#[test]
fn settings_are_replaced_added_and_removed() {
    let mut sw = switch();
    sw.send("conf t\rint g1/0/1\rno desc\rsw acc vlan 20\rdesc {host} | x\rhostname core\rusername u secret hunter2\rend\r");
    assert_eq!(
        sw.send("sh run | sec 1/0/1$\r").lines().skip(1).take(3).collect::<Vec<_>>(),
        ["interface GigabitEthernet1/0/1", " description {host} | x", " switchport access vlan 20"]
    );
    let users = sw.send("sh run | inc ^username u\r");
    assert!(users.contains("secret 9 $9$") && !users.contains("hunter2") && users.ends_with("core#"));
}

#[test]
fn a_reload_asks_first_and_loses_what_was_not_saved() {
    let mut sw = switch();
    sw.send("conf t\rhostname saved\rdo wr\rhostname unsaved\rend\r");
    assert!(sw.send("reload\r").ends_with("Save? [yes/no]: "));
    assert!(sw.send("no\r").ends_with("[confirm]"));
    assert_eq!(sw.send("n"), "\nunsaved#");
    sw.send("reload\rno\r\r");
    assert!(sw.wait(10_000).contains("Press RETURN to get started!"));
    assert_eq!(sw.send("\r"), "\nsaved>");
}

#[test]
fn timed_undos_fire_unless_called_off() {
    let mut sw = switch();
    sw.send("conf t revert timer 1\rhostname kept\rend\rconf confirm\rconf t revert timer 1\rhostname lost\rend\r");
    assert!(sw.wait(60_000).ends_with("kept#"));
    sw.send("reload in 1\rno\ryreload cancel\r");
    assert!(sw.wait(200_000).ends_with("kept#"));
    sw.send("reload in 1\rno\ry");
    assert!(sw.wait(70_000).contains("%SYS-5-RESTART"));
}

#[test]
fn every_show_command_prints_something() {
    let mut sw = switch();
    sw.send("terminal length 0\r");
    let data = sw.machine.data.clone();
    for pattern in data.commands.values().flat_map(|mode| mode.keys()).filter(|line| line.starts_with("show"))
    {
        let output = sw.send(&(pattern.replace("INTERFACE", "gi1/0/9") + "\r"));
        assert!(output.lines().count() > 2 && !output.contains("\n%"), "{output}");
    }
}
