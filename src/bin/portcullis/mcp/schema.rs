//! JSON Schemas in the plain form that every client and model takes: no references and no Rust in them.

use rmcp::model::JsonObject;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

pub fn input<T: JsonSchema>() -> JsonObject {
    let mut schema =
        generate::<T>(SchemaSettings::draft2020_12().with_transform(RecursiveTransform(drop_null)));
    // Some model APIs refuse an object without it.
    schema.entry("properties").or_insert(JsonObject::new().into());
    schema.insert("additionalProperties".into(), false.into());
    schema
}

pub fn output<T: JsonSchema>() -> JsonObject {
    generate::<T>(SchemaSettings::draft2020_12().for_serialize())
}

fn generate<T: JsonSchema>(mut settings: SchemaSettings) -> JsonObject {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    settings = settings.with_transform(RecursiveTransform(drop_format));
    let generator = settings.with_transform(RecursiveTransform(plain_enum)).into_generator();
    let mut schema = std::mem::take(generator.into_root_schema_for::<T>().ensure_object());
    schema.retain(|key, _| key != "title" && key != "description");
    schema
}

/// Validators warn about formats such as `uint64`.
fn drop_format(schema: &mut Schema) {
    schema.remove("format");
}

/// An enum whose variants have doc comments comes as a `oneOf`, which some model APIs refuse.
fn plain_enum(schema: &mut Schema) {
    let words = |variant: &Value| match variant.get("const") {
        Some(word) => word.is_string().then(|| vec![word.clone()]),
        None => variant["enum"].as_array().filter(|_| variant["type"] == "string").cloned(),
    };
    let variants = schema.get("oneOf").and_then(Value::as_array);
    if let Some(words) = variants.and_then(|variants| variants.iter().map(words).collect::<Option<Vec<_>>>())
    {
        schema.remove("oneOf");
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), words.concat().into());
    }
}

/// An optional argument is simply left out. Some model APIs take only one type for each.
fn drop_null(schema: &mut Schema) {
    if let Some(Value::Array(types)) = schema.get("type")
        && let [only, null] = types.as_slice()
        && null == "null"
    {
        let only = only.clone();
        schema.insert("type".into(), only);
    }
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
}
