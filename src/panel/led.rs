//! The panel's one LED.

use std::time::Duration;

use serde::Serialize;
use tokio::sync::watch;

use crate::gpio::{GpioError, Output};

/// What the LED says. The patterns differ in kind, not just in rate, so each can be read at a glance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Light {
    /// Dark: nothing is waiting.
    Idle,
    /// Steady: holding the button approves the armed request.
    Armed,
    /// A slow, even blink, a second on and a second off: requests wait, but a press approves nothing.
    NeedsArming,
    /// Two short flashes and a pause: agents are frozen.
    Frozen,
    /// A fast flicker: something is broken.
    Fault,
}

impl Light {
    /// Milliseconds lit and dark in turn, repeated; empty for a light that does not blink.
    pub fn pattern(self) -> &'static [u64] {
        match self {
            Light::Idle | Light::Armed => &[],
            Light::NeedsArming => &[1000, 1000],
            Light::Frozen => &[100, 200, 100, 1600],
            Light::Fault => &[80, 80],
        }
    }
}

/// Shows `light` on an LED that is lit by a high level, until the sender is dropped.
pub async fn show(led: Output, light: watch::Receiver<Light>) {
    if let Err(error) = Lamp(led).follow(light).await {
        tracing::error!("the panel's LED no longer works: {error}");
    }
}

struct Lamp(Output);

impl Lamp {
    async fn follow(&mut self, mut light: watch::Receiver<Light>) -> Result<(), GpioError> {
        loop {
            let shown = *light.borrow_and_update();
            // The same light sent again must not restart its pattern.
            tokio::select! {
                Err(error) = self.play(shown) => return Err(error),
                open = async { light.wait_for(|next| *next != shown).await.is_ok() } => if !open {
                    return Ok(());
                },
            }
        }
    }

    async fn play(&mut self, light: Light) -> Result<(), GpioError> {
        self.0.set(light != Light::Idle)?;
        for (step, span) in light.pattern().iter().enumerate().cycle() {
            tokio::time::sleep(Duration::from_millis(*span)).await;
            self.0.set(step % 2 == 1)?;
        }
        Ok(())
    }
}

impl Drop for Lamp {
    /// Some kernels keep a released line driven, and a stopped box must not look armed.
    fn drop(&mut self) {
        let _ = self.0.set(false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gpio::Gpio;

    #[tokio::test(start_paused = true)]
    async fn each_light_flashes_its_own_number_of_times_and_the_end_is_dark() {
        let (gpio, bench) = Gpio::simulated();
        let (light, receiver) = watch::channel(Light::Idle);
        let task = tokio::spawn(show(gpio.output(22, false).unwrap(), receiver));
        let rises = bench.rises(22);
        for (shown, flashes) in [
            (Light::Idle, 0),
            (Light::NeedsArming, 2),
            (Light::Frozen, 4),
            (Light::Fault, 25),
            (Light::Armed, 1),
        ] {
            let before = *rises.borrow();
            for _ in 0..8 {
                light.send_replace(shown);
                tokio::time::sleep(Duration::from_millis(495)).await;
            }
            assert_eq!(*rises.borrow() - before, flashes, "{shown:?}");
        }
        assert_eq!(*bench.level(22).borrow(), Some(true));
        drop(light);
        task.await.unwrap();
        assert_eq!(bench.edges(22).last(), Some(&false));
    }
}
