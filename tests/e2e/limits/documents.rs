//! Zip bombs, and documents with millions of rows.

use std::time::Instant;

use flate2::{Compress, Compression, Crc, FlushCompress};
use holodeck_testkit::ModelServer;
use reqwest::multipart::{Form, Part};

use super::{CASE, MIB, costs_file, measured, note_cost, peak_megabytes};
use crate::listening::{Listening, ask};
use crate::support::{Sandbox, echo};

/// A Deflate stream of each text, repeated so many times, and the size and checksum of it all.
fn deflated(texts: &[(&[u8], usize)]) -> (Vec<u8>, Crc) {
    let (mut packed, mut whole) = (Vec::new(), Crc::new());
    for (text, times) in texts {
        let (mut block, mut one) = (Vec::with_capacity(text.len() + 1024), Crc::new());
        Compress::new(Compression::best(), false)
            .compress_vec(text, &mut block, FlushCompress::Full)
            .unwrap();
        one.update(text);
        packed.extend(block.repeat(*times));
        (0..*times).for_each(|_| whole.combine(&one));
    }
    ([packed, vec![3, 0]].concat(), whole)
}

/// An archive of these parts, which states their true sizes unless `stated_bytes` has another.
fn zip(parts: &[(&str, (Vec<u8>, Crc))], stated_bytes: Option<u32>) -> Vec<u8> {
    let length = |bytes: &[u8]| (bytes.len() as u32).to_le_bytes();
    let (mut body, mut directory) = (Vec::new(), Vec::new());
    for (name, (packed, whole)) in parts {
        let (name, size) = (
            name.as_bytes(),
            stated_bytes.unwrap_or(whole.amount()).to_le_bytes(),
        );
        // Version 2.0, no flags, Deflate, 1 January 1980.
        let method = [20, 0, 0, 0, 8, 0, 0, 0, 33, 0].as_slice();
        let about = [
            method,
            &whole.sum().to_le_bytes(),
            &length(packed),
            &size,
            &length(name),
        ]
        .concat();
        directory.extend([b"PK\x01\x02\x14\0", &*about, &[0; 10], &length(&body), name].concat());
        body.extend([b"PK\x03\x04", &*about, name, packed].concat());
    }
    let count = (parts.len() as u16).to_le_bytes();
    [
        &*body,
        &directory,
        b"PK\x05\x06\0\0\0\0",
        &count,
        &count,
        &length(&directory),
        &length(&body),
        &[0; 2],
    ]
    .concat()
}

/// Documents that keep within the limits on unpacking, with millions of rows or cells.
fn crowded_documents() -> [(&'static str, &'static str, Vec<u8>); 2] {
    let plain = |text: &str| deflated(&[(text.as_bytes(), 1)]);
    let crowd = |head: &str, item: &str, tail: &str| {
        deflated(&[
            (head.as_bytes(), 1),
            (item.repeat(MIB / item.len()).as_bytes(), 100),
            (tail.as_bytes(), 1),
        ])
    };
    let link = |kind: &str, target: &str| {
        let kind =
            format!("http://schemas.openxmlformats.org/officeDocument/2006/relationships/{kind}");
        plain(&format!(
            r#"<Relationships><Relationship Id="a" Type="{kind}" Target="{target}"/></Relationships>"#
        ))
    };
    let padding = || {
        deflated(&[(
            &Vec::from_iter(std::iter::repeat_with(|| fastrand::u8(..)).take(MIB / 64)),
            64,
        )])
    };
    let word = [
        ("_rels/.rels", link("officeDocument", "d.xml")),
        (
            "d.xml",
            crowd("<document><tbl>", "<tr/>", "</tbl></document>"),
        ),
        ("padding", padding()),
    ];
    let excel = [
        ("_rels/.rels", link("officeDocument", "xl/workbook.xml")),
        (
            "xl/workbook.xml",
            plain(
                r#"<workbook><sheets><sheet name="a" sheetId="1" r:id="a"/></sheets></workbook>"#,
            ),
        ),
        (
            "xl/_rels/workbook.xml.rels",
            link("worksheet", "worksheets/a.xml"),
        ),
        (
            "xl/worksheets/a.xml",
            crowd(
                "<worksheet><sheetData>",
                &format!("<row>{}</row>", "<c><v>1</v></c>".repeat(100)),
                "</sheetData></worksheet>",
            ),
        ),
        ("padding", padding()),
    ];
    [
        ("a.docx", "word", zip(&word, None)),
        ("a.xlsx", "excel", zip(&excel, None)),
    ]
}

fn attaching(model: &ModelServer, file: &str, kind: &str, bytes: &[u8]) -> Sandbox {
    let case =
        format!("{{input: x, assert: [contains: x], files: [{{path: {file}, type: {kind}}}]}}");
    Sandbox::agent(
        model,
        &format!("execution: {{file_timeout: 300}}\ntest_cases: [{case}]"),
    )
    .file(file, bytes)
}

#[test]
fn a_zip_bomb_is_refused_wherever_a_document_is_taken() {
    let model = echo();
    for (bomb, stated_bytes, words) in [
        ("zip", None, "limit of 128 MiB"),
        ("lying zip", Some(100), "damaged"),
    ] {
        let bytes = zip(
            &[("_rels/.rels", deflated(&[(&vec![0; MIB], 1024)]))],
            stated_bytes,
        );
        for (file, kind) in [
            ("a.docx", "word"),
            ("a.xlsx", "excel"),
            ("a.pptx", "powerpoint"),
        ] {
            let sandbox = attaching(&model, file, kind, &bytes);
            measured(
                &format!("bomb: {bomb} as attached {file}"),
                &sandbox,
                "test",
            )
            .exits(1)
            .says(file)
            .says(words);
        }

        let search = format!(
            "embedding_provider: {{provider: openai, name: e, endpoint: '{}'}}\n\
             tools: [{{type: vectorstore, name: faq, description: d, source: a.docx}}]\n{CASE}",
            model.url()
        );
        let sandbox = Sandbox::agent(&model, &search).file("a.docx", &bytes);
        measured(
            &format!("bomb: {bomb} as a search source"),
            &sandbox,
            "test",
        )
        .exits(2)
        .says("a.docx")
        .says(words);

        let sandbox = Sandbox::agent(&model, "");
        let served = Listening::start(&sandbox, "serve -p 0 --protocol rest");
        let word = "application/vnd.openxmlformats-officedocument.wordprocessingml.document";
        let file = Part::bytes(bytes)
            .file_name("a.docx")
            .mime_str(word)
            .unwrap();
        let (form, started) = (
            Form::new().text("message", "x").part("files", file),
            Instant::now(),
        );
        let (status, body) = ask(|client| {
            client
                .post(format!("{}/agent/Shop/chat/multipart", served.origin))
                .multipart(form)
        });
        note_cost(
            &format!("bomb: {bomb} as an upload"),
            started,
            peak_megabytes(served.child.id()).unwrap(),
        );
        assert!(status == 400 && body.contains(words), "{status} {body}");
        served.stop().exits(0);
    }
    if costs_file().is_some() {
        for (file, kind, bytes) in crowded_documents() {
            let sandbox = attaching(&model, file, kind, &bytes);
            measured(&format!("bomb: a crowded {file}"), &sandbox, "test")
                .exits(1)
                .says("limit of 64 MiB of text");
        }
    }
    assert_eq!(model.request_count(), 0);
}
