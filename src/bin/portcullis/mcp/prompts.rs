//! Ready-made tasks, which a client offers to its user.

use rmcp::model::{GetPromptResult, JsonObject, Prompt, PromptArgument, PromptMessage, Role};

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

pub fn list() -> Vec<Prompt> {
    let prompt = |[name, description, argument, meaning, ..]: [&str; 6]| {
        Prompt::new(
            name,
            Some(description),
            Some(vec![PromptArgument::new(argument).with_description(meaning).with_required(false)]),
        )
    };
    PROMPTS.map(prompt).into()
}

pub fn get(name: &str, arguments: Option<JsonObject>) -> Option<GetPromptResult> {
    let [_, _, argument, _, default, text] = PROMPTS.into_iter().find(|[known, ..]| *known == name)?;
    let given =
        arguments.as_ref().and_then(|all| all.get(argument)?.as_str()).filter(|it| !it.trim().is_empty());
    let text = text.replace(&format!("{{{argument}}}"), given.unwrap_or(default));
    Some(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
}
