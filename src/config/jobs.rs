//! What the box does by itself: scheduled captures, watching for patterns, and webhooks.

use std::path::PathBuf;

use hyper::Uri;
use serde::Deserialize;

use super::Config;
use super::rule::everything;
use super::source::{Problem, Source};
use crate::limits;
use crate::text::check_name;

const MOST_WATCHES: usize = 64;
const MOST_WEBHOOKS: usize = 16;

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub capture_every_minutes: u32,
    #[serde(default = "everything")]
    pub hosts: Vec<String>,
}

/// A line that matches becomes the event `console.NAME`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Watch {
    pub name: String,
    pub pattern: String,
    #[serde(default = "everything")]
    pub hosts: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    #[serde(default)]
    pub format: WebhookFormat,
    /// Globs.
    #[serde(default = "everything")]
    pub events: Vec<String>,
    /// Certificates to trust in place of the system's.
    pub ca: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookFormat {
    #[default]
    Json,
    Slack,
    Ntfy,
}

pub(super) fn check(config: &Config, source: &Source) -> Result<(), Problem> {
    if config.schedule.as_ref().is_some_and(|schedule| schedule.capture_every_minutes == 0) {
        let message = "`capture_every_minutes` cannot be 0. Use 1 or more, or remove [schedule].";
        return Err(source.at(&["schedule", "capture_every_minutes"], message));
    }
    for (table, count, most) in
        [("watch", config.watch.len(), MOST_WATCHES), ("webhooks", config.webhooks.len(), MOST_WEBHOOKS)]
    {
        if count > most {
            return Err(
                source.at(&[table], format!("[[{table}]] has {count} entries, and the limit is {most}."))
            );
        }
    }
    for (index, watch) in config.watch.iter().enumerate() {
        let at = |key, refusal: crate::Refusal| {
            source.at(&["watch", &index.to_string(), key], refusal.to_string())
        };
        check_name("an event", &watch.name).map_err(|refusal| at("name", refusal))?;
        limits::pattern("pattern", &watch.pattern).map_err(|refusal| at("pattern", refusal))?;
    }
    for (index, webhook) in config.webhooks.iter().enumerate() {
        let is_web = |url: Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|it| !it.as_str().contains('@'))
        };
        if !webhook.url.trim().parse().is_ok_and(is_web) {
            let message =
                "`url` is not an address like https://ntfy.example.net/rack, with no user or password in it.";
            return Err(source.at(&["webhooks", &index.to_string(), "url"], message));
        }
    }
    Ok(())
}
