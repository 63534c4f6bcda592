//! Turns one of the core's operations into a tool: its schemas, built once, and the check of its arguments.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use portcullis::identity::Agent;
use portcullis::{Code, Core, Refusal, Result};
use rmcp::model::{JsonObject, ToolAnnotations};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::schema;

/// What a tool can do, from which clients decide whether to ask their own user first.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    /// Changes only what the box holds for this agent.
    Arranges,
    /// Acts on a device, once the gate has cleared it.
    Acts,
}

type Started = Result<BoxFuture<'static, Result<Value>>, String>;

pub struct Tool {
    description: rmcp::model::Tool,
    arguments: Vec<Argument>,
    start: Box<dyn Fn(Core, Agent, Value) -> Started + Send + Sync>,
}

struct Argument {
    name: String,
    required: bool,
    /// Whether it is a whole number that cannot be negative.
    count: bool,
}

pub fn tool<A, R, F>(
    name: &'static str,
    effect: Effect,
    description: &'static str,
    operation: impl Fn(Core, Agent, A) -> F + Send + Sync + 'static,
) -> Tool
where
    A: DeserializeOwned + JsonSchema,
    R: Serialize + JsonSchema,
    F: Future<Output = Result<R>> + Send + 'static,
{
    let input = schema::input::<A>();
    let required = input.get("required").and_then(Value::as_array);
    let argument = |(name, schema): (&String, &Value)| Argument {
        name: name.clone(),
        required: required.is_some_and(|all| all.iter().any(|it| it == name)),
        count: schema["type"] == "integer" && schema["minimum"] == 0,
    };
    let arguments =
        input.get("properties").and_then(Value::as_object).into_iter().flatten().map(argument).collect();
    let annotations = ToolAnnotations::new()
        .read_only(effect == Effect::Reads)
        .destructive(effect == Effect::Acts)
        .idempotent(effect == Effect::Reads)
        // Whatever a device prints is from outside the box.
        .open_world(effect != Effect::Arranges);
    let description = rmcp::model::Tool::new(name, description, input)
        .with_raw_output_schema(Arc::new(schema::output::<R>()))
        .with_annotations(annotations);
    let start = move |core, agent, arguments| {
        let arguments = serde_path_to_error::deserialize(arguments).map_err(|error| error.to_string())?;
        Ok(operation(core, agent, arguments).map(|result| result.and_then(to_json)).boxed())
    };
    Tool { description, arguments, start: Box::new(start) }
}

/// To JSON Schema, and to clients that keep every number as a float, 5000.0 is a whole number too.
fn count(value: &Value) -> Option<u64> {
    value
        .as_u64()
        .or(value.as_f64().filter(|float| *float >= 0.0 && float.fract() == 0.0).map(|float| float as u64))
}

fn to_json(result: impl Serialize) -> Result<Value> {
    serde_json::to_value(result).map_err(|error| {
        Code::Unavailable
            .because(format!("The result cannot be written as JSON: {error}."), "Report this fault.")
    })
}

impl Tool {
    pub async fn call(&self, core: Core, agent: Agent, mut arguments: JsonObject) -> Result<Value> {
        // Models that must fill in every argument send null for those they do not want.
        arguments.retain(|_, value| !value.is_null());
        for (name, value) in &mut arguments {
            let argument = self.arguments.iter().find(|argument| argument.name == *name);
            if argument.ok_or_else(|| self.misused(&format!("there is no argument {name:?}")))?.count {
                *value = count(value)
                    .ok_or_else(|| self.misused(&format!("{name} must be a whole number, 0 or more")))?
                    .into();
            }
        }
        (self.start)(core, agent, arguments.into()).map_err(|problem| self.misused(&problem))?.await
    }

    fn misused(&self, problem: &str) -> Refusal {
        let spelt = |it: &Argument| format!("{}{}", it.name, if it.required { "" } else { "?" });
        let arguments: Vec<_> = self.arguments.iter().map(spelt).collect();
        Code::BadArgument.because(
            format!("Nothing was done: {problem:.300}."),
            format!(
                "Call {}({}), where ? marks what is optional.",
                self.description.name,
                arguments.join(", ")
            ),
        )
    }
}

pub struct Table(pub Vec<Tool>);

impl Table {
    pub fn descriptions(&self) -> Vec<rmcp::model::Tool> {
        self.0.iter().map(|tool| tool.description.clone()).collect()
    }

    pub fn named(&self, name: &str) -> Result<&Tool, String> {
        self.0.iter().find(|tool| tool.description.name == name).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|tool| &*tool.description.name).collect();
            format!("There is no tool `{name:.64}`. The tools are {}.", names.join(", "))
        })
    }
}
