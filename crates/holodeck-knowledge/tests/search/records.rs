//! `vectorstore` over records.

use crate::support::{Site, assert_has};

const FIELDS: &str = "type: vectorstore, id_field: id, vector_field: [name, about], meta_fields: [cost, name], top_k: 1";
const TENT: &str = "Found 1 result(s):\n\n[1] ID: c7 | Score: 0.58\nContent: Tent\nlight, dry\nMetadata: cost: 18.5, name: Tent\n";

fn site(file: &str, text: &str, more: &str) -> Site {
    Site::new(&format!("{FIELDS}, source: {file}{more}"), &[(file, text)])
}

#[tokio::test]
async fn every_form_of_the_same_records_gives_the_same_hit() {
    let tent = r#"{"id": "c7", "name": "Tent", "about": "light, dry", "cost": 18.5}"#;
    let stove = r#"{"id": 8, "name": "Stove", "about": null, "cost": NaN}"#;
    let forms = [
        (
            "r.csv",
            "id,name,about,cost\nc7,Tent,\"light, dry\",18.5\n8,Stove,,\n9,,,1\n".to_owned(),
            "",
        ),
        (
            "R.CSV",
            "\u{feff}ID; Name ;About;Cost;\r\nc7;Tent;light, dry; 18.5;\r\n;;;;\r\n8;Stove\r\n"
                .to_owned(),
            "",
        ),
        (
            "r.csv",
            "Stock, May\n\ncost\tid\tname\tabout\n18.5\tc7\tTent\tlight, dry\n\t8\tStove\t"
                .to_owned(),
            "",
        ),
        (
            "r.csv",
            "id:name:about:cost\nc7:Tent:light, dry:18.5\n8:Stove::".to_owned(),
            ", delimiter: ':'",
        ),
        ("r.json", format!("[{tent}, {stove}]"), ""),
        ("r.jsonl", format!("{tent}\r\n\r\n{stove}\r\n"), ""),
        (
            "r.json",
            format!(r#"{{"data": {{"items": [{tent}, {stove}]}}}}"#),
            ", record_path: data.items",
        ),
    ];
    for (file, text, more) in forms {
        let opened = site(file, &text, more).open().await;
        assert_eq!(opened.embedded, ["Tent\nlight, dry", "Stove"], "{text}");
        assert_eq!(opened.text("tent").await, TENT, "{text}");
    }
}

#[tokio::test]
async fn a_change_of_metadata_shows_without_embedding() {
    let site = site(
        "r.csv",
        "id,name,about,cost\n1,Tent,dry,5\n1,Stove,hot,6",
        ", field_separator: ' | '",
    );
    assert_eq!(site.open().await.hits("stove").await, ["Stove | hot"]);
    assert_has(
        site.warnings().concat(),
        "r.csv:3: the id \"1\" is used again",
    );
    site.write("r.csv", "id,name,about,cost\n1,Tent,dry,7\n");
    let opened = site.open().await;
    assert!(opened.embedded.is_empty());
    assert_has(opened.text("tent").await, "Metadata: cost: 7, name: Tent");
}

#[tokio::test]
async fn names_the_line_and_the_cause_of_a_bad_record() {
    let cases = [
        (
            "r.csv",
            "id;title;about;cost\n",
            "r.csv:1: the header has no column `name`; it has `id`, `title`",
        ),
        (
            "r.csv",
            "id,name,about,cost,cost\n",
            "r.csv:1: the header has two columns `cost`",
        ),
        (
            "r.csv",
            "id,name,about,cost\n\n1,Tent,light, dry,5\n",
            "r.csv:3: this row has more cells",
        ),
        (
            "r.csv",
            "id,name,about,cost\n1,\"Tent,a,5\n2,Stove,b,6\n",
            "r.csv:2: a quote",
        ),
        (
            "r.csv",
            "id,name,about,cost\n1,\"Tent,a,5\n2,\"Stove\",b,6\n",
            "r.csv:2: a quote",
        ),
        (
            "r.csv",
            "id,name,about,cost\n1,\"Tent,a,5\n2,Pole 5\" long,b,6\n",
            "r.csv:2: a quote",
        ),
        (
            "r.csv",
            "id,name,about,cost\n,Tent,a,5\n",
            "r.csv:2: this record has no `id`",
        ),
        (
            "r.json",
            "[\n{\"id\": 1,}]",
            "r.json:2: this is not valid JSON",
        ),
        (
            "r.json",
            "[1]",
            "r.json: record 1: a record must be a JSON object",
        ),
        (
            "r.json",
            r#"{"items": [{"id": 1}]}"#,
            "if the records are under \"items\", name that as `record_path`",
        ),
        (
            "r.jsonl",
            "\n{\"id\": 1}",
            "r.jsonl:2: the first record has no `name`; it has `id`",
        ),
    ];
    for (file, text, cause) in cases {
        let error = site(file, text, "").refusal().await;
        assert!(error.is_config());
        assert_has(error, cause);
    }
    assert_has(
        site("r.json", "{}", ", record_path: items").refusal().await,
        "the file has nothing there",
    );
}

#[tokio::test]
async fn any_cells_that_a_writer_quotes_come_back() {
    let mut random = fastrand::Rng::with_seed(4);
    let parts = ["a", "é", ",", ";", "\t", "|", "\"", "\n", " "];
    for delimiter in *b",;\t|" {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(delimiter)
            .from_writer(Vec::new());
        writer
            .write_record(["id", "name", "about", "cost"])
            .unwrap();
        let mut expected = Vec::new();
        for id in 0..100 {
            let mut noise = || {
                (0..random.usize(..6))
                    .map(|_| parts[random.usize(..parts.len())])
                    .collect::<String>()
            };
            let name = format!("{}n{id}{}", noise(), noise());
            writer
                .write_record([&id.to_string(), &name, "", &noise()])
                .unwrap();
            expected.push(name.trim().to_owned());
        }
        let text = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        assert_eq!(site("r.csv", &text, "").open().await.embedded, expected);
    }
}
