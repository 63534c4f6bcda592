//! Stored secrets go to the box's own login, and nowhere else.

use super::bench::{Bench, ms};
use super::device::Cli;
use super::situations::LOG;
use crate::dialect::State;
use crate::host::exchange::{Account, End, Wire, log_in};

const GREETING: &str = "\r\nPress RETURN to get started.\r\n\r\n";

/// Knows the users `ops`, `local` and `agent`, each with the password `NAME-pw`.
fn guarded(prompt: &str) -> Cli {
    let mut user = String::new();
    Cli::new(prompt, move |line, text, print| {
        line.prompt = match (line.prompt.as_str(), text) {
            (GREETING, _) | ("Username: ", "") => "Username: ",
            ("Username: ", name) => {
                user = name.into();
                "Password: "
            }
            ("Password: ", password) if password == format!("{user}-pw") => "sw1>",
            ("Password: ", _) => {
                print.after(20_000, "% Login invalid\r\n\r\n");
                "Username: "
            }
            ("Enable password: ", "enable-pw") => "sw1#",
            ("Enable password: ", _) => "sw1>",
            (_, "enable") => "Enable password: ",
            (_, "exit") => GREETING,
            (_, "telnet other") => "Username: ",
            (_, "rlogin far") => "far>",
            ("far>", "logout") => "sw1#",
            (_, "copy scp: flash:") => "Password: ",
            (prompt, _) => {
                print.now(format!("{user}\r\n"));
                prompt
            }
        }
        .into();
        line.silent = line.prompt.ends_with("assword: ");
    })
}

fn account(user: &str, password: &str) -> Option<Account> {
    Some(Account { user: Some(user.into()), password: Some(password.into()) })
}

async fn bench(prompt: &str) -> Bench<Cli> {
    let mut bench = guarded(prompt).at_prompt().await;
    bench.errand.accounts.main = account("ops", "ops-pw");
    bench
}

#[tokio::test(start_paused = true)]
async fn the_box_wakes_logs_in_and_enables_with_nothing_of_it_in_the_output() {
    for prompt in [GREETING, "Username: "] {
        let mut bench = bench(prompt).await;
        bench.errand.accounts.enable = Some("enable-pw".into());
        bench.shows(format!("\r\n{LOG}\r\n")).await;
        assert_eq!(bench.sighting().state, State::Login);
        assert_eq!(bench.run("who").await.done(), "ops");
        assert!(
            bench
                .device
                .entered
                .ends_with(&["ops", "ops-pw", "enable", "enable-pw", "who"].map(String::from))
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_clearance_outlasts_an_idle_logout_and_the_boxs_own_enable() {
    for approved in ["sw1#", "sw1>"] {
        let mut bench = bench(approved).await;
        bench.errand.accounts.enable = Some("enable-pw".into());
        bench.cleared = Box::new(move |sighting| sighting.identity.as_deref() == Some(approved));
        bench.device.line.prompt = GREETING.into();
        bench.shows(format!("\r\n{GREETING}")).await;
        assert_eq!(bench.run("who").await.done(), "ops");
    }
}

#[tokio::test(start_paused = true)]
async fn a_clearance_for_configuration_mode_does_not_outlast_a_logout() {
    let mut bench = bench("sw1(config)#").await;
    bench.cleared = Box::new(|sighting| sighting.identity.as_deref() == Some("sw1(config)#"));
    bench.device.line.prompt = GREETING.into();
    bench.shows(format!("\r\n{GREETING}")).await;
    assert_eq!(bench.run("shutdown").await.end, End::Stale);
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_a_command_printed_gets_no_stored_secret() {
    for command in ["telnet other", "copy scp: flash:"] {
        for by_person in [false, true] {
            let mut bench = bench("sw1#").await;
            if by_person {
                bench.person_types(&format!("{command}\r")).await;
            } else {
                assert_eq!(bench.run(command).await.end, End::NeedsInput);
            }
            bench.idle(ms(900_000)).await;
            assert_eq!(bench.run("who").await.blocked(), "");
            bench.errand.accounts.main = Some(Account { user: None, password: Some("ops-pw".into()) });
            assert_eq!(bench.run("who").await.blocked(), "");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_further_device_gets_no_stored_secret_at_its_prompt_or_when_it_times_out() {
    for by_person in [false, true] {
        let mut bench = bench("sw1#").await;
        bench.errand.accounts.enable = Some("enable-pw".into());
        if by_person {
            bench.person_types("rlogin far\r").await;
        } else {
            bench.run("rlogin far").await;
        }
        bench.idle(ms(60_000)).await;
        bench.run("who").await.done();
        bench.device.line.prompt = "Username: ".into();
        bench.shows("\r\nPress RETURN to get started.\r\n\r\nUsername: ").await;
        assert_eq!(bench.run("who").await.blocked(), "");
        assert!(!bench.device.entered.iter().any(|line| line.ends_with("-pw")));
    }
}

#[tokio::test(start_paused = true)]
async fn the_box_logs_in_again_once_a_further_session_has_been_left() {
    let mut bench = bench("sw1#").await;
    bench.run("rlogin far").await;
    bench.run("logout").await.done();
    bench.device.line.prompt = "Username: ".into();
    bench.shows("\r\n\r\nUsername: ").await;
    assert_eq!(bench.run("who").await.done(), "ops");
}

#[tokio::test(start_paused = true)]
async fn a_wrong_password_is_tried_twice_at_most_until_it_is_changed() {
    let mut bench = bench("Username: ").await;
    bench.errand.accounts.main = account("ops", "wrong");
    let mut tries = Vec::new();
    for _ in 0..6 {
        tries.push(bench.run("who").await.blocked().matches("wrong").count());
        bench.idle(ms(400_000)).await;
    }
    assert_eq!(tries, [1, 0, 1, 0, 0, 0]);
    (bench.errand.accounts.main, bench.errand.accounts.revision) = (account("ops", "ops-pw"), 1);
    assert_eq!(bench.run("who").await.done(), "ops");
}

#[tokio::test(start_paused = true)]
async fn the_fallback_account_serves_when_the_main_one_is_refused() {
    let mut bench = bench("Username: ").await;
    bench.errand.accounts.main = account("ops", "unreachable");
    bench.errand.accounts.fallback = account("local", "local-pw");
    assert_eq!(bench.run("who").await.done(), "local");
}

#[tokio::test(start_paused = true)]
async fn a_wrong_enable_secret_is_reported_and_not_tried_again() {
    let mut bench = bench("sw1>").await;
    bench.errand.accounts.enable = Some("wrong".into());
    assert_eq!(bench.run("who").await.blocked().matches("wrong").count(), 1);
    assert!(!bench.run("who").await.sent.contains("wrong"));
}

#[tokio::test(start_paused = true)]
async fn an_agent_with_its_own_account_never_works_in_a_persons_session() {
    let mut bench = bench("Username: ").await;
    let errand = bench.errand.clone();
    assert_eq!(log_in(&mut bench, &errand).await.end, End::Done);
    (bench.errand.accounts.main, bench.errand.accounts.exclusive) = (account("agent", "agent-pw"), true);
    assert_eq!(bench.run("who").await.done(), "agent");
    assert_eq!(bench.run("who").await.sent, "who\r");
    bench.person_types("exit\r\rops\rops-pw\r").await;
    assert_eq!(bench.run("who").await.done(), "agent");
    bench.device.line.prompt = "sw1(config)#".into();
    bench.shows("\r\nsw1(config)#").await;
    bench.reader().touched();
    assert!(!bench.run("who").await.blocked().contains('\r'));
}

#[tokio::test(start_paused = true)]
async fn an_agent_with_its_own_account_can_only_back_out_of_a_persons_session_with_keys() {
    let mut bench = bench("Username: ").await;
    (bench.errand.accounts.main, bench.errand.accounts.exclusive) = (account("agent", "agent-pw"), true);
    bench.person_types("ops\rops-pw\r").await;
    assert_eq!(bench.press(&["who", "Enter"]).await.blocked(), "");
    assert_eq!(bench.press(&["Ctrl+C"]).await.sent, "\x03");
    bench.run("who").await.done();
    assert_eq!(bench.press(&["who", "Enter"]).await.done(), "agent");
}

#[tokio::test(start_paused = true)]
async fn logging_out_is_done_and_the_next_command_logs_in() {
    let mut bench = bench("sw1#").await;
    bench.run("exit").await.done();
    assert_eq!(bench.run("who").await.done(), "ops");
}

#[tokio::test(start_paused = true)]
async fn a_device_that_is_starting_up_gets_no_keys() {
    let mut bench = bench("sw1#").await;
    bench.shows("\r\nSystem Bootstrap, Version 15.0\r\nLoading image ####").await;
    assert!(bench.sighting().rebooting);
    assert_eq!(bench.run("who").await.blocked(), "");
}

#[tokio::test(start_paused = true)]
async fn a_login_on_another_device_gets_no_secret_after_a_restart() {
    let mut bench = bench("sw1#telnet other\r\nTrying other ... Open\r\n\r\nUsername: ").await;
    bench.reader().interrupted();
    assert_eq!(bench.run("who").await.blocked(), "");
}

#[tokio::test(start_paused = true)]
async fn an_idle_logout_is_followed_by_a_login_whatever_was_on_the_line() {
    for message in ["timed out waiting for input: auto-logout", "show ru"] {
        let mut bench = bench("sw1#").await;
        bench.device.line.prompt = "Username: ".into();
        bench.shows(format!("{message}\r\n\r\nUsername: ")).await;
        assert_eq!(bench.run("who").await.done(), "ops");
    }
}
