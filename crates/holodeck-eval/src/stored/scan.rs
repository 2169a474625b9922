//! One pass over a run's file that holds a single result at a time.

use std::cell::Cell;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::ops::Range;

use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor,
};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Problem;
use crate::report::FORMAT_VERSION;

/// Tool arguments may be nested 128 deep, and sit a few levels down in a result.
const MAX_NESTING: usize = 160;

/// The keys of the report, less its results, and of the saved run around it, as far as they could be read.
#[derive(Default)]
pub(super) struct Outline {
    pub(super) keys: Map<String, Value>,
    pub(super) version: u64,
    has_results: bool,
    error: Option<serde_json::Error>,
}

/// Hands each result's text and place in the file to `on_result`.
pub(super) fn scan(file: &File, on_result: &mut dyn FnMut(&str, Range<u64>)) -> Outline {
    let offset = Cell::new(0);
    let mut scanner = Scanner {
        outline: Outline::default(),
        offset: &offset,
        on_result,
        is_nested: false,
    };
    let mut reader = serde_json::Deserializer::from_reader(Counting {
        inner: BufReader::new(file),
        offset: &offset,
    });
    let error = Object(&mut scanner)
        .deserialize(&mut reader)
        .and_then(|()| reader.end())
        .err();
    Outline {
        error,
        ..scanner.outline
    }
}

impl Outline {
    /// Says what else the file is, if it is not a whole run that this version can read.
    pub(super) fn into_run(mut self) -> Result<Self, Problem> {
        match self.error.take() {
            _ if self.version > FORMAT_VERSION.into() => Err(Problem::Newer(self.version)),
            _ if !self.has_results && self.version > 0 && self.keys.contains_key("total_tests") => {
                Err(Problem::Journal)
            }
            Some(error) if error.is_io() => Err(Problem::Read(error.into())),
            Some(error) if self.has_results => Err(Problem::Damaged(error.to_string())),
            Some(error) => Err(Problem::NotARun(format!("as JSON: {error}"))),
            None if !self.has_results => Err(Problem::NotARun("it has no `results`".to_owned())),
            None => Ok(self),
        }
    }
}

/// Reads JSON that may be a little deeper than `serde_json` allows by itself.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|error| {
        if !error.is_syntax() || nesting(text) > MAX_NESTING {
            return Err(error);
        }
        let mut reader = serde_json::Deserializer::from_str(text);
        reader.disable_recursion_limit();
        T::deserialize(&mut reader)
    })
}

fn nesting(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0_usize, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}

/// `serde_json` reads no further than the end of an object, so this tells where one ends.
struct Counting<'a> {
    inner: BufReader<&'a File>,
    offset: &'a Cell<u64>,
}

impl Read for Counting<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.offset.set(self.offset.get() + count as u64);
        Ok(count)
    }
}

struct Scanner<'a> {
    outline: Outline,
    offset: &'a Cell<u64>,
    on_result: &'a mut dyn FnMut(&str, Range<u64>),
    is_nested: bool,
}

/// A report, or a saved run.
struct Object<'s, 'a>(&'s mut Scanner<'a>);

impl<'de> DeserializeSeed<'de> for Object<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Object<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(scanner) = self;
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "report" if !scanner.is_nested => {
                    scanner.is_nested = true;
                    map.next_value_seed(Object(scanner))?;
                }
                "results" => map.next_value_seed(Results(scanner))?,
                name => {
                    let value: Value = parse(map.next_value::<Box<RawValue>>()?.get())
                        .map_err(de::Error::custom)?;
                    if name == "format_version" {
                        let version = value
                            .as_u64()
                            .ok_or_else(|| de::Error::custom("an unknown `format_version`"))?;
                        scanner.outline.version = scanner.outline.version.max(version);
                    }
                    scanner.outline.keys.insert(key, value);
                }
            }
        }
        Ok(())
    }
}

struct Results<'s, 'a>(&'s mut Scanner<'a>);

impl<'de> DeserializeSeed<'de> for Results<'_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for Results<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a list of results")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Self(scanner) = self;
        scanner.outline.has_results = true;
        while let Some(result) = list.next_element::<Box<RawValue>>()? {
            let (text, end) = (result.get(), scanner.offset.get());
            (scanner.on_result)(text, end - text.len() as u64..end);
        }
        Ok(())
    }
}
