//! What a command's output can hold, and how it can end.

use regex::Regex;
use tokio::time::Instant;

use super::bench::{Bench, Delivery, Print, ms};
use super::device::Cli;
use crate::dialect::{Mode, State};
use crate::host::exchange::{End, Stop, Wire};

pub const LOG: &str = "*Mar  1 00:04:53.009: %LINK-3-UPDOWN: Interface Gi0/1, changed state to down";

/// A switch with modes, a rename, and a `reload` that asks twice.
pub fn switch() -> Cli {
    Cli::new("sw1#", |line, command, print| match (line.prompt.as_str(), command) {
        ("Save? [yes/no]: ", _) | (_, "erase") => {
            (line.prompt, line.single_key) = ("Proceed? [confirm]".into(), true);
        }
        ("Proceed? [confirm]", "y" | "") => line.prompt = "Really? (y/n) ".into(),
        ("Proceed? [confirm]" | "Really? (y/n) ", _) | (_, "end") => line.prompt = "sw1#".into(),
        (_, "reload") => line.prompt = "Save? [yes/no]: ".into(),
        (_, "conf t") => line.prompt = "sw1(config)#".into(),
        (_, "hostname core-sw1") => line.prompt = "core-sw1(config)#".into(),
        (_, "show clock") => print.now("12:00\r\n"),
        (_, "show version") => print.now("Cisco IOS Software, Version 15.2\r\n"),
        (_, "show cdp") => print.now("Cisco Nexus Operating System (NX-OS) Software\r\n"),
        (_, "ping") => {
            print.now("one\r\ntwo\r\n");
            line.hung = true;
        }
        (_, "") => {}
        _ => print.now("     ^\r\n% Invalid input detected at '^' marker.\r\n\r\n"),
    })
}

pub fn shell(prompt: &str) -> Cli {
    let (mut status, own) = (0, prompt.to_owned());
    Cli::new(prompt, move |line, command, print| {
        let last = std::mem::take(&mut status);
        line.prompt.clone_from(&own);
        match command {
            "echo $?" => print.now(format!("{last}\r\n")),
            "printf abc" => print.now("abc"),
            "echo 'open" => line.prompt = "> ".into(),
            "true" => {}
            other => {
                status = 127;
                print.now(format!("sh: {other}: not found\r\n"));
            }
        }
    })
}

#[tokio::test(start_paused = true)]
async fn a_prompt_device_costs_one_quiet_gap_and_gets_only_the_command() {
    for (device, command, sent) in
        [(switch(), "show clock", "show clock\r"), (shell("u@h:~$ "), "true", "true\recho $?\r")]
    {
        let mut bench = device.at_prompt().await;
        bench.run(command).await.done();
        let ran = bench.run(command).await;
        assert_eq!((ran.took, ran.sent.as_str()), (ms(5), sent));
    }
}

#[tokio::test(start_paused = true)]
async fn paced_output_takes_little_more_than_its_time_on_the_wire() {
    let text = "interface GigabitEthernet0/1\r\n".repeat(100);
    for (size, baud, allowed) in
        [(1, 9600, 1.05), (16, 9600, 1.05), (12, 115_200, 1.15), (115, 115_200, 1.15)]
    {
        let mut bench = Cli::printing("sw1#", &[(0, &text)]).at_prompt().await;
        bench.delivery = Delivery::Paced(size, baud);
        bench.run("show run").await.done();
        let wire = (text.len() + 14) as f64 * 10.0 / f64::from(baud);
        assert!(bench.run("show run").await.took.as_secs_f64() < wire * allowed, "{size} at {baud}");
    }
}

#[tokio::test(start_paused = true)]
async fn output_that_stops_at_a_look_alike_is_followed_to_the_real_prompt() {
    let look_alikes = [
        "contact Ops <ops@example.com>",
        "name \"VLAN #",
        "sw2#",
        "sw1>",
        "sw1(config)#",
        "#",
        "[V200R001]",
        "100%",
        "description to sw1#",
        "Password:",
        "is it up? [y/n]",
        "sw1#show version",
        "Status:",
    ];
    for text in look_alikes {
        let mut bench = Cli::printing("sw1#", &[(0, "first\r\n"), (0, text), (1900, " more\r\nlast\r\n")])
            .at_prompt()
            .await;
        assert_eq!(bench.run("show run").await.done(), format!("first\n{text} more\nlast"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_whole_line_that_equals_the_prompt_is_output() {
    for (prompt, parts) in [
        ("sw1#", [(0, "a\r\nsw1#\r\n"), (9000, "b\r\n")]),
        ("sw1#", [(0, "a\r\nsw1#\r"), (500, "\nb\r\n")]),
        ("sw1# ", [(0, "a\r\nsw1#"), (500, "\r\nb\r\n")]),
        ("sw1#", [(0, "a\r\nsw1#"), (4, "\r\nb\r\n")]),
    ] {
        assert_eq!(Cli::printing(prompt, &parts).at_prompt().await.run("show x").await.done(), "a\nsw1#\nb");
    }
}

#[tokio::test(start_paused = true)]
async fn a_jittery_line_widens_the_gap() {
    let text = "a line of ordinary output\r\nsw1#\r\n".repeat(30);
    for seed in 0..20 {
        let mut bench = Cli::printing("sw1#", &[(0, &text)]).at_prompt().await;
        bench.delivery = Delivery::Split(fastrand::Rng::with_seed(seed), 4, 40_000);
        assert_eq!(bench.run("show run").await.done(), text.replace('\r', "").trim_end());
    }
}

#[tokio::test(start_paused = true)]
async fn output_after_a_false_end_is_reported_and_not_missed_twice() {
    let mut bench = Cli::printing("sw1#", &[(0, "a\r\nsw1#"), (300, "\r\nb\r\n")]).at_prompt().await;
    assert_eq!(bench.run("show x").await.done(), "a");
    bench.idle(ms(1000)).await;
    assert_eq!(bench.reader().take_late_output().unwrap().lines, ["sw1#", "b"]);
    assert_eq!(bench.run("show x").await.done(), "a\nsw1#\nb");
    bench.shows(format!("\r\n{LOG}\r\nsw1#")).await;
    assert!(bench.reader().take_late_output().is_none());
}

#[tokio::test(start_paused = true)]
async fn log_lines_are_returned_apart_wherever_they_land() {
    for text in [
        "a\r\n@\r\nb\r\nsw1#",
        "a\r\n\r\n@\r\nb\r\nsw1#",
        "a\r\nb\r\nsw1#\r\n@\r\n",
        "a\r\nb\r\nsw1#\r\n@",
        "a\r\nb\r\nsw1#@\r\n",
        "a\r\nb\r\nsw1#\r\n@\r\nsw1#",
        "a\r\nb\r\nsw\r\n@\r\n1#",
        "a@\r\n\r\nb\r\nsw1#",
        "a\r\nb\r\nsw1#\r@\r\nsw1#",
    ] {
        let mut bench = Cli::printing("", &[(0, &text.replace('@', LOG))]).at_prompt().await;
        bench.shows("sw1#").await;
        for _ in 0..2 {
            let ran = bench.run("show x").await;
            assert_eq!(
                (&ran.end, ran.output.as_str(), &ran.logs[..]),
                (&End::Done, "a\nb", &[LOG.to_owned()][..]),
                "{text:?}"
            );
            assert_eq!(bench.sighting().identity.as_deref(), Some("sw1#"));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn log_lines_that_never_stop_do_not_hide_the_prompt() {
    let mut bench = Cli::new("", |_, _, print| {
        print.now("a\r\nsw1#");
        (0..2000).for_each(|_| print.after(2, format!("\r\n{LOG}\r\n")));
    })
    .at_prompt()
    .await;
    bench.shows("sw1#").await;
    let ran = bench.run("show x").await;
    assert!(ran.took < ms(1000));
    assert_eq!(ran.done(), "a");
}

#[tokio::test(start_paused = true)]
async fn logs_that_were_asked_for_are_output() {
    for (command, line) in
        [("show logging", LOG), ("sh log | i LINK", LOG), ("dmesg", "[    1.234567] eth0: up")]
    {
        let ran = Cli::printing("sw1#", &[(0, &format!("{line}\r\n{line}\r\n"))])
            .at_prompt()
            .await
            .run(command)
            .await;
        assert_eq!((ran.logs.len(), ran.done()), (0, format!("{line}\n{line}")));
    }
}

#[tokio::test(start_paused = true)]
async fn pagers_are_answered_and_leave_nothing() {
    let blanks = |count| " ".repeat(count);
    for (marker, erase) in [
        (" --More-- ", format!("{0}{1}{0}", "\x08".repeat(9), blanks(8))),
        ("\x1b[7m--More--\x1b[m", "\x07\r".into()),
        ("<--- More --->", format!("\r{}\r", blanks(14))),
        ("---(more 83%)---", format!("\r{}\r", blanks(40))),
        ("  ---- More ----", format!("\x1b[42D{}\x1b[42D", blanks(42))),
        (
            "-- MORE --, next page: Space, next line: Enter, quit: Control-C",
            "\x1b[24;1H\x1b[2K\x1b[24;1H".into(),
        ),
        ("--More-- or (q)uit", "\r\n".into()),
        ("--More--", String::new()),
        ("More: <space>,  Quit: q or CTRL+Z, One line: <return> ", "\r\x1b[K".into()),
        ("-- [Q quit|D dump|down]", "\r\x1b[K".into()),
        ("Press <SPACE> to continue or <Q> to quit:", "\x1b[60D\x1b[K".into()),
        ("Press any key to continue (Q to quit)", "\r\x1b[K".into()),
        ("\x1b[7mlines 1-23 \x1b[m\0\0\x1b[K", "\r\x1b[K".into()),
        (":\x1b[K", "\r\x1b[K".into()),
        ("---つづく---", format!("\r{}\r", blanks(12))),
    ] {
        for seed in 0..6 {
            let erase = erase.clone();
            let device = Cli::new("sw1#", move |line, _, print| {
                print.now(format!("a\r\n{marker}"));
                line.pages =
                    [format!("{erase}!\r\n\r\n{marker}").into(), format!("{erase} c\r\n").into()].into();
            });
            let mut bench = device.at_prompt().await;
            bench.delivery = Delivery::Split(fastrand::Rng::with_seed(seed), 1 << seed, 2000);
            let output = bench.run("show run").await.done();
            assert_eq!(output.replace("\nc", "\n c"), "a\n!\n\n c", "{marker:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_prompt_is_followed_through_modes_and_a_rename() {
    let mut bench = switch().at_prompt().await;
    for (command, prompt, mode) in [
        ("conf t", "sw1(config)#", Mode::Config),
        ("hostname core-sw1", "core-sw1(config)#", Mode::Config),
        ("end", "sw1#", Mode::Privileged),
    ] {
        let ran = bench.run(command).await;
        assert!(ran.took < ms(500));
        assert_eq!(ran.done(), "");
        let sighting = bench.sighting();
        assert_eq!((sighting.prompt.as_deref(), sighting.mode), (Some(prompt), Some(mode)));
    }
}

#[tokio::test(start_paused = true)]
async fn clocks_counters_and_unsaved_flags_leave_the_identity_alone() {
    let prompts: [fn(u32) -> String; 5] = [
        |n| format!("[12:00:{n:02}] sw1#"),
        |n| format!("{}X460.{n} # ", if n % 2 == 0 { "* " } else { "" }),
        |n| format!("rommon {n} > "),
        |n| format!("[{}core]", if n % 2 == 0 { '*' } else { '~' }),
        |n| format!("sw1[{n}]>"),
    ];
    for prompt in prompts {
        let mut count = 7;
        let device = Cli::new(&prompt(count), move |line, _, print| {
            count += 1;
            line.prompt = prompt(count);
            print.now("ok\r\n");
        });
        let mut bench = device.at_prompt().await;
        assert_eq!(bench.run("show x").await.done(), "ok");
        let identity = bench.sighting().identity;
        for _ in 0..4 {
            let ran = bench.run("show x").await;
            assert_eq!((ran.took, ran.done(), &bench.sighting().identity), (ms(5), "ok".into(), &identity));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_lines_that_head_a_prompt_are_not_output() {
    let mut bench = Cli::printing("\r\n{master:0}[edit]\r\nops@mx# ", &[(0, "done\r\n")]).at_prompt().await;
    assert_eq!(bench.run("commit").await.done(), "done");
}

#[tokio::test(start_paused = true)]
async fn a_switch_that_draws_with_cursor_moves_is_read() {
    let mut device = Cli::new(
        "\x1b[1;24r\x1b[24;1H\x1b[2K\x1b[?25h\x1b[24;1HHP 2530# \x1b[24;1H\x1b[24;10H",
        |_, _, print| {
            print.now("\x1b[1;0H\x1b[1M\x1b[24;1H\x1b[1L\x1b[24;1H\x1b[2K one\x1bE two\x1b[1;0H\x1b[1M\x1b[24;1H\x1b[1L");
        },
    );
    device.echo =
        Box::new(|typed| format!("\x1b[24;{}H{}\x1b[?25h", 9 + typed.len(), &typed[typed.len() - 1..]));
    assert_eq!(device.at_prompt().await.run("show system").await.done(), " one\n two");
}

#[tokio::test(start_paused = true)]
async fn a_complaint_is_given_as_the_device_error() {
    let ran = switch().at_prompt().await.run("show nonsense").await;
    assert_eq!(ran.device_error.as_deref(), Some("% Invalid input detected at '^' marker."));
    assert!(ran.done().contains("% Invalid input"));
    let config = format!("{}Error: none\r\n", "line\r\n".repeat(9));
    assert_eq!(
        Cli::printing("sw1#", &[(0, &config)]).at_prompt().await.run("show run").await.device_error,
        None
    );
}

#[tokio::test(start_paused = true)]
async fn shells_give_their_exit_status() {
    for prompt in ["u@h:~$ ", "/ # ", "# ", "$ ", "[root@h tmp]# ", "bash-5.2# ", "=> "] {
        let mut bench = shell(prompt).at_prompt().await;
        let ran = bench.run("nope").await;
        assert_eq!(
            (ran.exit_code, ran.device_error.as_deref()),
            (Some(127), Some("sh: nope: not found")),
            "{prompt}"
        );
        let ran = bench.run("printf abc").await;
        assert_eq!((ran.exit_code, ran.done().as_str()), (Some(0), "abc"), "{prompt}");
        assert_eq!(bench.run("echo 'open").await.end, End::NeedsInput);
    }
}

#[tokio::test(start_paused = true)]
async fn a_shell_that_gives_no_status_is_asked_once() {
    let mut bench = Cli::printing("u@h:~$ ", &[(0, "text\r\n")]).at_prompt().await;
    assert_eq!(bench.run("ls").await.exit_code, None);
    assert_eq!(bench.run("ls").await.sent, "ls\r");
}

#[tokio::test(start_paused = true)]
async fn silence_is_not_success_and_blocks_the_next_command_until_an_interrupt() {
    let mut bench = switch().at_prompt().await;
    let ran = bench.run("ping").await;
    assert!(matches!(ran.end, End::Unknown(_)) && ran.output == "one\ntwo", "{ran:?}");
    bench.idle(ms(600_000)).await;
    assert_eq!(bench.sighting().state, State::Busy);
    assert_eq!(bench.run("show clock").await.blocked(), "");
    bench.press(&["Ctrl+C"]).await.done();
    assert_eq!(bench.run("show clock").await.done(), "12:00");
}

#[tokio::test(start_paused = true)]
async fn endless_output_stops_at_the_cap_or_at_what_was_expected() {
    let endless =
        || Cli::new("sw1#", |_, _, print| (0..100).for_each(|n| print.after(1000, format!("reply {n}\r\n"))));
    let mut bench = endless().at_prompt().await;
    bench.errand.max_time = ms(3500);
    let ran = bench.run("ping").await;
    assert!(matches!(ran.end, End::Unknown(_)) && ran.output.ends_with("reply 2"), "{ran:?}");
    let mut bench = endless().at_prompt().await;
    bench.errand.expect = Regex::new("reply 1|ping").ok();
    assert_eq!(bench.run("ping").await.done(), "reply 0\nreply 1");
    assert_eq!(bench.sighting().state, State::Busy);
}

#[tokio::test(start_paused = true)]
async fn a_halt_keeps_the_output_so_far() {
    let mut bench = switch().at_prompt().await;
    bench.halt_at = Some(Instant::now() + ms(100));
    let ran = bench.run("ping").await;
    assert!(matches!(ran.end, End::Stopped { why: Stop::Halted(_), entered: true }));
    assert_eq!(ran.output, "one\ntwo");
}

#[tokio::test(start_paused = true)]
async fn only_a_version_command_makes_the_platform_certain() {
    let mut bench = switch().at_prompt().await;
    let names = |bench: &Bench<Cli>| -> Vec<_> {
        bench.reader().platform().candidates.iter().map(|c| c.profile.name.clone()).collect()
    };
    let all = names(&bench).len();
    bench.run("show cdp").await.done();
    assert_eq!((names(&bench).len(), bench.reader().platform().certain), (all, false));
    bench.run("show version").await.done();
    bench.run("conf t").await.done();
    assert_eq!((names(&bench), bench.reader().platform().certain), (vec!["cisco-ios".into()], true));
    bench.shows("\r\nother#").await;
    assert!(!bench.reader().platform().certain);
}

#[tokio::test(start_paused = true)]
async fn shift_jis_goes_both_ways_and_what_it_cannot_express_is_not_sent() {
    let encode = |text| encoding_rs::SHIFT_JIS.encode(text).0.into_owned();
    let device = Cli::new("> ", move |line, _, print: &mut Print| {
        print.now(encode("表ポ寺\r\n---つづく---"));
        line.pages.push_back(encode("\r            \rエラー: 終\r\n"));
    });
    let mut bench = Bench::with_profile(device, "yamaha-rtx");
    bench.shows("> ").await;
    bench.delivery = Delivery::Paced(1, 9600);
    let ran = bench.run("show 表").await;
    assert_eq!(
        (ran.device_error.as_deref(), ran.output.as_str()),
        (Some("エラー: 終"), "表ポ寺\nエラー: 終")
    );
    assert!(bench.sent.ends_with(b"show \x95\x5c\r "));
    for command in ["show 🙂", "show ¥"] {
        let ran = bench.run(command).await;
        assert!(matches!(ran.end, End::Failed(_)) && ran.sent.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_terminal_query_is_answered_while_the_device_waits_for_it() {
    let device = Cli::new("sw1#", |line, _, print| {
        print.now("\x1b7\x1b[999;999H\x1b[6n");
        line.hung = true;
    });
    assert!(device.at_prompt().await.run("resize").await.sent.ends_with("resize\r\x1b[24;80R"));
}

#[tokio::test(start_paused = true)]
async fn a_full_screen_program_is_left_to_keys() {
    let device = Cli::new("u@h:~$ ", |line, _, print| {
        print.now("\x1b[?1049h\x1b[?1h\x1b[H\x1b[2Jtext\x1b[24;1H\"f\" 1L\x1b[1;1H");
        (line.hung, line.silent) = (true, true);
    });
    let mut bench = device.at_prompt().await;
    assert_eq!(bench.run("vi f").await.end, End::NeedsInput);
    assert_eq!(bench.run("ls").await.blocked(), "");
    assert_eq!(bench.press(&["Up"]).await.sent, "\x1bOA");
    assert!(bench.reader().screen().starts_with("text\n"));
}

#[tokio::test(start_paused = true)]
async fn a_look_alike_without_the_prompts_escape_sequences_is_output() {
    let device = Cli::printing("\x1b[4msw1#\x1b[m", &[(0, "a\r\nsw1#"), (500, "\r\nb\r\n")]);
    assert_eq!(device.at_prompt().await.run("show x").await.done(), "a\nsw1#\nb");
}

#[tokio::test(start_paused = true)]
async fn a_pager_that_repaints_its_last_screen_repeats_nothing() {
    let screen = |lines: &str, marker: &str| format!("\x1b[0;0H\x1b[K{lines}\r\n\x1b[24;0H\x1b[K{marker}");
    let device = Cli::new("sw1#", move |line, _, print| {
        print.now(screen("1\r\n2\r\n3\r\n4\r\n5", "\x1b[7mfile\x1b[m"));
        let last = screen("3\r\n4\r\n5\r\n6\r\n~", "\x1b[7m(END)\x1b[m");
        line.pages = [last.into(), b"\x1b[24;0H\x1b[K".to_vec()].into();
    });
    assert_eq!(device.at_prompt().await.run("less file").await.done(), "1\n2\n3\n4\n5\n6");
}
