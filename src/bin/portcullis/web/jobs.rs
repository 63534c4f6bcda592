//! Jobs, and what they have stored.

use std::collections::VecDeque;

use parking_lot::Mutex;
use portcullis::identity::Caller;
use portcullis::limits::DEFAULT_WAIT;
use portcullis::ops::{GetConfig, GetEvents, JobOrder, RequestResult};
use portcullis::store::files::{Upload, check_size};
use portcullis::{Code, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::table::{Api, Download, Nothing};

/// Files that have come in part, by user and name. A further one pushes out the one that has waited longest.
static UPLOADS: Mutex<VecDeque<(UploadKey, Upload)>> = Mutex::new(VecDeque::new());
const MOST_UPLOADS: usize = 2;

type UploadKey = (String, String);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Order {
    order: JobOrder,
}

#[derive(Serialize, JsonSchema)]
struct Preview {
    steps: Vec<String>,
    caution: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Versions {
    /// By default the latest.
    version: Option<u32>,
    /// `previous`, a version's number, a span such as `2h`, or a moment.
    diff_since: Option<String>,
}

/// A file is larger than one body may be, so it comes in pieces, in order.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Piece {
    offset: usize,
    /// The size of the whole file.
    total: usize,
    base64: String,
}

#[derive(Serialize, JsonSchema)]
struct Uploaded {
    /// Present once the file is whole.
    sha256: Option<String>,
}

fn caller(c: &Call) -> Caller {
    Caller::from(&c.person)
}

pub fn routes(api: &mut Api) {
    api.add("GET /jobs", "The latest jobs", |c: Call, Nothing {}| async move {
        c.core.recent_jobs(&c.person).await
    });
    api.add("POST /jobs", "Start a job", |c: Call, Order { order }| async move {
        c.core.start_job(&c.person, order).await
    });
    api.add("POST /job-preview", "The steps that a job would take", |c: Call, Order { order }| async move {
        c.core.preview_job(&c.person, order).await.map(|(steps, caution)| Preview { steps, caution })
    });
    api.add("GET /jobs/{id}", "A job, once it has ended or come further", follow);
    api.add(
        "POST /requests/{id}/cancel",
        "Stop a request, or undo an unconfirmed change",
        |c: Call, Nothing {}| async move { c.core.cancel(&c.person, c.part("id")).await },
    );
    api.add("GET /changes", "The changes that await confirmation", |c: Call, Nothing {}| async move {
        c.core.open_changes(&c.person).await
    });
    api.add("GET /inventory", "The latest facts and links", |c: Call, Nothing {}| async move {
        c.core.inventory(&caller(&c), &["*".into()]).await
    });
    api.add("GET /inventory/markdown", "The inventory as a report", |c: Call, Nothing {}| async move {
        let hosts = c.core.inventory(&caller(&c), &["*".into()]).await?.hosts;
        Ok(Download(portcullis::jobs::markdown(&hosts).into()))
    });
    api.add(
        "GET /hosts/{host}/versions",
        "A host's stored configurations",
        |c: Call, Nothing {}| async move { c.core.config_versions(&caller(&c), c.part("host")).await },
    );
    api.add(
        "GET /hosts/{host}/configuration",
        "One of them, or a diff",
        |c: Call, Versions { version, diff_since }| async move {
            c.core
                .stored_config(
                    &caller(&c),
                    GetConfig { host: c.part("host").into(), version, diff_since, offset: None },
                )
                .await
        },
    );
    api.add("GET /events", "What has happened to hosts", |c: Call, query: GetEvents| async move {
        c.core.events(&caller(&c), query).await
    });
    api.add("GET /files", "The uploaded files", |c: Call, Nothing {}| async move { c.core.files(&c.person) });
    api.add("POST /files/{name}", "Upload a piece of a file", upload);
    api.add("DELETE /files/{name}", "Remove an uploaded file", |c: Call, Nothing {}| async move {
        c.core.remove_file(&c.person, c.part("name")).await
    });
}

async fn follow(c: Call, Nothing {}: Nothing) -> Result<RequestResult> {
    match tokio::time::timeout(DEFAULT_WAIT, c.core.follow_job(&c.person, c.part("id"))).await {
        Ok(result) => result,
        Err(_) => c.core.request(&c.person, c.part("id"), 0).await,
    }
}

async fn upload(c: Call, Piece { offset, total, base64 }: Piece) -> Result<Uploaded> {
    let key = (c.person.name().into(), c.part("name").into());
    let mut upload = match take_upload(&key).filter(|_| offset > 0) {
        Some(earlier) => earlier,
        None => c.core.begin_upload(&c.person, c.part("name"))?,
    };
    check_size(total)?;
    let bytes = data_encoding::BASE64.decode(base64.as_bytes());
    let bytes = bytes
        .map_err(|error| Code::BadArgument.because(format!("`base64`: {error}."), "Encode it again."))?;
    if upload.bytes() != offset || offset + bytes.len() > total {
        return Code::Conflict
            .refuse("That piece does not follow on from the last.", "Upload the file again.");
    }
    upload.append(&bytes).await?;
    if upload.bytes() == total {
        return Ok(Uploaded { sha256: Some(c.core.add_file(&c.person, upload).await?) });
    }
    let mut uploads = UPLOADS.lock();
    uploads.push_front((key, upload));
    uploads.truncate(MOST_UPLOADS);
    Ok(Uploaded { sha256: None })
}

fn take_upload(key: &UploadKey) -> Option<Upload> {
    let mut uploads = UPLOADS.lock();
    let at = uploads.iter().position(|(other, _)| other == key)?;
    uploads.remove(at).map(|(_, upload)| upload)
}
