//! The prompts, and what the box has stored as resources.

use portcullis::identity::{Agent, Caller};
use portcullis::jobs::markdown;
use portcullis::ops::{GetConfig, SearchLog};
use portcullis::{Code, Core, Result};
use rmcp::model::{
    GetPromptResult, JsonObject, Prompt, PromptArgument, PromptMessage, Resource, ResourceContents, Role,
};

const INVENTORY: &str = "portcullis://inventory";
const CONFIG: &str = "portcullis://config/";
const LOG: &str = "portcullis://log/";

/// Each with its description, its one argument, that argument's description and default, and its text.
const PROMPTS: [[&str; 6]; 2] = [
    [
        "document_rack",
        "Write up the rack: devices, versions, addresses and links",
        "hosts",
        "Names, globs or tag:NAME. By default, every host",
        "*",
        include_str!("prompts/document_rack.md"),
    ],
    [
        "triage_outage",
        "Find the cause of an outage from the consoles, and propose the smallest fix",
        "symptom",
        "What seems to be wrong",
        "not given: ask me",
        include_str!("prompts/triage_outage.md"),
    ],
];

pub fn prompts() -> Vec<Prompt> {
    let prompt = |[name, description, argument, meaning, ..]: [&str; 6]| {
        Prompt::new(
            name,
            Some(description),
            Some(vec![PromptArgument::new(argument).with_description(meaning).with_required(false)]),
        )
    };
    PROMPTS.map(prompt).into()
}

pub fn prompt(name: &str, arguments: Option<JsonObject>) -> Option<GetPromptResult> {
    let [_, _, argument, _, default, text] = PROMPTS.into_iter().find(|[known, ..]| *known == name)?;
    let given =
        arguments.as_ref().and_then(|all| all.get(argument)?.as_str()).filter(|it| !it.trim().is_empty());
    let text = text.replace(&format!("{{{argument}}}"), given.unwrap_or(default));
    Some(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
}

pub async fn resources(core: &Core, agent: &Agent) -> Result<Vec<Resource>> {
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
