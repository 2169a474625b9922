//! A [`Node`] tree as a serde input.
//!
//! A scalar whose variable is unset reads as a stand-in of the right type, so that the
//! rest of the file can be checked. A command refuses to run if it needs that value.

use serde::de::value::{MapAccessDeserializer, StrDeserializer};
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor,
};

use super::de_error::DeError;
use super::node::{Entry, Kind, Node};
use super::scalar::Scalar;
use crate::LoadError;
use crate::agent::shape::AS_WRITTEN;

/// Reads `node`, which stands at `path` in its document.
pub(super) fn read<T: DeserializeOwned>(node: &Node, path: &str) -> Result<T, LoadError> {
    T::deserialize(node).map_err(|error| error.into_load_error(path, &node.at))
}

impl Node {
    fn mismatch(&self, expected: &str) -> DeError {
        let found = match &self.kind {
            Kind::List(_) => "a list".to_owned(),
            Kind::Map(_) => "a map".to_owned(),
            Kind::Scalar(scalar) if scalar.is_null() || scalar.text.is_empty() => {
                "empty".to_owned()
            }
            // A longer text could be a misplaced secret.
            Kind::Scalar(scalar) if scalar.text.len() < 8 => format!("`{}`", scalar.text),
            Kind::Scalar(scalar) if scalar.as_number().is_some() => "out of range".to_owned(),
            Kind::Scalar(_) => "text".to_owned(),
        };
        DeError::custom(format!("is {found}, but must be {expected}"))
    }

    fn typed<T>(
        &self,
        expected: &str,
        stand_in: T,
        read: impl FnOnce(&Scalar) -> Option<T>,
    ) -> Result<T, DeError> {
        match self.as_scalar() {
            Some(scalar) if scalar.has_unset_variable() => Ok(stand_in),
            scalar => scalar.and_then(read).ok_or_else(|| self.mismatch(expected)),
        }
    }

    fn integer<T: TryFrom<i128> + From<bool>>(&self, expected: &str) -> Result<T, DeError> {
        self.typed(expected, T::from(true), |scalar| {
            T::try_from(scalar.as_integer()?).ok()
        })
    }

    /// Reads `value` as the content of an enum's variant: null where only the name was written.
    fn variant<'de, V: Visitor<'de>>(
        &self,
        name: &str,
        value: Node,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        let entry = Entry::new(name, self.at.clone(), value);
        visitor.visit_enum(MapAccessDeserializer::new(Entries::new([&entry])))
    }
}

macro_rules! integers {
    ($expected:literal: $($method:ident => $visit:ident),+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
            visitor.$visit(self.integer($expected)?)
        }
    )+};
}

impl<'de> Deserializer<'de> for &Node {
    type Error = DeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        match &self.kind {
            Kind::List(_) => self.deserialize_seq(visitor),
            Kind::Map(entries) => visitor.visit_map(Entries::new(entries.iter())),
            Kind::Scalar(scalar) if scalar.is_null() => visitor.visit_unit(),
            Kind::Scalar(scalar) => match (scalar.implied_bool(), scalar.implied_number()) {
                (Some(flag), _) => visitor.visit_bool(flag),
                (_, Some(number)) => number.deserialize_any(visitor).map_err(DeError::custom),
                _ => visitor.visit_str(&scalar.text),
            },
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        visitor.visit_bool(self.typed("`true` or `false`", true, Scalar::as_bool)?)
    }

    integers!("a whole number, 0 or more, in plain digits":
        deserialize_u8 => visit_u8, deserialize_u16 => visit_u16,
        deserialize_u32 => visit_u32, deserialize_u64 => visit_u64);
    integers!("a whole number": deserialize_i32 => visit_i32, deserialize_i64 => visit_i64);

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        visitor.visit_f64(self.typed("a number such as 0.5", 1.0, |scalar| {
            scalar.as_number()?.as_f64()
        })?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        let expected = if self.is_null() {
            "text"
        } else {
            "text; if it is text, put it in quotes"
        };
        visitor.visit_str(self.text().ok_or_else(|| self.mismatch(expected))?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        self.deserialize_str(visitor)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        match self.is_null() {
            true => visitor.visit_unit(),
            false => Err(DeError::custom("takes no value")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        if self.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &str,
        visitor: V,
    ) -> Result<V::Value, DeError> {
        match self.text() {
            Some(text) if name == AS_WRITTEN => visitor.visit_str(text),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        if !matches!(self.kind, Kind::List(_)) && !self.is_null() {
            return Err(self.mismatch("a list; write `[a, b]`, or start each item with `- `"));
        }
        visitor.visit_seq(Items(self.items().iter().enumerate()))
    }

    /// `type` comes first, since it decides how the other keys are read.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, DeError> {
        if !matches!(self.kind, Kind::Map(_)) && !self.is_null() {
            return Err(self.mismatch("a map of `key: value` lines"));
        }
        let others = self.entries().iter().filter(|entry| &*entry.key != "type");
        visitor.visit_map(Entries::new(self.entry("type").into_iter().chain(others)))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, DeError> {
        self.deserialize_map(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, DeError> {
        let known = |name: &str| {
            let mut names = variants.iter().copied();
            names.find(|variant| variant.eq_ignore_ascii_case(name.trim()))
        };
        let unknown = self.entries().iter().find(|it| known(&it.key).is_none());
        if let Some(Entry { key, key_at, .. }) = unknown {
            return Err(DeError::unknown_field(key, variants).or_at(key_at));
        }
        match (&self.kind, self.entries()) {
            (Kind::Scalar(scalar), _) if !scalar.is_null() => {
                let stand_in = variants.first().filter(|_| scalar.has_unset_variable());
                match stand_in.copied().or_else(|| known(&scalar.text)) {
                    Some(name) => self.variant(name, Node::null(self.at.clone()), visitor),
                    None => visitor.visit_enum(StrDeserializer::new(&scalar.text)),
                }
            }
            (_, [Entry { key, value, .. }]) => {
                self.variant(known(key).unwrap_or(key), value.clone(), visitor)
            }
            (_, [_, second, ..]) => Err(DeError::custom(
                "has two keys; start each with its own `- `",
            )
            .or_at(&second.key_at)),
            _ => Err(self.mismatch(&format!("one of: {}", variants.join(", ")))),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 f32 char bytes byte_buf unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<I>(I);

impl<'de, 'a, I: ExactSizeIterator<Item = (usize, &'a Node)>> SeqAccess<'de> for Items<I> {
    type Error = DeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, DeError> {
        let Some((index, item)) = self.0.next() else {
            return Ok(None);
        };
        seed.deserialize(item)
            .map(Some)
            .map_err(|error| error.or_at(&item.at).within(format!("[{index}]")))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

struct Entries<'a, I> {
    rest: I,
    current: Option<&'a Entry>,
}

impl<I> Entries<'_, I> {
    fn new(entries: impl IntoIterator<IntoIter = I>) -> Self {
        Self {
            rest: entries.into_iter(),
            current: None,
        }
    }
}

impl<'de, 'a, I: Iterator<Item = &'a Entry>> MapAccess<'de> for Entries<'a, I> {
    type Error = DeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, DeError> {
        self.current = self.rest.next();
        let Some(entry) = self.current else {
            return Ok(None);
        };
        seed.deserialize(StrDeserializer::<DeError>::new(&entry.key))
            .map(Some)
            .map_err(|e| e.or_at(&entry.key_at))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, DeError> {
        let entry = self
            .current
            .take()
            .ok_or_else(|| DeError::custom("has a value without a key"))?;
        seed.deserialize(&entry.value)
            .map_err(|error| error.or_at(&entry.key_at).within(format!(".{}", entry.key)))
    }
}
