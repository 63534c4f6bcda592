//! The API's description in OpenAPI 3.1, made from the handlers' own types.

use axum::http::Method;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::{Value, json};

pub enum Answer {
    Json(Schema),
    Text,
    WebSocket,
}

pub struct Description {
    paths: Value,
    inputs: SchemaGenerator,
    outputs: SchemaGenerator,
}

impl Description {
    pub fn new() -> Self {
        let settings = SchemaSettings::draft2020_12;
        let shared = settings().with(|settings| settings.definitions_path = "/components/schemas".into());
        Self {
            paths: json!({}),
            inputs: settings().with(|settings| settings.inline_subschemas = true).into_generator(),
            outputs: shared.for_serialize().into_generator(),
        }
    }

    pub fn output<T: JsonSchema>(&mut self) -> Schema {
        self.outputs.subschema_for::<T>()
    }

    pub fn add<I: JsonSchema>(
        &mut self,
        method: &Method,
        path: &str,
        summary: &str,
        signed_in: bool,
        in_query: bool,
        answer: Answer,
    ) {
        let input = self.inputs.subschema_for::<I>().to_value();
        let mut operation = operation(path, input, in_query, answer);
        operation["summary"] = summary.into();
        if !signed_in {
            operation["security"] = json!([]);
        }
        self.paths[path][method.as_str().to_lowercase()] = operation;
    }

    pub fn finish(mut self) -> Value {
        let text = json!({ "type": "string" });
        let refusal =
            json!({ "type": "object", "properties": { "code": text, "problem": text, "next": text } });
        json!({
            "openapi": "3.1.0",
            "info": { "title": "Portcullis", "version": env!("CARGO_PKG_VERSION") },
            "servers": [{ "url": "/api" }],
            "security": [{ "token": [] }],
            "paths": self.paths,
            "components": {
                "schemas": self.outputs.take_definitions(true),
                "securitySchemes": { "token": {
                    "type": "http", "scheme": "bearer", "description": "A user's token, from Settings, Account",
                } },
                "responses": { "Refusal": {
                    "description": "Why it was not done, and what to do now",
                    "content": as_json(json!({ "type": "object", "properties": { "error": refusal } })),
                } },
            },
        })
    }
}

fn operation(path: &str, input: Value, in_query: bool, answer: Answer) -> Value {
    let in_path = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = in_path
        .map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }))
        .collect();
    let (status, success) = match answer {
        Answer::Json(schema) => {
            ("200", json!({ "description": "Done", "content": as_json(schema.to_value()) }))
        }
        Answer::Text => ("200", json!({ "description": "A file", "content": { "text/plain": {} } })),
        Answer::WebSocket => ("101", json!({ "description": "A WebSocket" })),
    };
    let mut operation =
        json!({ "responses": { status: success, "default": { "$ref": "#/components/responses/Refusal" } } });
    match input["properties"].as_object() {
        Some(fields) if in_query => parameters.extend(fields.iter().map(|(name, schema)| {
            let required = input["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            json!({ "name": name, "in": "query", "required": required, "schema": schema })
        })),
        Some(_) => operation["requestBody"] = json!({ "content": as_json(input) }),
        None => {}
    }
    operation["parameters"] = parameters.into();
    operation
}

fn as_json(schema: Value) -> Value {
    json!({ "application/json": { "schema": schema } })
}
