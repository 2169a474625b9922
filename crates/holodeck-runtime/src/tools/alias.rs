//! Providers accept only `[A-Za-z0-9_-]{1,64}` as a tool's name, and each name only once.

use std::collections::{HashMap, HashSet};

use holodeck_core::ToolSpec;

use crate::text::sha256_hex;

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
        if let Some(origin) = spec.origin.as_ref().filter(|origin| origin.server_tool.is_some()) {
            spec.name = format!("{}__{}", origin.entry, spec.name);
        }
    }
    let shared = shared_names(&specs);
    for spec in specs.iter_mut().filter(|spec| shared.contains(&spec.name) || !is_valid(&spec.name)) {
        let readable = spec.name.chars().map(|c| if is_allowed(c) { c } else { '_' });
        let readable: String = readable.take(MAX_LENGTH - HASH_LENGTH - 1).collect();
        let entry = spec.origin.as_ref().map_or("", |origin| &origin.entry);
        let tool = spec.origin.as_ref().and_then(|origin| origin.server_tool.as_deref()).unwrap_or_default();
        spec.name = format!("{readable}_{}", &sha256_hex(&format!("{entry}/{tool}"))[..HASH_LENGTH]);
    }
    specs
}

fn shared_names(specs: &[ToolSpec]) -> HashSet<String> {
    let mut counts = HashMap::<_, u32>::new();
    specs.iter().for_each(|spec| *counts.entry(&spec.name).or_default() += 1);
    counts.into_iter().filter(|(_, count)| *count > 1).map(|(name, _)| name.clone()).collect()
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
        assign_aliases(tools.iter().map(spec).collect()).into_iter().map(|spec| spec.name).collect()
    }

    #[test]
    fn valid_names_are_kept_and_shared_ones_name_their_server() {
        let tools =
            [("a", "find"), ("b", "find"), ("a", "a_b"), ("a", "a.b")].map(|(server, name)| (server, name.into()));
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
                let name = (0..random.usize(..4)).filter_map(|_| random.choice(pieces)).collect::<String>();
                (random.choice(["a", "b", "a__b"]).unwrap(), name)
            };
            let mut tools: Vec<_> = (0..12).map(|_| tool()).collect::<HashSet<_>>().into_iter().collect();
            let names = aliases(&tools);
            assert!(names.iter().all(|name| is_valid(name)), "{names:?}");
            assert_eq!(names.iter().collect::<HashSet<_>>().len(), tools.len(), "{names:?}");
            tools.reverse();
            assert!(aliases(&tools).iter().rev().eq(&names));
        }
    }
}
