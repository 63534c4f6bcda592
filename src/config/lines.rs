//! `gpio = 23`, or `gpio = [23, 25]` for a device with two supplies.

use serde::Deserialize;

const MOST: usize = 4;

/// The lines of relays that are switched together: at least one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Lines([Option<u32>; MOST]);

impl Lines {
    pub fn iter(self) -> impl Iterator<Item = u32> {
        self.0.into_iter().flatten()
    }
}

impl From<u32> for Lines {
    fn from(line: u32) -> Self {
        Self([Some(line), None, None, None])
    }
}

impl TryFrom<toml::Value> for Lines {
    type Error = String;

    fn try_from(value: toml::Value) -> Result<Self, String> {
        let listed = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let lines: Option<Vec<u32>> = listed.iter().map(|line| line.as_integer()?.try_into().ok()).collect();
        let lines = lines.filter(|lines| (1..=MOST).contains(&lines.len()));
        let lines = lines.ok_or(format!("`gpio` takes a line number, or a list of up to {MOST}"))?;
        Ok(Self(std::array::from_fn(|index| lines.get(index).copied())))
    }
}
