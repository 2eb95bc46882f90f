//! The config's JSON Schema, for editors. The tables derive theirs; this file says what each kind of value takes.

use std::borrow::Cow;

use hopgate_dispatch::{CallerKind, TriggerKind};
use hopgate_launchers::{PackageTool, Sandbox};
use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema};

use super::{
    file::Root,
    values::{Address, Dollars, List, Listen, Name, Secret, Size, SizeLimit, Spanned, Time, Word},
};

/// Draft 7, which is what the editors' TOML support reads.
pub(crate) fn schema() -> Schema {
    SchemaSettings::draft07().into_generator().into_root_schema_for::<Root>()
}

macro_rules! takes {
    ($($kind:ty as $name:literal: $schema:tt,)*) => {$(
        impl JsonSchema for $kind {
            fn schema_name() -> Cow<'static, str> {
                $name.into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    )*};
}

takes! {
    Address as "Address": { "type": "string", "pattern": "^\\s*[hH][tT][tT][pP][sS]?://" },
    Dollars as "Dollars": { "type": "number", "minimum": 0 },
    Listen as "Listen": { "type": ["string", "integer"], "examples": ["127.0.0.1:8700"] },
    Name as "Name": { "type": "string", "minLength": 1 },
    Size as "Size": { "type": ["string", "integer"], "examples": ["16MiB"] },
    SizeLimit as "SizeLimit": { "type": ["string", "integer"], "examples": ["8GiB", "0"] },
    Time as "Time": { "anyOf": [{ "type": "string" }, { "const": 0 }], "examples": ["30s", "20m", "1h", "7d"] },
    Word<CallerKind> as "Kind": { "enum": ["person", "service", "agent"] },
    Word<PackageTool> as "PackageTool": { "enum": ["npm", "pip", "cargo", "go", "maven"] },
    Word<Sandbox> as "Sandbox": { "enum": ["on", "off"] },
    Word<TriggerKind> as "TriggerKind": { "enum": [
        "check-failed", "changes-requested", "conflict", "pull-opened", "pull-updated", "label", "schedule", "webhook",
    ] },
    Secret as "Secret": {
        "type": ["string", "object"],
        "properties": { "env": { "type": "string" }, "file": { "type": "string" } },
        "additionalProperties": false,
        "minProperties": 1,
        "maxProperties": 1,
    },
}

impl<T: JsonSchema> JsonSchema for List<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("List_of_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["array", "string"], "items": generator.subschema_for::<T>() })
    }
}

impl<T: JsonSchema> JsonSchema for Spanned<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Spanned_{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<T>()
    }
}
