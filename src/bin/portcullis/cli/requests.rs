//! Requests and grants.

use anyhow::bail;
use portcullis::dialect::risk::Risk;
use portcullis::gate::Status;
use portcullis::ops::{ConsoleInfo, PendingRequest, RequestResult};
use portcullis::text::{visible, word};

use super::Session;
use super::format::{self, local_time, span, table};

impl Session<'_> {
    pub async fn pending_requests(&self) -> anyhow::Result<()> {
        let pending = self.core.requests(self.person).await?;
        self.out
            .data(
                &pending,
                |pending| if pending.is_empty() { "No request is waiting.".into() } else { cards(pending) },
            )
            .await
    }

    pub async fn past_requests(&self) -> anyhow::Result<()> {
        let mut requests = self.core.past_requests(self.person, None, 100).await?.requests;
        requests.reverse();
        let rows = requests.iter().map(|past| {
            let (id, by, host, command) =
                (past.request_id.clone(), past.by.clone(), past.host.clone(), past.command.clone());
            [local_time(&past.time), id, by, host, word(&past.risk), word(&past.status), command]
        });
        let heads = ["TIME", "ID", "BY", "HOST", "RISK", "STATUS", "COMMAND"];
        self.out.data(&requests, |_| table(heads, rows, "There has been no request yet.")).await
    }

    pub async fn request(&self, id: &str) -> anyhow::Result<()> {
        let mut result = self.core.request(self.person, id, 0).await?;
        while let Some(offset) = result.next_offset {
            let page = self.core.request(self.person, id, offset).await?;
            (result.output, result.next_offset) = (result.output + &page.output, page.next_offset);
        }
        let text = |result: &RequestResult| {
            let head = format!("{} on {}: {}", result.request_id, result.host, word(&result.status));
            [Some(&head), result.next.as_ref()]
                .into_iter()
                .flatten()
                .map(|line| format!("{line}\n"))
                .collect::<String>()
                + &result.output
        };
        self.out.data(&result, text).await
    }

    /// Approving succeeds even if the console then turns out to be in no state for it. That is said too.
    pub async fn approve(&self, id: &str, edit: Option<String>) -> anyhow::Result<()> {
        let result = self.core.approve(self.person, id, edit).await?;
        let text = |result: &RequestResult| match (result.status, &result.next) {
            (Status::Running | Status::Done, _) | (_, None) => format!("Approved {}.", result.request_id),
            (status, Some(next)) => {
                format!("Approved {}, but it is {}. {next}", result.request_id, word(&status))
            }
        };
        self.out.data(&result, text).await
    }

    pub async fn deny(&self, id: &str, why: Option<String>) -> anyhow::Result<()> {
        let result = self.core.deny(self.person, id, why).await?;
        self.out.data(&result, |result| format!("Denied {}.", result.request_id)).await
    }

    pub async fn arm(&self, ids: Vec<String>, edit: Option<String>) -> anyhow::Result<()> {
        self.out.data(&self.core.arm(self.person, ids, edit).await?, |armed| cards(armed)).await
    }

    pub async fn grant(
        &self,
        agent: &str,
        hosts: &[String],
        max_risk: Risk,
        minutes: u32,
    ) -> anyhow::Result<()> {
        let result = self.core.grant(self.person, agent, hosts, max_risk, minutes).await?;
        let text = match result.status {
            Status::Done => result.output.clone(),
            Status::Pending => format!(
                "Not granted yet: this needs the button. Request {} is armed, so hold it now.",
                result.request_id
            ),
            _ => bail!("{}", result.next.unwrap_or_default()),
        };
        self.out.data(&result, |_| text).await
    }

    pub async fn grants(&self, end: Option<String>) -> anyhow::Result<()> {
        if let Some(id) = end {
            self.core.end_grant(self.person, &id).await?;
            return self.out.done(format!("Ended {}.", id.trim())).await;
        }
        let grants = self.core.grants(self.person).await?;
        let rows = grants.iter().map(|grant| {
            let (id, agent, by) = (grant.grant_id.clone(), grant.agent.clone(), grant.granted_by.clone());
            [id, agent, word(&grant.max_risk), span(grant.expires_in_s), by, grant.hosts.join(",")]
        });
        self.out
            .data(&grants, |_| {
                table(["ID", "AGENT", "UP TO", "LEFT", "BY", "HOSTS"], rows, "No grant is in force.")
            })
            .await
    }
}

fn cards(requests: &[PendingRequest]) -> String {
    requests
        .iter()
        .map(|request| card(request) + &format!("  to approve  {}\n", how_to_approve(request)))
        .collect::<Vec<_>>()
        .join("\n")
}

/// All that an approver must see. No part of a command is left out or left invisible.
pub fn card(request: &PendingRequest) -> String {
    let mut rows = match &request.steps[..] {
        [] => vec![("command".to_owned(), request.command.clone())],
        [step] => vec![("command".to_owned(), step.command.clone())],
        steps => (1..)
            .zip(steps)
            .map(|(n, step)| {
                (format!("step {n}"), format!("[{}, {}]  {}", step.host, word(&step.risk), step.command))
            })
            .collect(),
    };
    let shown = |console: &ConsoleInfo| {
        format!("{}  {}", format::state(console), console.prompt.as_deref().unwrap_or_default())
    };
    let (then, now) = (request.console.as_ref().map(shown), request.console_now.as_ref().map(shown));
    let details = [
        ("asked as", request.edited_from.clone()),
        ("risk", Some(format!("{}: {}", word(&request.risk), request.why))),
        ("agent says", Some(request.reason.clone()).filter(|reason| !reason.is_empty())),
        ("console", then.clone()),
        ("console now", now.filter(|now| Some(now) != then.as_ref())),
    ];
    rows.extend(details.into_iter().filter_map(|(label, text)| Some((label.to_owned(), text?))));
    let head = format!(
        "{}  {} on {}, {} left\n",
        request.request_id,
        request.agent,
        request.host,
        span(request.expires_in_s)
    );
    rows.iter().fold(head, |card, (label, text)| card + &format!("  {label:<11} {}\n", visible(text)))
}

fn how_to_approve(request: &PendingRequest) -> String {
    if let Some(console) = request.console_name.as_ref().filter(|_| request.needs_person) {
        return format!("portcullis console {console}, and leave when you are done");
    }
    match (request.armed, request.needs_button) {
        (true, _) => "it is armed: hold the button".into(),
        (false, true) => format!("portcullis arm {}, then hold the button", request.request_id),
        (false, false) => format!("portcullis approve {}", request.request_id),
    }
}
