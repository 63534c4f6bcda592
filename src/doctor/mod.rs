//! Finds what is wrong with the box, and says how to mend it. It only looks: no port is opened, and no
//! line is claimed.

mod access;
mod board;
mod ports;
mod state;

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use crate::adapters::System;
use crate::config::Config;
use access::Account;

#[derive(Debug, Serialize, JsonSchema)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub found: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mend: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "FindingVerdict")]
pub enum Verdict {
    Ok,
    Warning,
    Fault,
}

struct Exam {
    system: System,
    findings: Vec<Finding>,
}

pub fn examine(config: &Path) -> Vec<Finding> {
    let mut exam = Exam { system: System::default(), findings: Vec::new() };
    exam.board();
    exam.supply();
    exam.clock();
    match Config::load(config) {
        Ok(config) => exam.with(&config),
        Err(problem) => exam.fault("config", problem, "Mend that first: the other checks need the config."),
    }
    exam.findings
}

impl Exam {
    fn with(&mut self, config: &Config) {
        self.ok("config", config.summary());
        for warning in &config.warnings {
            self.warn("config", warning, "Edit the file, then run `portcullis reload`.");
        }
        let account = Account::of_daemon(&self.system, config);
        self.daemon(config);
        self.ports(config, &account);
        self.lines(config, &account);
        self.display(config, &account);
        self.disk(config, &account);
        self.certificate(config);
        self.audit(config);
    }

    fn ok(&mut self, check: &'static str, found: impl ToString) {
        self.add(check, Verdict::Ok, found, None);
    }

    fn warn(&mut self, check: &'static str, found: impl ToString, mend: impl Into<String>) {
        self.add(check, Verdict::Warning, found, Some(mend.into()));
    }

    fn fault(&mut self, check: &'static str, found: impl ToString, mend: impl Into<String>) {
        self.add(check, Verdict::Fault, found, Some(mend.into()));
    }

    fn add(&mut self, check: &'static str, verdict: Verdict, found: impl ToString, mend: Option<String>) {
        self.findings.push(Finding { check, verdict, found: found.to_string(), mend });
    }
}
