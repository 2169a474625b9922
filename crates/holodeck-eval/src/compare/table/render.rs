//! A table as text, Markdown and JSON.

use indexmap::{IndexMap, IndexSet};
use serde_json::json;

use super::{Contrast, Row, Table, Verdict};
use crate::compare::notes::p_text;
use crate::compare::render::{MAX_ROWS, MAX_TEXT_CHARS, tenths};
use crate::compare::{ComparisonFormat, Tone};
use crate::report::{cell, plain, table};
use crate::stats::percent;
use crate::text::{aligned, counted, printable, shortened};

/// A title, and a cell for each variant that has such a figure.
type Column = (String, Vec<Option<String>>);

impl Table {
    /// The verdict as a title and a sentence. Both are safe to print.
    pub fn headline(&self) -> (String, &str) {
        let title = match (self.verdict, &self.winner) {
            (_, Some(name)) => format!("Winner: `{name}`"),
            (Verdict::NotComparable, _) => "Not comparable".to_owned(),
            _ => "No winner".to_owned(),
        };
        (title, &self.reason)
    }

    /// How to colour the headline.
    pub fn tone(&self) -> Tone {
        match self.verdict {
            Verdict::Winner => Tone::Good,
            Verdict::NoWinner | Verdict::NotComparable => Tone::Doubtful,
        }
    }

    /// What a reader should know before trusting the verdict.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The titles, then a row for each variant. Cells are safe to print.
    pub fn grid(&self) -> Vec<Vec<String>> {
        let columns = self.columns();
        let titles = columns.iter().map(|(title, _)| title.clone()).collect();
        let row = |index: usize| {
            let cells = columns.iter().map(|(_, cells)| cells[index].as_deref());
            cells.map(|it| it.unwrap_or("-").to_owned()).collect()
        };
        let rows = (0..self.variants.len()).map(row);
        [titles].into_iter().chain(rows).collect()
    }

    fn columns(&self) -> Vec<Column> {
        let column = |title: &str, text: &dyn Fn(&Row) -> Option<String>| -> Column {
            let cells = self.variants.iter().map(text);
            (printable(title, false).into_owned(), cells.collect())
        };
        let has_any = |(_, cells): &Column| cells.iter().any(Option::is_some);
        let seconds = |milliseconds: u64| format!("{:.2}s", milliseconds as f64 / 1e3);
        let mut columns = vec![
            column("Variant", &|row| Some(row.name.clone())),
            column("Pass rate (95% interval)", &|row| {
                let [low, high] = row.interval.map(percent);
                (self.cases > 0).then(|| format!("{} ({low} to {high})", percent(row.pass_rate)))
            }),
        ];
        let optional = [
            column("Against base", &|row| row.against_base.map(contrast)),
            column(&format!("pass^{}", self.repeats), &|row| {
                row.pass_hat_k.map(percent)
            }),
            column("Errors", &|row| {
                (row.errored_runs > 0).then(|| row.errored_runs.to_string())
            }),
        ];
        columns.extend(optional.into_iter().filter(has_any));
        let metrics: IndexSet<_> = self
            .variants
            .iter()
            .flat_map(|it| it.scores.keys())
            .collect();
        columns.extend(
            metrics
                .into_iter()
                .map(|name| column(name, &|row| Some(format!("{:.2}", row.scores.get(name)?)))),
        );
        columns.extend([
            column("Tokens/run", &|row| Some(format!("{:.0}", row.tokens?))),
            column("Cost/run", &|row| Some(format!("${:.6}", row.cost_usd?))),
            column("Latency p50", &|row| Some(seconds(row.latency_ms?.p50))),
            column("p95", &|row| Some(seconds(row.latency_ms?.p95))),
        ]);
        columns
    }

    /// The titles, then each value of each setting that differs, and who has it. Cells are safe to print.
    pub fn differences_grid(&self) -> Vec<Vec<String>> {
        let mut rows = vec![Vec::from(
            ["Differs in", "Value", "Variants"].map(String::from),
        )];
        let safe = |text: &str| shortened(&printable(text, false), MAX_TEXT_CHARS);
        for difference in self.differences.iter().take(MAX_ROWS) {
            let mut holders = IndexMap::<_, Vec<&str>>::new();
            for (value, row) in difference.values.iter().zip(&self.variants) {
                holders.entry(value).or_default().push(&row.name);
            }
            rows.extend(holders.into_iter().map(|(value, names)| {
                let value = value.as_deref().unwrap_or("not set");
                vec![safe(&difference.key), safe(value), names.join(", ")]
            }));
        }
        let more = self.differences.len().saturating_sub(MAX_ROWS);
        rows.extend((more > 0).then(|| {
            let rest = counted(more, "more setting");
            vec![rest, "see the JSON report".to_owned(), "-".to_owned()]
        }));
        rows
    }

    fn extent(&self) -> String {
        let cases = counted(self.cases, "case");
        let repeats = (self.repeats > 1).then(|| format!(", {} runs each", self.repeats));
        let variants = counted(self.variants.len(), "variant");
        format!("{variants} on {cases}{}", repeats.unwrap_or_default())
    }

    /// All but the headline, in lines that are safe to print.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = vec![self.extent()];
        for grid in [self.differences_grid(), self.grid()] {
            if grid.len() > 1 {
                lines.push(String::new());
                lines.extend(aligned(&grid));
            }
        }
        lines.push(String::new());
        lines.extend(self.notes.iter().map(|note| format!("Note: {note}")));
        lines
    }

    /// The whole table as a document.
    pub fn render(&self, format: ComparisonFormat) -> String {
        if let ComparisonFormat::Json = format {
            return format!("{:#}\n", json!(self));
        }
        // What came from the runs is code, where no link or mention is live.
        let markdown = |grid: Vec<Vec<String>>, code_cells: usize| {
            let titles = Vec::from_iter(grid[0].iter().map(|title| plain(title)));
            let line = |row: &Vec<String>| {
                let (code, figures) = row.split_at(code_cells);
                let cells = code.iter().map(|it| cell(it)).chain(figures.to_vec());
                Vec::from_iter(cells).join(" | ")
            };
            let titles = Vec::from_iter(titles.iter().map(String::as_str));
            table(&titles, grid[1..].iter().map(line))
        };
        let (title, reason) = self.headline();
        let mut blocks = vec![format!("## {title}\n\n{reason} {}.", self.extent())];
        blocks.extend(markdown(self.grid(), 1));
        blocks.extend(markdown(self.differences_grid(), 3));
        blocks.extend(self.notes.iter().map(|note| format!("> {note}")));
        blocks.join("\n\n") + "\n"
    }

    /// The row of one variant, the verdict and its own settings, as names and values.
    pub(crate) fn facts(&self, index: usize) -> Vec<(String, String)> {
        let columns = self.columns().into_iter();
        let figures =
            columns.filter_map(|(title, cells)| Some((title, cells.get(index)?.clone()?)));
        let settings = self.differences.iter().take(MAX_ROWS).filter_map(|it| {
            let value = it.values.get(index)?.as_deref().unwrap_or("not set");
            Some((it.key.clone(), shortened(value, MAX_TEXT_CHARS)))
        });
        let (title, reason) = self.headline();
        let verdict = ("Verdict".to_owned(), format!("{title}. {reason}"));
        figures.chain([verdict]).chain(settings).collect()
    }
}

fn contrast(contrast: Contrast) -> String {
    let mark = if contrast.significant {
        ", significant"
    } else {
        ""
    };
    let (points, p_value) = (tenths(100.0 * contrast.change), p_text(contrast.p_value));
    format!("{points:+.1} ({p_value}{mark})")
}
