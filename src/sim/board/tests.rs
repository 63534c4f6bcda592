use super::*;
use crate::sim::tests::Rig;

fn board() -> Rig<Board> {
    Rig::new(|now| Board::new("pi", now).unwrap())
}

#[test]
fn the_shell_reports_exit_statuses_through_quotes_and_chains() {
    let mut board = board();
    for (line, output) in [
        ("nope", "-sh: nope: not found\n"),
        (r#"echo "rc=$?." 'a$?'b ${?}c \$?"#, "rc=127. a$?b 127c $?\n"),
        ("false && echo yes || echo no$?; echo $? # note", "no1\n0\n"),
        ("dmesg | grep -i FAILED | tail -n 1", "[    0.951377] lm75 1-0048: probe failed with error -121\n"),
        ("cat /nope 2>/dev/null; printf '<%d>\\n' $?", "<1>\n"),
        ("cat /etc/hostname; ls /var", "pi\nlog\n"),
    ] {
        assert_eq!(board.send(&format!("{line}\r")), format!("{line}\n{output}root@pi:~# "));
    }
    assert_eq!(board.send("echo 'a\rb'\r"), "echo 'a\n> b'\na\nb\nroot@pi:~# ");
}

#[test]
fn sleep_holds_the_prompt_until_it_ends_or_is_interrupted() {
    let mut board = board();
    board.send("sleep 2; echo up\r");
    assert_eq!((board.wait(1999), board.wait(1)), (String::new(), "up\nroot@pi:~# ".into()));
    assert!(board.send("sleep 9; echo up\r\x03echo $?\r").ends_with("\n130\nroot@pi:~# "));
}

#[test]
fn a_key_in_the_countdown_stops_in_the_bootloader_and_only_saved_variables_last() {
    let mut board = board();
    board.send("reboot\r");
    assert!(board.wait(1000).ends_with("Hit any key to stop autoboot:  2 "));
    assert!(board.send(" ").ends_with("\n=> "));
    assert!(board.send("nope; echo $?\r").ends_with("try 'help'\n1\n=> "));
    assert!(board.send("version\r\r").matches("U-Boot").count() == 2);
    assert!(board.send("setenv loop run loop; run loop\r").contains("too deeply"));
    board.send("setenv bootargs kept; saveenv; setenv bootargs lost; reset\r");
    let boot = board.wait(10_000);
    assert!(boot.contains("Kernel command line: kept\n") && boot.ends_with("root@pi:~# "));
    assert!(board.send("uptime\r").contains("up 0 days, 0 hours, 0 min"));
}

#[test]
fn without_power_it_is_silent() {
    let mut board = board();
    board.send("reboot\r");
    board.machine.power(false, board.now);
    assert_eq!(board.send("\r") + &board.wait(60_000), "");
    board.machine.power(true, board.now);
    assert!(board.wait(10_000).starts_with("\n\nU-Boot"));
}
