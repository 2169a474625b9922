//! Serde support for the shapes that the format uses. Serde's own `tag` and `untagged`
//! buffer their input, which loses positions and a number's written form.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

/// Asks the loader for a scalar as the text that was written, whatever it looks like.
pub(crate) const AS_WRITTEN: &str = "$holodeck::AsWritten";

/// Text, or else a list or map that is read as `T`.
pub(crate) enum TextOr<T> {
    Text(String),
    Other(T),
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct(AS_WRITTEN, TextOrVisitor(PhantomData))
    }
}

struct TextOrVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for TextOrVisitor<T> {
    type Value = TextOr<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_newtype_struct<D: Deserializer<'de>>(
        self,
        deserializer: D,
    ) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_any(self)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(TextOr::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
        T::deserialize(SeqAccessDeserializer::new(items)).map(TextOr::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(TextOr::Other)
    }
}

/// One text, or a list of them.
pub(crate) fn one_or_many<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<String>, D::Error> {
    Ok(match Option::deserialize(deserializer)? {
        None => Vec::new(),
        Some(TextOr::Text(one)) => vec![one],
        Some(TextOr::Other(many)) => many,
    })
}

/// Any value, with a lone scalar kept as the text that was written.
pub(crate) fn text_or_json<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Value>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(|value| match value {
        TextOr::Text(text) => Value::String(text),
        TextOr::Other(json) => json,
    }))
}

/// Implements `Deserialize` for an enum of structs that a `type` key chooses between.
/// The key must come first, which is how the loader presents it.
macro_rules! deserialize_by_type {
    ($name:ident { $($variant:ident),+ }) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                use serde::de::{Error, MapAccess, value::MapAccessDeserializer};

                #[derive(serde::Deserialize)]
                #[serde(rename_all = "snake_case")]
                enum Kind { $($variant),+ }

                struct ByType;

                impl<'de> serde::de::Visitor<'de> for ByType {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str("a map with a `type`")
                    }

                    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<$name, A::Error> {
                        if map.next_key::<String>()?.as_deref() != Some("type") {
                            return Err(Error::missing_field("type"));
                        }
                        let kind = map.next_value()?;
                        let rest = MapAccessDeserializer::new(map);
                        match kind {
                            $(Kind::$variant => serde::Deserialize::deserialize(rest).map($name::$variant)),+
                        }
                    }
                }

                deserializer.deserialize_map(ByType)
            }
        }
    };
}
pub(crate) use deserialize_by_type;

pub(crate) fn yes() -> bool {
    true
}

pub(crate) fn number<const N: u32>() -> u32 {
    N
}

pub(crate) fn tenths<const N: u32>() -> f64 {
    f64::from(N) / 10.0
}
