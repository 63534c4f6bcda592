//! What `console` does with its input. Keys go in order, and the menu works while a paste is going.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::bail;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use portcullis::gate::Action;
use portcullis::host::transport::{BREAK, Control};
use portcullis::ops::{Keyboard, Standing};
use tokio::sync::watch;
use tokio::time::timeout;

use super::Notices;
use super::menu::{Menu, Order};
use crate::cli::Session;
use crate::cli::io::{Input, Io};

/// With this much waiting to be typed, no more input is read.
const WAITING_BYTES: usize = 1 << 20;
const CTRL_C: &[u8] = b"\x03";
/// How long leaving waits for the keys before it.
const LAST_KEYS: Duration = Duration::from_secs(1);
/// The silence after which piped input counts as answered: at what may be a prompt, and elsewhere.
const AT_PROMPT: Duration = Duration::from_millis(500);
const AT_WORK: Duration = Duration::from_secs(5);
const LONGEST_ANSWER: Duration = Duration::from_secs(120);

pub struct Typist<'a> {
    pub session: &'a Session<'a>,
    pub host: &'a str,
    pub keyboard: &'a Keyboard,
    pub notices: &'a Notices,
    pub last_shown: watch::Receiver<Option<u8>>,
}

type Doing<'a> = FuturesUnordered<BoxFuture<'a, anyhow::Result<()>>>;

impl Typist<'_> {
    pub async fn run(&self, io: &mut Io, only_watching: bool) -> anyhow::Result<()> {
        match io.terminal {
            Some(_) => self.converse(io).await,
            None if only_watching => {
                while !matches!(io.read().await, Input::End) {}
                std::future::pending().await
            }
            None => self.pipe(io).await,
        }
    }

    /// Once any input has been refused none is sent, since the rest may be half a command.
    async fn pipe(&self, io: &mut Io) -> anyhow::Result<()> {
        let (mut typed, mut refused) = (false, None);
        loop {
            match io.read().await {
                Input::Bytes(bytes) if refused.is_none() && !bytes.is_empty() => {
                    typed = true;
                    let sent = async { self.keyboard.settled().await.and(self.keyboard.send(&bytes).await) };
                    refused = sent.await.err();
                    if let Some(refusal) = &refused {
                        self.notices.say(format!("{} No more input is sent", refusal.problem)).await;
                    }
                }
                Input::End => break,
                _ => {}
            }
        }
        if let Some(refusal) = refused {
            return Err(refusal.into());
        }
        let limit = if typed { LONGEST_ANSWER } else { AT_PROMPT };
        if timeout(limit, self.answered()).await.is_err() && typed {
            bail!("{0} is still printing. See the rest with `portcullis log {0}`.", self.host);
        }
        Ok(())
    }

    async fn answered(&self) {
        let mut shown = self.last_shown.clone();
        loop {
            let silence = match *shown.borrow_and_update() {
                Some(b'\r' | b'\n') => AT_WORK,
                Some(_) => AT_PROMPT,
                None => LONGEST_ANSWER,
            };
            if !matches!(timeout(silence, shown.changed()).await, Ok(Ok(()))) {
                return;
            }
        }
    }

    async fn converse(&self, io: &mut Io) -> anyhow::Result<()> {
        let (mut menu, mut waiting) = (Menu::default(), VecDeque::new());
        // One order at a time is in turn. Power goes beside it, so that keys can catch the boot.
        let (mut in_turn, mut beside) = (Doing::new(), Doing::new());
        let (mut waiting_bytes, mut complaint) = (0, String::new());
        'talking: loop {
            if in_turn.is_empty()
                && let Some(order) = waiting.pop_front()
            {
                waiting_bytes -= weight(&order);
                in_turn.push(Box::pin(self.carry_out(order)));
            }
            let input = tokio::select! {
                biased;
                Some(done) = in_turn.next() => {
                    if done.is_err() {
                        // The rest of a paste makes no sense without its start.
                        waiting.retain(|order| !matches!(order, Order::Keys(_)));
                        waiting_bytes = waiting.iter().map(weight).sum();
                    }
                    self.complain(done, &mut complaint).await;
                    continue;
                }
                Some(done) = beside.next() => {
                    self.complain(done, &mut String::new()).await;
                    continue;
                }
                input = io.read(), if waiting_bytes < WAITING_BYTES => input,
            };
            let orders = match input {
                Input::Bytes(bytes) => menu.feed(&bytes),
                Input::Resize { columns, rows } => {
                    self.keyboard.resize(columns, rows).await;
                    continue;
                }
                Input::End => {
                    self.finish(in_turn, waiting).await;
                    self.answered_briefly().await;
                    return Ok(());
                }
            };
            for order in orders {
                if !matches!(order, Order::Keys(_)) {
                    complaint.clear();
                }
                match order {
                    Order::Leave => break 'talking,
                    Order::Say(text) => self.notices.say(text).await,
                    Order::Echo(text) => self.notices.out.aside(text).await,
                    Order::Digit(digit) => self.notices.out.aside(digit).await,
                    Order::Power(_) => beside.push(Box::pin(self.carry_out(order))),
                    order => {
                        if matches!(&order, Order::Keys(keys) if keys == CTRL_C) && self.keyboard.is_pasting()
                        {
                            (in_turn, waiting, waiting_bytes) = Default::default();
                            self.notices.say("the rest of the paste was dropped").await;
                        }
                        waiting_bytes += weight(&order);
                        waiting.push_back(order);
                    }
                }
            }
        }
        let _ = timeout(LAST_KEYS, self.finish(in_turn, waiting)).await;
        Ok(())
    }

    async fn finish(&self, mut in_turn: Doing<'_>, waiting: VecDeque<Order>) {
        let mut done = in_turn.next().await.unwrap_or(Ok(()));
        for order in waiting {
            if done.is_ok() {
                done = self.carry_out(order).await;
            }
        }
        self.complain(done, &mut String::new()).await;
    }

    async fn answered_briefly(&self) {
        let _ = timeout(AT_WORK, self.answered()).await;
    }

    /// A run of keys that are refused for one reason is told once.
    async fn complain(&self, done: anyhow::Result<()>, last: &mut String) {
        let complaint = done.err().map(|error| error.to_string()).unwrap_or_default();
        if !complaint.is_empty() && complaint != *last {
            let hint =
                if self.keyboard.standing() == Standing::Watching { " Ctrl-] opens the menu." } else { "" };
            self.notices.say(format!("{complaint}{hint}")).await;
        }
        *last = complaint;
    }

    async fn carry_out(&self, order: Order) -> anyhow::Result<()> {
        match order {
            Order::Keys(keys) => self.keyboard.send(&keys).await?,
            Order::Take => self.keyboard.take().await?,
            Order::Watch => self.keyboard.release(),
            Order::Break => {
                self.keyboard.control(Control::Break(BREAK)).await?;
                self.notices.say("sent BREAK").await;
            }
            Order::Baud(rate) => {
                match rate {
                    Some(rate) => self.keyboard.control(Control::Baud(rate)).await?,
                    None => self.act(Action::Baud { rate }).await?,
                }
                let baud = self.keyboard.baud().unwrap_or_default();
                self.notices
                    .say(format!("{} is at {baud} baud until its port is next opened", self.host))
                    .await;
            }
            Order::LogIn => self.act(Action::LogIn).await?,
            Order::Power(action) => {
                let action = Action::Power { action };
                self.act(action.clone()).await?;
                self.notices.say(format!("{action} is done")).await;
            }
            Order::Say(_) | Order::Echo(_) | Order::Digit(_) | Order::Leave => {}
        }
        Ok(())
    }

    async fn act(&self, action: Action) -> anyhow::Result<()> {
        self.keyboard.must_hold()?;
        let Session { core, person, .. } = self.session;
        let on_pending = self.notices.say("this host is protected: hold the button on the box");
        match core.act(person, self.host, action, on_pending).await?.next {
            Some(next) => bail!(next),
            None => Ok(()),
        }
    }
}

/// About what an order costs to keep.
fn weight(order: &Order) -> usize {
    size_of::<Order>() + if let Order::Keys(keys) = order { keys.len() } else { 0 }
}
