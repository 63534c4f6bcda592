//! What the box has stored, as resources.

use portcullis::identity::{Agent, Caller};
use portcullis::jobs::markdown;
use portcullis::ops::{GetConfig, SearchLog};
use portcullis::{Code, Core, Result};
use rmcp::model::{Resource, ResourceContents};

const INVENTORY: &str = "portcullis://inventory";
const CONFIG: &str = "portcullis://config/";
const LOG: &str = "portcullis://log/";

pub async fn list(core: &Core, agent: &Agent) -> Result<Vec<Resource>> {
    let mut all = vec![
        Resource::new(INVENTORY, "inventory")
            .with_description("The latest facts and links")
            .with_mime_type("text/markdown"),
    ];
    for host in core.list_hosts(agent).await?.hosts {
        let plain = |start, what: &str| {
            Resource::new(format!("{start}{}", host.name), format!("{} {what}", host.name))
                .with_mime_type("text/plain")
        };
        all.push(plain(LOG, "log"));
        if !core.config_versions(&agent.into(), &host.name).await?.is_empty() {
            all.push(plain(CONFIG, "configuration"));
        }
    }
    Ok(all)
}

pub async fn read(core: &Core, agent: &Agent, uri: &str) -> Result<ResourceContents> {
    let caller = Caller::from(agent);
    let (text, kind) = if uri == INVENTORY {
        (markdown(&core.inventory(&caller, &["*".into()]).await?.hosts), "text/markdown")
    } else if let Some(host) = uri.strip_prefix(CONFIG) {
        let stored =
            core.stored_config(&caller, GetConfig { host: host.into(), ..GetConfig::default() }).await?;
        (stored.config.unwrap_or_default(), "text/plain")
    } else if let Some(host) = uri.strip_prefix(LOG) {
        let latest = core.search_log(
            agent,
            SearchLog { host: host.into(), pattern: ".".into(), since: Some("24h".into()) },
        );
        (latest.await?.matches.iter().map(|it| format!("{} {}\n", it.time, it.line)).collect(), "text/plain")
    } else {
        return Code::NotFound.refuse("There is no such resource.", "List the resources.");
    };
    Ok(ResourceContents::text(text, uri).with_mime_type(kind))
}
