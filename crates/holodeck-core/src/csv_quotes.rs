//! Faults in the quotes of a CSV row, which the `csv` crate reads without objecting.

/// What is wrong with the quotes of a row.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum QuoteFault {
    /// A quote is left open, and swallows rows below it.
    Open,
    /// A cell goes on right after its closing quote, and loses its quotes.
    Stray,
}

/// The worst fault of `row`, which is the text that the reader took for one record.
pub fn quote_fault(row: &str, delimiter: u8) -> Option<QuoteFault> {
    let ends_cell = |byte: &u8| [delimiter, b'\r', b'\n'].contains(byte);
    let (mut bytes, mut at_cell_start, mut fault) = (row.bytes().peekable(), true, None);
    while let Some(byte) = bytes.next() {
        if at_cell_start && byte == b'"' {
            let mut spans_lines = false;
            loop {
                match bytes.next() {
                    None => return Some(QuoteFault::Open),
                    Some(b'"') if bytes.next_if_eq(&b'"').is_none() => break,
                    Some(inner) => spans_lines |= matches!(inner, b'\r' | b'\n'),
                }
            }
            let has_space = std::iter::from_fn(|| bytes.next_if(|next| *next == b' ' && !ends_cell(next))).count() > 0;
            match bytes.peek().is_none_or(ends_cell) {
                // The quote that seems to close it belongs to a later row.
                false if spans_lines => return Some(QuoteFault::Open),
                false if !has_space => fault = Some(QuoteFault::Stray),
                _ => {}
            }
        }
        at_cell_start = byte == delimiter;
    }
    fault
}

#[cfg(test)]
mod tests {
    use super::QuoteFault::{Open, Stray};

    #[test]
    fn an_open_quote_is_told_from_a_stray_one() {
        for (row, fault) in [
            ("a,\"b,\"\"c\"\"\nd\" ,e\r\n", None),
            ("5\" tall,\"Hi\" she said", None),
            ("\"He said \"hi\" to me\",b", Some(Stray)),
            ("a,\"b\nc,d\n", Some(Open)),
            ("\"a\"b,\"c\nd,\"e\"\n", Some(Open)),
            ("a,\"b\nc,5\" tall\n", Some(Open)),
        ] {
            assert_eq!(super::quote_fault(row, b','), fault, "{row:?}");
        }
    }
}
