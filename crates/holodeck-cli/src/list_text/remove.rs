//! Takes an item out of a list.

use std::ops::Range;

use super::{indent, is_content, is_item, key_line, lines_of, read};

/// More places than this are not tried, since each costs a reading of the file.
const MAX_PLACES: usize = 64;

/// `old` without item `index` of the top-level list `name`. Comments around the item stay.
pub(crate) fn without_item(old: &str, name: &str, index: usize) -> Option<String> {
    let text = old.trim_start_matches('\u{feff}');
    let mut wanted = read(text)?;
    let list = wanted
        .get_mut(name)?
        .as_array_mut()
        .filter(|list| index < list.len())?;
    let removed = list.remove(index);
    let is_emptied = list.is_empty();

    let lines = lines_of(text);
    let key = key_line(&lines, name);
    let cut = |range: Range<usize>| [&text[..range.start], &text[range.end..]].concat();
    let from_block = key.and_then(|key| {
        let mut new = cut(block_item(&lines[key + 1..], index)?);
        if is_emptied {
            new.insert_str(lines[key].0 + lines[key].1.find(':')? + 1, " []");
        }
        Some(new)
    });
    let label = removed["name"].as_str().unwrap_or_default();
    let from_flow = flow_maps(text, key.map_or(0, |key| lines[key].0))
        .filter(|map| text[map.clone()].contains(label));
    let from_flow = from_flow
        .take(MAX_PLACES)
        .map(|map| cut(with_comma(text, map)));
    let new = from_block
        .into_iter()
        .chain(from_flow)
        .find(|new| read(new).as_ref() == Some(&wanted))?;
    Some([&old[..old.len() - text.len()], &new].concat())
}

/// The whole lines of item `index` of the block list that `lines` open with.
fn block_item(lines: &[(usize, &str)], index: usize) -> Option<Range<usize>> {
    let margin = indent(lines.iter().find(|(_, line)| is_content(line))?.1);
    let mut items =
        (0..lines.len()).filter(|at| is_item(lines[*at].1) && indent(lines[*at].1) == margin);
    let first = items.nth(index)?;
    let inside = lines[first + 1..]
        .iter()
        .take_while(|(_, line)| !is_content(line) || indent(line) > margin);
    let (at, line) = inside
        .filter(|(_, line)| !line.trim().is_empty() && indent(line) > margin)
        .last()
        .unwrap_or(&lines[first]);
    Some(lines[first].0..at + line.len())
}

/// Each pair of braces after `start`.
fn flow_maps(text: &str, start: usize) -> impl Iterator<Item = Range<usize>> {
    let mut open = Vec::new();
    text[start..]
        .match_indices(['{', '}'])
        .filter_map(move |(at, brace)| {
            if brace == "{" {
                open.push(start + at);
                return None;
            }
            open.pop().map(|from| from..start + at + 1)
        })
}

/// `map` and the comma after it, or else the one before it.
fn with_comma(text: &str, map: Range<usize>) -> Range<usize> {
    let before = text[..map.start].trim_end();
    match text[map.end..].trim_start().strip_prefix(',') {
        Some(rest)
            if rest.trim_start_matches(' ').starts_with(['\r', '\n'])
                && text[before.len()..map.start].contains('\n') =>
        {
            before.len()..text.len() - rest.len()
        }
        Some(rest) => map.start..text.len() - rest.trim_start_matches(' ').len(),
        None => before.strip_suffix(',').map_or(map.start, str::len)..map.end,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{Format, with_item};
    use super::*;

    #[test]
    fn only_the_item_goes() {
        for (old, index, new) in [
            (
                "tools:\n  # one\n  - name: a # mine\n    args:\n      - x\n\n  # two\n  - name: b\n",
                0,
                "tools:\n  # one\n\n  # two\n  - name: b\n",
            ),
            (
                "\u{feff}tools: # all\r\n- name: a\r\nkey: ${K}\r\n",
                0,
                "\u{feff}tools: [] # all\r\nkey: ${K}\r\n",
            ),
            (
                "tools: [{name: a, env: {A: ${A}}}, {name: b}] # c\n",
                0,
                "tools: [{name: b}] # c\n",
            ),
            ("tools: [{name: a}, {name: b}]", 1, "tools: [{name: a}]"),
            (
                "tools: [\n  {name: a},\n  {name: b},\n]\n",
                0,
                "tools: [\n  {name: b},\n]\n",
            ),
            (r#"{"tools": [{"name": "a"}]}"#, 0, r#"{"tools": []}"#),
        ] {
            assert_eq!(without_item(old, "tools", index).as_deref(), Some(new));
        }
    }

    #[test]
    fn an_item_whose_anchor_is_used_stays() {
        assert_eq!(
            without_item(
                "tools:\n  - {name: a, env: &e {A: b}}\n  - {name: b, env: *e}\n",
                "tools",
                0
            ),
            None
        );
    }

    #[test]
    fn removing_undoes_adding() {
        let mut random = fastrand::Rng::with_seed(8);
        let items = [
            "- name: a\n",
            "- {name: b} # why\n",
            "- name: c\n  note: |\n    - d\n",
            "# aside\n- name: e\n",
        ];
        for _ in 0..200 {
            let (margin, count) = (" ".repeat(random.usize(..5)), random.usize(1..4));
            let list: String = (0..count).filter_map(|_| random.choice(items)).collect();
            let list: String = list
                .lines()
                .flat_map(|line| [&margin, line, "\n"])
                .collect();
            let old = format!(
                "# top\nname: ${{NAME}}\ntools:\n{list}{}",
                ["", "\n# next\nz: 1\n"][random.usize(..2)]
            );
            let old = old.replace('\n', ["\n", "\r\n"][random.usize(..2)]);
            let new = with_item(
                &old,
                "tools",
                &json!({"name": "new", "args": ["${A}", "$${B}"]}),
                Format::Yaml,
            );
            assert_eq!(without_item(&new.unwrap(), "tools", count), Some(old));
        }
    }
}
