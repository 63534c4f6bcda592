//! The box's own logins, logouts and `enable`: the only steps that send a stored secret.

use std::time::Duration;

use tokio::time::Instant;

use super::entry::{BACKSPACE, CTRL_C, CTRL_U, ECHO_WAIT, REACTION};
use super::session::{Session, Step};
use super::wake::{GREETING_WAIT, blocked, in_the_way};
use super::{Account, Wire};
use crate::dialect::Mode;
use crate::dialect::reader::{Sign, View};

/// A device tries each of its login servers in turn before it gives up on them.
const LOGIN_WAIT: Duration = Duration::from_secs(90);
/// Nested shells and privilege levels each take one.
const MOST_LOGOUTS: u32 = 4;
/// Names the enable secret among refusals. No user name has a space.
const ENABLE: &str = "enable secret";

impl<W: Wire> Session<'_, W> {
    /// Whether `view` is the device's own login, and not something that a command printed.
    pub(super) fn is_own_login(&self, view: &View, greeted: bool) -> bool {
        let reader = self.reader();
        match view.sign {
            Sign::Login | Sign::Greeting => reader.expects_login(),
            // Otherwise someone else has given the user name.
            Sign::Secret => {
                let no_user =
                    self.errand.accounts.main.as_ref().is_some_and(|account| account.user.is_none());
                reader.is_logged_out() && reader.is_password_prompt(view) && (no_user || greeted)
            }
            _ => false,
        }
    }

    fn may_try(&self, account: &str) -> bool {
        self.for_person || self.reader().memory.refusals.allow(account, self.errand.accounts.revision)
    }

    /// Counts an attempt as refused before it is made, so that one that is cut short counts too.
    fn count_attempt(&self, account: &str) {
        self.reader().memory.refusals.count(account, self.errand.accounts.revision);
    }

    /// Logs in from the prompt in `view`, and gives what the device shows then.
    pub(super) async fn log_in(&mut self, mut view: View) -> Step<View> {
        let accounts = &self.errand.accounts;
        if accounts.main.is_none() && accounts.fallback.is_none() {
            return blocked(
                "The device wants a login and none is stored: have a person log in, or set `user` and run `portcullis secret set HOST password`.",
            );
        }
        for account in accounts.main.iter().chain(&accounts.fallback) {
            let name = account.user.as_deref().unwrap_or_default();
            let fits = view.sign == Sign::Secret || account.user.is_some();
            if !fits {
                return blocked(
                    "The device wants a user name and the host has none: have a person set `user` for it.",
                );
            }
            if !self.may_try(name) {
                continue;
            }
            view = self.authenticate(view, account, account.password.as_deref(), name).await?;
            if view.sign == Sign::Greeting {
                self.reader().accept(&view);
                view = self.pass_greeting().await?;
            }
            let again = view.sign == Sign::Login
                || view.sign == Sign::Secret && self.reader().is_password_prompt(&view);
            if view.sign == Sign::Nothing {
                return blocked(
                    "The device did not finish the login: look with read_console, and try again later.",
                );
            }
            if !again {
                self.reader().memory.refusals.forgive(name);
                self.reader().memory.own_login = Some(account.user.clone());
                return Ok(view);
            }
        }
        blocked(
            "The device refused the stored login, and more tries could lock the account: have a person log in, or store the right password with `portcullis secret set`.",
        )
    }

    /// Answers one round of user name and password, and gives what follows.
    async fn authenticate(
        &mut self,
        mut view: View,
        account: &Account,
        secret: Option<&str>,
        name: &str,
    ) -> Step<View> {
        let secret = secret.map(|secret| self.encode(secret)).transpose()?;
        if !view.typed.is_empty() {
            self.send(&[CTRL_U, &vec![BACKSPACE; view.typed.chars().count()]].concat()).await?;
            if !self.wait_for(REACTION, |reader| reader.view().typed.is_empty()).await? {
                return blocked(
                    "Text was left typed at the login prompt and the device would not clear it: ask a person.",
                );
            }
        }
        if let (Sign::Login, Some(user)) = (view.sign, &account.user) {
            let echoed = self.type_text(&view, user).await?;
            self.send_entered(None, echoed, b"\r").await?;
            view = self.next_view(LOGIN_WAIT).await?;
        }
        if view.sign != Sign::Secret || !self.reader().is_password_prompt(&view) {
            if view.sign == Sign::Login {
                self.count_attempt(name);
            }
            return Ok(view);
        }
        self.count_attempt(name);
        // An account with no stored password may have none.
        self.send_entered(None, false, &[&secret.unwrap_or_default()[..], b"\r"].concat()).await?;
        self.next_view(LOGIN_WAIT).await
    }

    async fn next_view(&mut self, wait: Duration) -> Step<View> {
        let view = self.page_through(wait, wait * 2).await?.unwrap_or_default();
        self.finish(&view);
        Ok(view)
    }

    pub(super) fn must_change_account(&self) -> bool {
        let accounts = &self.errand.accounts;
        let own_login = self.reader().memory.own_login.clone();
        accounts.exclusive
            && !accounts.main.iter().chain(&accounts.fallback).any(|a| own_login.as_ref() == Some(&a.user))
    }

    /// Takes one step out of someone else's session. `greeted` says that it was left once already.
    pub(super) async fn log_out(&mut self, prompt: &View, step: u32, greeted: bool) -> Step<View> {
        let (mode, command) = {
            let reader = self.reader();
            (reader.mode(), reader.logout_command())
        };
        let name =
            self.errand.accounts.main.as_ref().map(|account| account.user.as_deref().unwrap_or_default());
        if !name.is_some_and(|name| self.may_try(name)) {
            return blocked(
                "Someone else is logged in, and the agents' account has no working stored login: have a person store it with `portcullis secret set`.",
            );
        }
        if mode == Some(Mode::Config) {
            return blocked(
                "Someone else's session is in configuration mode, and logging it out could lose their work: ask a person to log out.",
            );
        }
        let can_leave = matches!(mode, Some(Mode::User | Mode::Privileged | Mode::Shell))
            && step <= MOST_LOGOUTS
            && !greeted;
        let Some(command) = command.filter(|_| can_leave) else {
            return blocked(
                "Agents work only under their own account here, and the console gave no login prompt: ask a person to log out.",
            );
        };
        self.leave_prompt();
        self.enter_own(prompt, &command).await?;
        let view = self.next_view(GREETING_WAIT).await?;
        if view.sign == Sign::Question { in_the_way(&view) } else { Ok(view) }
    }

    /// The box is about to change account, away from the current prompt.
    fn leave_prompt(&mut self) {
        let identity = self.reader().sighting(Instant::now()).identity;
        self.left.extend(identity);
    }

    /// Raises the privilege if that is wanted and possible, and gives what the device shows then.
    pub(super) async fn enable(&mut self, prompt: &View) -> Step<Option<View>> {
        let accounts = &self.errand.accounts;
        let command = self.reader().enable_command().filter(|_| self.enabled_by.is_none());
        let Some((secret, command)) = accounts.enable.as_ref().zip(command).filter(|_| self.may_try(ENABLE))
        else {
            return Ok(None);
        };
        self.leave_prompt();
        self.enter_own(prompt, &command).await?;
        self.enabled_by = Some(command);
        let mut view = self.next_view(LOGIN_WAIT).await?;
        let asked = matches!(view.sign, Sign::Login | Sign::Secret);
        if asked {
            let account = accounts.main.clone().unwrap_or(Account { user: None, password: None });
            view = self.authenticate(view, &account, Some(secret), ENABLE).await?;
        }
        if view.sign == Sign::Prompt && self.reader().mode() != Some(Mode::User) {
            self.reader().memory.refusals.forgive(ENABLE);
            return Ok(Some(view));
        }
        if !asked {
            // The device has no such command. Commands run at the level that there is.
            self.count_attempt(ENABLE);
            self.enabled_by = Some(String::new());
            return Ok(Some(view));
        }
        for key in [CTRL_C, b"\r", b"\r"] {
            if view.sign == Sign::Secret && self.reader().is_password_prompt(&view) {
                self.send_entered(None, false, key).await?;
                let next = self.next_view(if key == CTRL_C { REACTION } else { ECHO_WAIT }).await?;
                view = if next.sign == Sign::Nothing { view } else { next };
            }
        }
        blocked(
            "The device refused the stored enable secret: have a person store the right one. Until then, commands run unprivileged.",
        )
    }
}
