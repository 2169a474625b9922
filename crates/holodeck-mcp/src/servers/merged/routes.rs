//! Which of several servers has each tool, prompt and resource.

use std::collections::{HashMap, HashSet};

use holodeck_core::Notices;
use indexmap::IndexMap;
use serde_json::Value;

use crate::Metadata;
use crate::metadata::{List, OtherName};

/// Stands between the server's name and the tool's where tools clash.
pub(crate) const CLASH_SEPARATOR: &str = "__";

#[derive(Default)]
pub(super) struct Routes {
    /// By list and by the name or URI on offer: the server, and its own name for the item.
    tables: HashMap<List, IndexMap<String, (usize, String)>>,
    /// Never forgotten, so that a name keeps its meaning while one of the servers is down.
    clashes: HashSet<(List, String)>,
}

impl Routes {
    pub(super) fn named(&self, list: List, name: &str) -> Option<(usize, String)> {
        self.tables.get(&list)?.get(name).cloned()
    }

    /// The server that lists `uri`, or else the one whose template shares the longest start with it.
    pub(super) fn resource(&self, uri: &str) -> Option<usize> {
        let listed = |list| self.named(list, uri);
        if let Some((server, _)) = listed(List::Resources).or_else(|| listed(List::Templates)) {
            return Some(server);
        }
        let templates = self.tables.get(&List::Templates)?.iter().rev();
        let fitting = templates.filter_map(|(template, (server, _))| {
            let start = template.split('{').next()?;
            uri.starts_with(start).then_some((start.len(), *server))
        });
        Some(fitting.max_by_key(|(length, _)| *length)?.1)
    }

    /// Puts each server's `items` into `merged`, under names that do not clash.
    pub(super) fn rebuild(
        &mut self,
        list: List,
        items: Vec<(usize, Vec<Value>)>,
        servers: &[String],
        notices: &Notices,
        merged: &mut Metadata,
    ) {
        let key = match list {
            List::Tools | List::Prompts => "name",
            List::Resources => "uri",
            List::Templates => "uriTemplate",
        };
        let identified = |(server, items): (usize, Vec<Value>)| {
            let named = move |item: Value| Some((server, item[key].as_str()?.to_owned(), item));
            items.into_iter().filter_map(named)
        };
        let items: Vec<_> = items.into_iter().flat_map(identified).collect();

        let mut owners = HashMap::new();
        for (server, name, _) in &items {
            let first = *owners.entry(name.clone()).or_insert(*server);
            if first != *server && self.clashes.insert((list, name.clone())) {
                let (first, second) = (&servers[first], &servers[*server]);
                let remedy = if key == "name" {
                    format!(
                        "each is offered with its server's name and `{CLASH_SEPARATOR}` in front"
                    )
                } else {
                    format!("that of `{first}` is used")
                };
                let clash = format!("`{first}` and `{second}` both list {name:?}");
                notices.warn(format!("{clash} under {}; {remedy}", list.key()));
            }
        }

        let mut table = IndexMap::new();
        for (server, own_name, mut item) in items {
            let mut name = own_name.clone();
            let qualified = [&servers[server], CLASH_SEPARATOR, &own_name].concat();
            if key == "name" && self.clashes.contains(&(list, own_name.clone())) {
                name = qualified;
                while owners.contains_key(&name) {
                    name.push('_');
                }
                item[key] = name.clone().into();
                if list == List::Tools {
                    let innermost = match merged.other_names.get(&own_name) {
                        Some(OtherName::Own(innermost)) => innermost,
                        _ => &own_name,
                    };
                    let innermost = OtherName::Own(innermost.clone());
                    merged.other_names.insert(name.clone(), innermost);
                }
            } else if list == List::Tools {
                let other_name = merged.other_names.entry(name.clone());
                other_name.or_insert(OtherName::Qualified(qualified));
            }
            if let indexmap::map::Entry::Vacant(entry) = table.entry(name) {
                entry.insert((server, own_name));
                merged.items(list).push(item);
            }
        }
        self.tables.insert(list, table);
    }
}
