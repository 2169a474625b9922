//! Providers accept only `[A-Za-z0-9_-]{1,64}` as a tool's name, and each name only once.

use std::collections::HashSet;

use holodeck_core::{ToolOrigin, ToolSpec};

use crate::sha256_hex;

const MAX_LENGTH: usize = 64;
const HASH_LENGTH: usize = 8;

/// Gives each tool a valid name of its own, whatever the order of the list.
///
/// A valid name is kept. One that several servers share gains its server's name, and one
/// that had to be changed gains a hash of what it was.
pub(super) fn assign_aliases(mut specs: Vec<ToolSpec>) -> Vec<ToolSpec> {
    let mut origins = HashSet::new();
    specs.retain(|spec| origins.insert(spec.origin.clone()));

    let shared = shared_names(&specs);
    for spec in specs.iter_mut().filter(|spec| shared.contains(&spec.name)) {
        if let Some(origin) = &spec.origin
            && origin.server_tool.is_some()
        {
            spec.name = format!("{}__{}", origin.entry, spec.name);
        }
    }
    let shared = shared_names(&specs);
    for spec in specs
        .iter_mut()
        .filter(|spec| shared.contains(&spec.name) || !is_valid(&spec.name))
    {
        let readable = spec
            .name
            .chars()
            .map(|c| if is_allowed(c) { c } else { '_' });
        let readable: String = readable.take(MAX_LENGTH - HASH_LENGTH - 1).collect();
        let origin = spec.origin.clone().unwrap_or(ToolOrigin::entry(""));
        let tool = origin.server_tool.unwrap_or_default();
        let hash = sha256_hex(&format!("{}/{tool}", origin.entry));
        spec.name = format!("{readable}_{}", &hash[..HASH_LENGTH]);
    }
    specs
}

fn shared_names(specs: &[ToolSpec]) -> HashSet<String> {
    let mut seen = HashSet::new();
    let repeats = specs.iter().filter(|spec| !seen.insert(&spec.name));
    repeats.map(|spec| spec.name.clone()).collect()
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn is_valid(name: &str) -> bool {
    (1..=MAX_LENGTH).contains(&name.len()) && name.chars().all(is_allowed)
}

#[cfg(test)]
mod tests {
    use holodeck_core::ToolOrigin;

    use super::*;

    fn aliases(tools: &[(&str, String)]) -> Vec<String> {
        let spec = |(server, name): &(&str, String)| {
            let mut spec = ToolSpec::new(name, "", serde_json::Value::Null);
            spec.origin = Some(ToolOrigin::server(*server, name));
            spec
        };
        assign_aliases(tools.iter().map(spec).collect())
            .into_iter()
            .map(|spec| spec.name)
            .collect()
    }

    #[test]
    fn valid_names_are_kept_and_shared_ones_name_their_server() {
        let tools = [("a", "find"), ("b", "find"), ("a", "a_b"), ("a", "a.b")]
            .map(|(server, name)| (server, name.into()));
        let names = aliases(&tools);
        assert_eq!(names[..3], ["a__find", "b__find", "a_b"]);
        assert!(names[3].starts_with("a_b_"));
    }

    #[test]
    fn aliases_are_valid_distinct_and_independent_of_order() {
        let mut random = fastrand::Rng::with_seed(3);
        let long = "x".repeat(69);
        let pieces = ["a", "b", "_", "__", ".", "/", "é", &long];
        for _ in 0..500 {
            let mut tool = || {
                let name = (0..random.usize(..4))
                    .filter_map(|_| random.choice(pieces))
                    .collect::<String>();
                (random.choice(["a", "b", "a__b"]).unwrap(), name)
            };
            let mut tools: Vec<_> = (0..12)
                .map(|_| tool())
                .collect::<HashSet<_>>()
                .into_iter()
                .collect();
            let names = aliases(&tools);
            assert!(names.iter().all(|name| is_valid(name)), "{names:?}");
            assert_eq!(
                names.iter().collect::<HashSet<_>>().len(),
                tools.len(),
                "{names:?}"
            );
            tools.reverse();
            assert!(aliases(&tools).iter().rev().eq(&names));
        }
    }
}
