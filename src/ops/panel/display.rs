//! Keeps the display in step with the gate, and tells the gate what has really been drawn.

#[cfg(test)]
mod tests;

use std::sync::{Arc, Weak};
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::controls::{DISPLAY, Signals};
use crate::dialect::State;
use crate::gate::{Request, View};
use crate::host::Rack;
use crate::ops::keeper::Keeper;
use crate::ops::{Core, Inner};
use crate::panel::Frame;
use crate::panel::oled::Oled;
use crate::panel::screen::{Pages, Screen};
use crate::text::word;

/// An OLED's pixels wear as they shine, so with nothing to approve it goes dark. A tap wakes it.
const AWAKE: Duration = Duration::from_secs(60);
/// Only a write shows that the display is still there.
const REFRESH: Duration = Duration::from_secs(2);
const DRIFT_EVERY_S: u64 = 20;
const RETRY: Duration = Duration::from_secs(10);
const STUCK_BUS: Duration = Duration::from_secs(5);

pub(in crate::ops) struct Display {
    pub keeper: Keeper,
    pub rack: Arc<Rack>,
    pub signals: Signals,
    pub frames: watch::Sender<Frame>,
    pub core: Weak<Inner>,
}

impl Display {
    pub async fn run(self) {
        let Ok(mut views) = self.keeper.call(|gate, _| Ok(gate.views())).await else { return };
        loop {
            let Err(why) = self.follow(&mut views).await;
            self.keeper.post(|gate, _| gate.display_works(false));
            self.signals.set_fault(DISPLAY, Some(why));
            sleep(RETRY).await;
        }
    }

    async fn follow(&self, views: &mut watch::Receiver<View>) -> Result<std::convert::Infallible, String> {
        let mut oled = if self.rack.gpio.is_simulated() { None } else { Some(on_bus(Oled::open).await?) };
        self.keeper.post(|gate, _| gate.display_works(true));
        self.signals.set_fault(DISPLAY, None);
        let (mut signals, started) = (self.signals.0.subscribe(), Instant::now());
        let (mut woken, mut turn, mut pages) = (started, 0, Pages::default());
        loop {
            let view = views.borrow_and_update().clone();
            if std::mem::replace(&mut turn, view.turn) != view.turn {
                pages = Pages::new(view.requests.iter().flat_map(|request| paragraphs(request)));
            }
            let drift = (started.elapsed().as_secs() / DRIFT_EVERY_S) as u32;
            let frame = match &view.requests[..] {
                [] if woken.elapsed() > AWAKE => Frame::DARK,
                [] => self.idle(&view, drift),
                _ => asking(&view, &pages, drift),
            };
            if let Some(mut real) = oled.take() {
                let frame = frame.clone();
                oled = Some(on_bus(move || real.show(&frame).map(|()| real)).await?);
            }
            let (is_lit, count) = (frame != Frame::DARK, pages.count());
            self.keeper.post(move |gate, now| gate.display_drew(now, &view, count));
            self.frames.send_if_modified(|old| std::mem::replace(old, frame) != *old);
            tokio::select! {
                _ = views.changed() => woken = Instant::now(),
                _ = signals.changed() => woken = Instant::now(),
                () = sleep(REFRESH), if is_lit => {}
            }
        }
    }

    /// The set-up link, while the box has no admin. Whoever can read the display can also pull the card.
    fn setup_link(&self) -> Option<String> {
        let core = Core(self.core.upgrade()?);
        let token = core.0.setup_token.lock().clone().filter(|_| !core.has_admin())?;
        let listener = self.rack.config().listen.https?;
        let ip = Some(listener.ip()).filter(|ip| !ip.is_unspecified()).or_else(address)?;
        Some(format!("https://{}/#/setup/{token}", std::net::SocketAddr::new(ip, listener.port())))
    }

    fn idle(&self, view: &View, drift: u32) -> Frame {
        if let Some(link) = self.setup_link().filter(|_| self.signals.0.borrow().testing.is_none()) {
            let pages = &Pages::new([link]);
            return Screen { title: "Set up this box", pages, page: 0, foot: "", armed: false }.render(drift);
        }
        let hosts = self.rack.hosts();
        let offline = |host: &&Arc<crate::host::Host>| {
            !host.config.endpoint.has_sessions() && host.console.offline().is_some()
        };
        let has_fault = self.signals.has_fault()
            || self.rack.recorder.alarm().is_some()
            || hosts.iter().any(|host| host.relay_fault().is_some())
            || self.keeper.pulse().borrow().light == crate::panel::led::Light::Fault;
        let health = Health {
            name: rustix::system::uname().nodename().to_string_lossy().into(),
            address: address(),
            hosts: hosts.len(),
            offline: hosts.iter().filter(offline).count(),
            has_fault,
        };
        health.render(view, self.signals.0.borrow().testing.is_some(), drift)
    }
}

struct Health {
    name: String,
    address: Option<std::net::IpAddr>,
    hosts: usize,
    offline: usize,
    has_fault: bool,
}

impl Health {
    fn render(&self, view: &View, testing: bool, drift: u32) -> Frame {
        let pages = &Pages::new([
            self.address.map_or("no network".into(), |address| address.to_string()),
            format!("{} hosts, {} offline", self.hosts, self.offline),
            if view.frozen { "AGENTS FROZEN" } else { "agents may ask" }.into(),
            if self.has_fault { "FAULT: see `status`" } else { "no faults" }.into(),
        ]);
        Screen {
            title: &self.name,
            pages,
            page: 0,
            foot: if testing { "panel test" } else { "" },
            armed: false,
        }
        .render(drift)
    }
}

fn asking(view: &View, pages: &Pages, drift: u32) -> Frame {
    let risk = view.requests.iter().map(|request| request.assessment.risk).max().map(|risk| word(&risk));
    let others = view.waiting.saturating_sub(view.requests.len());
    let others = if others > 0 { format!(" +{others}") } else { String::new() };
    let foot = match (view.armed, view.page + 1 < pages.count()) {
        (true, true) => "HOLD: yes  tap: more",
        (true, false) => "HOLD to approve",
        (false, true) => "tap for more",
        (false, false) if view.needs_person => "tap to arm",
        (false, false) => "wait...",
    };
    let title = &format!("{} risk{others}", risk.unwrap_or_default().to_uppercase());
    Screen { title, pages, page: view.page, foot, armed: view.armed }.render(drift)
}

/// All that a press would approve. The agent's reason is only its claim, and is left out.
fn paragraphs(request: &Request) -> Vec<String> {
    let mut all = vec![format!("by {}", request.by.name())];
    if request.steps.is_empty() {
        all.extend([
            format!("on {}", request.hosts().join(", ")),
            format!("> {}", request.summary()),
            request.assessment.why.clone(),
        ]);
    }
    all.extend(request.job().map(|job| job.title.clone()));
    let mut host = None;
    for (index, step) in request.steps.iter().enumerate() {
        if host.replace(&step.host) != Some(&step.host) {
            all.push(format!("on {}", step.host));
            let question = step.seen.prompt.as_ref().filter(|_| step.seen.state == State::Question);
            all.extend(question.map(|question| format!("asks: {question}")));
        }
        all.extend(request.step_text(index, step).lines().map(|line| format!("> {line}")));
    }
    all
}

fn address() -> Option<std::net::IpAddr> {
    let all = if_addrs::get_if_addrs().ok()?.into_iter().filter(|interface| !interface.is_loopback());
    all.min_by_key(|one| (!one.is_oper_up(), one.is_link_local(), one.ip().is_ipv6())).map(|one| one.ip())
}

async fn on_bus<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    let done = timeout(STUCK_BUS, tokio::task::spawn_blocking(work)).await;
    done.ok()
        .and_then(Result::ok)
        .unwrap_or_else(|| Err("the I2C bus is stuck; check SDA and SCL for a short".into()))
}
