//! BM25 and exact phrases, over each chunk's headings and text.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::{Ranking, top};
use crate::corpus::Chunk;

const K1: f64 = 1.5;
const B: f64 = 0.75;

#[derive(Default)]
pub(crate) struct Keywords {
    ids: HashMap<String, u32>,
    /// For each word, the chunks that have it and how often.
    postings: Vec<Vec<(u32, u32)>>,
    /// The words of each chunk, in order.
    chunks: Vec<Box<[u32]>>,
    total_words: usize,
}

impl Keywords {
    pub(crate) fn add(&mut self, chunk: &Chunk) {
        let number = chunk.place.number.as_deref();
        // "101(a)" is spread over several headings, and is looked for as one phrase.
        let number = number
            .filter(|number| number.contains('('))
            .unwrap_or_default();
        self.add_text(&[chunk.path(), number, chunk.text()]);
    }

    fn add_text(&mut self, parts: &[&str]) {
        let index = self.chunks.len() as u32;
        let mut sequence = Vec::new();
        for part in parts {
            for_each_word(part, |word| {
                let id = self.ids.get(word).copied().unwrap_or_else(|| {
                    let id = self.postings.len() as u32;
                    self.postings.push(Vec::new());
                    self.ids.insert(word.to_owned(), id);
                    id
                });
                let postings = &mut self.postings[id as usize];
                match postings.last_mut() {
                    Some((chunk, count)) if *chunk == index => *count += 1,
                    _ => postings.push((index, 1)),
                }
                sequence.push(id);
            });
        }
        self.total_words += sequence.len();
        self.chunks.push(sequence.into());
    }

    /// The best chunks by BM25, divided by the best score.
    pub(crate) fn rank(&self, query: &str, count: usize) -> Ranking {
        let scores = self.scores(query).into_iter().enumerate();
        let mut ranking = top(scores.filter(|(_, score)| *score > 0.0), count);
        let best = ranking.first().map_or(1.0, |(_, score)| *score);
        ranking.iter_mut().for_each(|(_, score)| *score /= best);
        ranking
    }

    /// The best of the chunks that have the query word for word, or all of its quoted parts.
    pub(crate) fn exact(&self, query: &str, count: usize) -> Ranking {
        let phrases = match Vec::from_iter(query.split(['"', '“', '”'])) {
            parts if parts.len() < 3 => vec![query],
            parts => parts.into_iter().skip(1).step_by(2).collect(),
        };
        let known_words = |text| self.words(text).into_iter().collect();
        let phrases: Option<Vec<Vec<u32>>> = phrases.into_iter().map(known_words).collect();
        let mut phrases = phrases.unwrap_or_default();
        phrases.retain(|phrase| !phrase.is_empty());
        let postings = |id: &u32| &self.postings[*id as usize];
        let postings = phrases.iter().flatten().map(postings);
        let Some(rarest) = postings.min_by_key(|postings| postings.len()) else {
            return Vec::new();
        };
        let has_all = |chunk: &usize| {
            let words = &self.chunks[*chunk];
            let has = |phrase: &Vec<u32>| words.windows(phrase.len()).any(|run| run == phrase);
            phrases.iter().all(has)
        };
        let scores = self.scores(query);
        let hits = rarest.iter().map(|(chunk, _)| *chunk as usize);
        top(hits.filter(has_all).map(|at| (at, scores[at])), count)
    }

    fn words(&self, text: &str) -> Vec<Option<u32>> {
        let mut words = Vec::new();
        for_each_word(text, |word| words.push(self.ids.get(word).copied()));
        words
    }

    fn scores(&self, query: &str) -> Vec<f64> {
        let chunks = self.chunks.len() as f64;
        let mean_length = self.total_words as f64 / chunks;
        let mut scores = vec![0.0; self.chunks.len()];
        let mut words: Vec<_> = self.words(query).into_iter().flatten().collect();
        words.sort_unstable();
        for repeats in words.chunk_by(|a, b| a == b) {
            let postings = &self.postings[repeats[0] as usize];
            let having = postings.len() as f64;
            // This form stays above 0 for a word that most chunks have, as happens in small sources.
            let weight = repeats.len() as f64 * ((chunks - having + 0.5) / (having + 0.5)).ln_1p();
            for &(chunk, count) in postings {
                let (count, length) = (f64::from(count), self.chunks[chunk as usize].len() as f64);
                scores[chunk as usize] += weight * count * (K1 + 1.0)
                    / (count + K1 * (1.0 - B + B * length / mean_length));
            }
        }
        scores
    }
}

/// Runs of letters and digits in lower case. In scripts without spaces each character is a word.
fn for_each_word(text: &str, mut take: impl FnMut(&str)) {
    let text = if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.nfkc().collect::<String>().to_lowercase()
    };
    let is_unspaced = |c: char| matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}');
    for run in
        text.split(|c: char| !(c.is_alphanumeric() || (!c.is_ascii() && is_combining_mark(c))))
    {
        let mut start = 0;
        for (at, character) in run.match_indices(is_unspaced).chain([(run.len(), "")]) {
            [&run[start..at], character]
                .into_iter()
                .filter(|word| !word.is_empty())
                .for_each(&mut take);
            start = at + character.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(texts: &[&str]) -> Keywords {
        let mut keywords = Keywords::default();
        texts.iter().for_each(|text| keywords.add_text(&[text]));
        keywords
    }

    fn order(ranking: Ranking) -> Vec<usize> {
        ranking.into_iter().map(|(chunk, _)| chunk).collect()
    }

    #[test]
    fn scores_by_the_bm25_formula() {
        // The mean length is 2, so the terms are 2·2.5/(2 + 1.5·1.375) and 2.5/(1 + 1.5).
        let ranking = index(&["tide tide low", "Tide, high", "moon"]).rank("TIDE", 5);
        assert_eq!(ranking[0], (0, 1.0));
        assert!(
            (ranking[1].1 - 4.0625 / 5.0).abs() < 1e-12 && ranking.len() == 2,
            "{ranking:?}"
        );
    }

    #[test]
    fn finds_words_in_any_script_and_form() {
        let keywords = index(&["Cafe\u{301} ﬁles", "退款政策abc", "ВОЗВРАТ"]);
        for (query, chunk) in [
            ("café", 0),
            ("files", 0),
            ("退款", 1),
            ("abc", 1),
            ("возврат", 2),
        ] {
            assert_eq!(order(keywords.rank(query, 5)), [chunk], "{query}");
        }
    }

    #[test]
    fn exact_needs_the_words_in_order() {
        let keywords = index(&["fee late", "the late fee is due", "late"]);
        assert_eq!(order(keywords.exact("Late fee", 5)), [1]);
        assert_eq!(
            order(keywords.exact("what is the \"fee late\" rule", 5)),
            [0]
        );
        assert!(
            keywords.exact("late payment", 5).is_empty() && keywords.exact("\"\"", 5).is_empty()
        );
    }
}
