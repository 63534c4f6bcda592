//! What must hold for any input to the parsers written here. Each function panics if it does not.
//!
//! `cargo fuzz` drives them through the crate in `.fuzz/`, and `cargo test` on seeded inputs.

mod dialect;
mod input;
mod streams;

pub use dialect::{console, mask, risk};
pub(crate) use input::Input;
pub use streams::{telnet, terminal, xmodem};

pub use crate::store::recording::fuzz::recording;

#[cfg(test)]
mod tests {
    use super::input::WORD;

    macro_rules! hold_for_seeded_inputs {
        ($($target:ident),*) => {$(
            #[test]
            fn $target() {
                for seed in 0..300 {
                    let mut rng = fastrand::Rng::with_seed(seed);
                    let part = |_| if rng.u8(..4) > 0 { [WORD, rng.u8(..)] } else { [rng.u8(..), rng.u8(..)] };
                    let mut bytes: Vec<u8> = (0..seed % 40).flat_map(part).collect();
                    bytes.splice(..0, std::iter::repeat_with(|| rng.u8(..)).take(4));
                    let held = std::panic::catch_unwind(|| super::$target(&bytes));
                    assert!(held.is_ok(), "seed {seed}: {}", bytes.escape_ascii());
                }
            }
        )*};
    }

    hold_for_seeded_inputs!(console, mask, recording, risk, telnet, terminal, xmodem);
}
