//! What is sent, and what must not be.

use std::sync::atomic::{AtomicU32, Ordering};

use super::bench::{Bench, Device, Print, ms};
use super::device::{Cli, Controls};
use super::situations::{LOG, shell, switch};
use crate::dialect::State;
use crate::host::exchange::{End, Key, Wire, detect_baud};
use crate::host::transport::Control;

#[tokio::test(start_paused = true)]
async fn nothing_is_typed_into_whatever_waits() {
    for (text, state) in [
        ("Proceed with reload? [confirm]", State::Question),
        ("Destination filename [startup-config]? ", State::Question),
        ("Destination filename [startup-config]? back", State::Question),
        ("Would you like to enter the initial configuration dialog? [yes/no]: ", State::Question),
        ("Do you want to continue? (y/n)", State::Question),
        ("This will reboot the system. (y/n)?  [n] ", State::Question),
        ("Exit with uncommitted changes? [yes,no] (yes) ", State::Question),
        ("Continue? [Y/N]:", State::Question),
        ("Save? [yes/no/cancel/diff]:", State::Question),
        ("Do you wish to continue? y/n [n]:", State::Question),
        ("Save it? [Y]es, [N]o, [A]sk later:", State::Question),
        ("新しい設定を保存しますか? (Y/N)", State::Question),
        ("Enter host name [Router]: ", State::Question),
        ("rm: remove regular file 'x'? ", State::Question),
        ("Password: ", State::Secret),
        ("[sudo] password for ops: ", State::Secret),
        ("new password> ", State::Secret),
        ("Username: ", State::Login),
        ("board login: ", State::Login),
        (" --More-- ", State::Pager),
    ] {
        for after in [String::new(), format!("\r\n{LOG}\r\n"), format!("\r\n{LOG}")] {
            let mut bench = switch().at_prompt().await;
            bench.shows(format!("x\r\n{text}")).await;
            let before = bench.sighting();
            bench.shows(&after).await;
            bench.reader().interrupted();
            assert_eq!((before.state, &bench.sighting()), (state, &before), "{text:?} {after:?}");
            assert_eq!(bench.run("show clock").await.blocked(), "", "{text:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_enter_after_a_single_key_answer_does_not_reach_the_next_question() {
    for answer in ["y", "yes"] {
        let mut bench = switch().at_prompt().await;
        assert_eq!(bench.run("reload").await.end, End::NeedsInput);
        let first = bench.sighting().identity;
        let ran = bench.press(&["no", "Enter"]).await;
        assert_eq!(
            (ran.end, ran.sent.as_str(), ran.output.as_str()),
            (End::NeedsInput, "no\r", "Proceed? [confirm]")
        );
        assert_ne!(bench.sighting().identity, first);
        let ran = bench.press(&[answer, "Enter"]).await;
        assert_eq!((ran.end, ran.sent.as_str()), (End::NeedsInput, "y"));
        assert_eq!(bench.press(&["n"]).await.end, End::NeedsInput);
        assert_eq!(bench.sighting().state, State::Question);
        assert_eq!(bench.press(&["Enter"]).await.done(), "");
        assert_eq!(bench.sighting().state, State::Prompt);
    }
}

#[tokio::test(start_paused = true)]
async fn the_same_question_after_another_command_is_another_question() {
    let mut bench = Cli::new("sw1#", |line, _, _| {
        line.prompt = if line.prompt == "sw1#" { "Continue? [y/n] " } else { "sw1#" }.into();
    })
    .at_prompt()
    .await;
    bench.run("clear counters").await;
    let first = bench.sighting();
    bench.person_types("n\rerase flash:\r").await;
    assert!(bench.sighting().prompt == first.prompt && bench.sighting().identity != first.identity);
}

#[tokio::test(start_paused = true)]
async fn keys_at_a_prompt_give_the_output_of_what_they_enter() {
    let mut bench = switch().at_prompt().await;
    assert_eq!(bench.press(&["show ", "clo"]).await.done(), "");
    assert_eq!(bench.press(&["ck", "Enter", "show clock", "Enter"]).await.done(), "12:00\n12:00");
    bench.cleared = Box::new(|_| false);
    let ran = bench.press(&["Enter"]).await;
    assert_eq!((ran.end, ran.sent.as_str()), (End::Stale, ""));
}

#[tokio::test(start_paused = true)]
async fn a_pager_that_someone_left_is_turned_one_page_at_a_time() {
    let mut bench = switch().at_prompt().await;
    bench.shows("show run\r\na\r\n--More--").await;
    bench.device.line.pages = [b"\r\x1b[Kb\r\n--More--".to_vec(), b"\r\x1b[K".to_vec()].into();
    let ran = bench.press(&["Space"]).await;
    assert_eq!((ran.end, ran.output.as_str()), (End::NeedsInput, "b"));
    assert_eq!(bench.press(&["q"]).await.done(), "");
    assert_eq!(bench.sighting().state, State::Prompt);
}

#[tokio::test(start_paused = true)]
async fn text_left_half_typed_is_never_entered() {
    for controls in [Controls::Obeyed, Controls::Ignored] {
        for (after, restarted) in [("", false), ("", true), (&*format!("\r\n{LOG}\r\n"), false)] {
            let mut bench = switch().at_prompt().await;
            bench.device.controls = controls;
            bench.person_types("reload ").await;
            bench.shows(after).await;
            if restarted {
                bench.reader().interrupted();
            }
            let ran = bench.run("show clock").await;
            assert!(bench.device.entered.iter().all(|line| !line.contains("reload")));
            if controls == Controls::Obeyed || after.is_empty() {
                assert_eq!(ran.done(), "12:00");
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_unseen_console_gets_enter_only_if_declining_keys_bring_nothing() {
    for (controls, wakes_with) in [
        (Controls::Obeyed, "\x05\x15\x03"),
        (Controls::Ignored, "\x05\x15\x03\r"),
        (Controls::Junk, "\x05\x15\x03\r"),
    ] {
        let mut bench = Bench::new(switch());
        bench.device.controls = controls;
        let ran = bench.run("show clock").await;
        assert_eq!((ran.sent.clone(), ran.done()), (format!("{wakes_with}show clock\r"), "12:00".into()));
    }
}

#[tokio::test(start_paused = true)]
async fn a_device_that_echoes_clearing_keys_as_junk_still_gets_a_clean_command() {
    let mut bench = switch().at_prompt().await;
    bench.device.controls = Controls::Junk;
    assert_eq!(bench.run("show clock").await.done(), "12:00");
}

#[tokio::test(start_paused = true)]
async fn a_prompt_of_no_known_shape_is_learned_by_its_return() {
    let mut bench = Bench::new(Cli::printing("ok ", &[(0, "text\r\n")]));
    assert_eq!(bench.run("banner").await.done(), "text");
}

#[tokio::test(start_paused = true)]
async fn a_known_bootloader_never_gets_an_empty_line() {
    let mut bench = shell("=> ").at_prompt().await;
    bench.device.controls = Controls::Ignored;
    bench.reader().interrupted();
    assert!(!bench.run("version").await.blocked().contains('\r'));
}

#[tokio::test(start_paused = true)]
async fn a_clearance_lost_while_typing_takes_the_text_back() {
    let mut bench = switch().at_prompt().await;
    let calls = AtomicU32::new(0);
    bench.cleared = Box::new(move |sighting| {
        assert_eq!(sighting.identity.as_deref(), Some("sw1#"));
        calls.fetch_add(1, Ordering::Relaxed) < 2
    });
    assert_eq!(bench.run("reload").await.end, End::Stale);
    assert!(bench.device.typed.is_empty() && bench.device.entered.is_empty());
    assert_eq!(bench.sighting().state, State::Prompt);
}

#[tokio::test(start_paused = true)]
async fn a_question_that_appears_while_typing_gets_no_enter() {
    let mut device = switch();
    device.echo = Box::new(|typed| {
        if typed == "show" { "w\r\nProceed? [confirm]".into() } else { typed[typed.len() - 1..].into() }
    });
    let ran = device.at_prompt().await.run("show").await;
    assert!(ran.end == End::Stale && ran.sent.ends_with("show"), "{ran:?}");
}

#[tokio::test(start_paused = true)]
async fn a_wrong_echo_is_never_entered() {
    let long = format!("show {} end", "interface ".repeat(9));
    for (command, wrong) in
        [("show clock", ""), ("show clock", "X"), ("show clock", "wX"), (&long, ""), (&long, "X")]
    {
        let mut device = switch();
        device.echo = Box::new(
            move |typed| if typed == "show" { wrong.into() } else { typed[typed.len() - 1..].into() },
        );
        let mut bench = device.at_prompt().await;
        assert!(matches!(bench.run(command).await.end, End::Failed(_)), "{command} {wrong}");
        assert!(bench.device.typed.is_empty() && bench.device.entered.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn an_echo_may_scroll_wrap_or_be_repainted() {
    fn last(typed: &str) -> &str {
        &typed[typed.len() - 1..]
    }
    let echoes: [fn(&str) -> String; 6] = [
        |t| {
            if t.len() > 70 {
                format!("{}${}", "\x08".repeat(70), &t[t.len() - 69..])
            } else {
                last(t).into()
            }
        },
        |t| if t.len() == 76 { format!("{} \r", last(t)) } else { last(t).into() },
        |t| if t.len() == 76 { format!("{}\r\n", last(t)) } else { last(t).into() },
        |t| format!("\rsw1#{t}\x1b[K"),
        |t| if t.len() == 9 { format!("\r\n{LOG}\r\nsw1#{t}") } else { last(t).into() },
        |t| if t.len() == 9 { format!("{LOG}\r\n{}", last(t)) } else { last(t).into() },
    ];
    let command =
        format!("show interfaces | include {}", (0..30).map(|n| format!("Gi{n}|")).collect::<String>());
    for (index, echo) in echoes.into_iter().enumerate() {
        let mut device = Cli::printing("sw1#", &[(0, "text\r\n")]);
        device.echo = Box::new(echo);
        let ran = device.at_prompt().await.run(&command).await;
        assert_eq!((&ran.end, ran.output.as_str()), (&End::Done, "text"), "echo {index}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_device_that_stops_echoing_gets_no_enter() {
    let mut bench = switch().at_prompt().await;
    bench.run("show clock").await.done();
    bench.device.line.silent = true;
    let ran = bench.run("reload").await;
    assert!(matches!(ran.end, End::Failed(_)) && !ran.sent.contains('\r'));
    assert_eq!(bench.run("show clock").await.done(), "12:00");
}

#[tokio::test(start_paused = true)]
async fn help_gets_no_enter_and_leaves_the_line_clean() {
    let mut device = switch();
    device.echo = Box::new(|typed| {
        if typed.ends_with('?') {
            "?\r\n  in  Later\r\n  <cr>\r\n\r\nsw1#reload ".into()
        } else {
            typed[typed.len() - 1..].into()
        }
    });
    let mut bench = device.at_prompt().await;
    assert_eq!(bench.run("reload ?").await.done(), "  in  Later\n  <cr>");
    assert!(bench.device.typed.is_empty() && bench.device.entered.is_empty());
    let mut bench = switch().at_prompt().await;
    assert!(matches!(bench.run("reload ?").await.end, End::Failed(_)));
    assert!(bench.device.typed.is_empty() && bench.device.entered.is_empty());
    assert_eq!(shell("$ ").at_prompt().await.run("echo $?").await.done(), "0");
}

/// Talks only at its own rate. At any other, each byte either way is noise.
struct Uart {
    own: u32,
    line: u32,
    cli: Cli,
}

impl Device for Uart {
    fn key(&mut self, byte: u8, print: &mut Print) {
        if self.line == self.own { self.cli.key(byte, print) } else { print.now(b"\xf8\x80x\xfe\x1c#") }
    }

    fn control(&mut self, control: Control, _: &mut Print) {
        if let Control::Baud(rate) = control {
            self.line = rate;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_baud_rate_is_found_or_left_as_it_was() {
    for (own, controls, found) in [
        (57_600, Controls::Obeyed, Some(57_600)),
        (115_200, Controls::Ignored, Some(115_200)),
        (300, Controls::Obeyed, None),
    ] {
        let mut bench = Bench::new(Uart { own, line: 9600, cli: switch() });
        bench.device.cli.controls = controls;
        bench.person_types("\r\r").await;
        assert!(bench.reader().looks_garbled());
        assert!(!bench.run("show clock").await.blocked().contains("show"));
        assert_eq!(detect_baud(&mut bench, 9600).await, Ok(found));
        assert_eq!(bench.device.line, found.unwrap_or(9600));
        if found.is_some() {
            bench.idle(ms(100)).await;
            assert!(!bench.reader().looks_garbled());
            assert_eq!(bench.run("show clock").await.done(), "12:00");
        }
    }
}

#[test]
fn keys_are_read_in_any_spelling_and_stored_under_one() {
    for (spellings, name, bytes) in [
        (&["enter", "Return", "ctrl+m"][..], "Enter", Some(&b"\r"[..])),
        (&["ctrl+c", "Ctrl-C", "^C", "CONTROL+c"], "Ctrl+C", Some(b"\x03")),
        (&["ctrl+shift+6", "Ctrl+^"], "Ctrl+Shift+6", Some(b"\x1e")),
        (&["ArrowUp", "UP"], "Up", Some(b"\x1b[A")),
        (&["BREAK"], "Break", None),
        (&["dtr-"], "DTR-", None),
        (&["end"], "end", Some(b"end")),
        (&["^abc"], "^abc", Some(b"^abc")),
    ] {
        for spelling in spellings {
            let key = Key::parse(spelling).unwrap();
            assert_eq!((key.to_string().as_str(), key.bytes().as_deref()), (name, bytes));
            assert_eq!(serde_json::from_value::<Key>(serde_json::to_value(&key).unwrap()).unwrap(), key);
        }
    }
    for bad in ["", "y\r", "\x03", "Ctrl+Enter", "Ctrl+", "Alt+x"] {
        assert!(Key::parse(bad).is_err(), "{bad:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_message_of_no_known_form_does_not_block_the_console() {
    for message in ["fan 2 slowed\r\n", "\r\nfan 2 slowed\r\n", "\r\nfan 2 slowed"] {
        let mut bench = switch().at_prompt().await;
        bench.shows(message).await;
        assert_eq!(bench.run("show clock").await.done(), "12:00");
    }
}

#[tokio::test(start_paused = true)]
async fn a_command_that_a_person_left_running_is_not_interrupted() {
    let mut bench = switch().at_prompt().await;
    bench.person_types("ping\r").await;
    assert_eq!(bench.run("show clock").await.blocked(), "");
}

/// Answers every key with something at random.
struct Babbler(fastrand::Rng);

impl Device for Babbler {
    fn key(&mut self, byte: u8, print: &mut Print) {
        let parts = [
            "\r\nsw1#",
            "\r\nu@語:~$ ",
            "\r\n",
            "\r",
            "語é",
            " --More-- ",
            "(END)",
            "Sure? [y/n]",
            "\r\nlogin: ",
            "\r\nPassword: ",
            "\x08\x08",
            "\x1b[K",
            "\x1b[H",
            "\x1b[6n",
            "\x1b[7m",
            "\x1b[?1049h",
            "~",
            "\t",
            LOG,
        ];
        print.now([byte]);
        let count = if byte > b' ' { usize::from(self.0.u8(..) < 8) } else { self.0.usize(..5) };
        for _ in 0..count {
            print.after(self.0.choice([0, 0, 3, 700]).unwrap(), self.0.choice(parts).unwrap());
        }
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_a_device_prints_an_exchange_ends_and_enters_its_command_once_at_most() {
    for seed in 0..200 {
        let mut bench = Bench::new(Babbler(fastrand::Rng::with_seed(seed)));
        bench.errand.max_time = ms(120_000);
        for _ in 0..4 {
            let ran = bench.run("reload").await;
            let entered = ran.sent.matches("reload\r").count();
            let refused = matches!(ran.end, End::Blocked(_) | End::Failed(_) | End::Stale);
            assert_eq!(entered, usize::from(!refused), "seed {seed}: {ran:?}");
            assert!(!ran.output.contains(|c: char| c.is_control() && c != '\n'), "seed {seed}: {ran:?}");
            assert!(bench.press(&["y", "Enter"]).await.took <= ms(130_000));
        }
    }
}
