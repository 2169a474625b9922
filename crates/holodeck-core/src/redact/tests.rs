use fastrand::Rng;
use serde_json::json;

use super::*;

fn shapes(text: &str) -> String {
    Redactor::default().text(text).into_owned()
}

#[test]
fn a_known_secret_is_found_in_each_spelling() {
    let secret = "pä\"s' /&😀+1";
    for spelling in [
        secret,
        r#"p\u00e4\"s' \/\u0026\ud83d\ude00+1"#,
        r#"p\u00E4\u0022s\u0027 /\u0026\uD83D\uDE00\u002B1"#,
        r#"p\\u00e4\\\"s' \\\/&\\ud83d\\ude00+1"#,
        r#"p\xe4"s\' /&\U0001f600+1"#,
        r#"p\xc3\xa4"s\' /&\xf0\x9f\x98\x80+1"#,
        "p%C3%A4%22s%27%20%2F%26%F0%9F%98%80%2B1",
        "p%c3%a4%22s'+/%26%f0%9f%98%80%2b1",
        "p%5Cu00e4%5C%22s%2527%2B%5C%2F%26😀%252B1",
    ] {
        // What stands before a secret may look like the start of an escape.
        for before in ["a ", "\\", "100%", "%4"] {
            let text = format!("{before}{spelling} b");
            assert_eq!(
                Redactor::new([secret]).text(&text),
                format!("{before}*** b")
            );
            assert!(contains_unescaped(&text, secret), "{text}");
        }
        assert!(!contains_unescaped(spelling, "pä\"s' /&😀+2"), "{spelling}");
    }
}

#[test]
fn overlapping_secrets_are_masked_whole() {
    assert_eq!(
        Redactor::new(["fake-key", "fake-key-4417"]).text("fake-key-4417"),
        "***"
    );
    assert_eq!(
        Redactor::new(["sk-proj-"]).text("a sk-proj-a1b2c3d4e5f6g7h8i9 b"),
        "a *** b"
    );
}

#[test]
fn placeholders_are_not_masked() {
    let redactor = Redactor::new(["ollama", "1000", "", "required", "hunter2"]);
    assert_eq!(
        redactor.text("ollama 1000 required hunter2"),
        "ollama 1000 required ***"
    );
}

#[test]
fn json_keys_and_numbers_are_masked_too() {
    let mut value = json!({"fake-key-4417": [123456789, "x fake-key-4417", 5]});
    Redactor::new(["fake-key-4417", "123456789"]).json(&mut value);
    assert_eq!(value, json!({"***": ["***", "x ***", 5]}));
}

#[test]
fn tokens_of_well_known_formats_are_masked_in_any_surroundings() {
    let tail = "A1b".repeat(12);
    let prefixes = [
        "sk-",
        "sk-ant-",
        "sk_live_",
        "ghp_",
        "github_pat_",
        "glpat-",
        "xoxb-",
        "hf_",
        "AIza",
    ];
    let others = [
        format!("AKIA{}", "A1".repeat(8)),
        format!("eyJhbGciOiJI.eyJzdWIiOiIx.{tail}"),
    ];
    for token in prefixes
        .map(|prefix| format!("{prefix}{tail}"))
        .into_iter()
        .chain(others)
    {
        for (before, after) in [
            ("é=", "\""),
            ("", ". Next"),
            (r"one\n", r"\ntwo"),
            ("q%3D", "%26r"),
            ("/v1/", "?a"),
        ] {
            assert_eq!(
                shapes(&format!("{before}{token}{after}")),
                format!("{before}***{after}")
            );
        }
    }
    assert_eq!(
        shapes(&format!(r"Bearer {tail}\/x== Bearer%20{tail}%2By")),
        "Bearer *** Bearer%20***"
    );
    let pem = |key: &str| {
        format!(r"-----BEGIN RSA PRIVATE KEY-----\n{key}\n-----END RSA PRIVATE KEY-----")
    };
    assert_eq!(shapes(&pem(&format!(r"{tail}\n{tail}=="))), pem("***"));
}

#[test]
fn the_value_of_a_credentials_name_is_masked_within_a_text() {
    for masked in [
        "host=db password=*** user=me",
        "Server=x;Pwd=***;User Id=sa",
        "https://h/a?api_key=***&page=2",
        "next=%2Fa%3Fpassword%3D***%26page%3D2",
        "PGPASSWORD='***' psql",
        "mysql --password=*** -u me",
        "mysql --password *** -u me",
        "login(password=***).",
        "curl -H 'X-Api-Key: ***'",
        "Authorization: Basic ***",
        r#"{"access_token": "***", "expires": 60}"#,
        r#""{\"password\":\"***\"}""#,
        "{'client_secret': '***'}",
        "(postgres://me:***@db/x)",
        r"postgres:\/\/me:***@db\/x",
    ] {
        for secret in ["hunter2", "p@ss;w0rd!x"] {
            assert_eq!(shapes(&masked.replace("***", secret)), masked);
        }
        assert_eq!(shapes(masked), masked);
    }
    assert_eq!(
        shapes(r#"password=abc password="a \"b\" c" token=a1b2c3d4e5"#),
        r#"password=*** password="***" token=***"#
    );
}

#[test]
fn ordinary_text_is_left_alone() {
    for text in [
        "task-ant-colony-optimisation-notes, sk-learn-pipeline-tutorial-2024, hf_hub_download_model_files",
        "Bearer of bad news, bearer authentication-scheme, ASIAN MARKETS, ASIAPACIFICREGIONALOFFICE",
        "sort_key=created2024 page_token=a1b2c3d4e5f6a7 nextPageToken=a1b2c3d4e5f6a7 max_tokens=1000 token=ETH",
        r#"{"key": "SHOP-123456", "token": "USDC", "authorization": "approved", "password": "too short"}"#,
        r#"{"key": "reports/a1b2c3d4e5.pdf", "q": "password=", "idempotency_key": "a1b2c3d4e5f6"}"#,
        "Password: at least 8 characters. The secret: patience. Pass the --password flag. PWD=/home/me1234",
        "connect(password=password, api_key=self.api_key, secret=os.getenv('X')) if password == other1",
        "password=${DB} password=$DB password={password} password=<yours> password=None password=%s password=?",
        "http://localhost:8080/a@b http://h:80?to=a@b postgres://me:${PW}@db postgres://<hidden:U>@db",
        "iVBOR+AIzaAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA/w0K 50% off, 1+1, C:\\users\\new",
    ] {
        assert_eq!(shapes(text), text);
    }
}

#[test]
fn a_credential_among_arguments_is_masked_there_and_wherever_it_is_repeated() {
    let plain = json!({
        "sort_key": "name", "key": "invoice2024a", "issue_key": "SHOP-1234", "page_token": "f6e5d4c3b2a1", "max_tokens": 5, "author": "Ann",
        "token": "ETH", "pin": 13, "properties": {"password": {"type": "string"}},
    });
    let arguments = |secrets: [Value; 6]| {
        let [a, b, c, d, e, f] = secrets;
        json!({"apiKey": a, "headers": [{"X-Auth-Token": b}], "key": c, "credentials": {"of": d},
               "argv": ["--password", e, "--verbose"], "dsn": f, "plain": plain})
    };
    let mut value = arguments([
        json!("hunter2-x"),
        json!(7),
        json!("a1b2c3d4e5f6a7b8c9d0"),
        json!("me"),
        json!("pw"),
        json!("a=b password=sesame-1"),
    ]);
    let redactor = Redactor::default().with_arguments([value.clone()]);
    assert_eq!(
        redactor.text("use hunter2-x or sesame-1 for me"),
        "use *** or *** for me"
    );
    redactor.json(&mut value);
    assert_eq!(
        value,
        arguments(["***", "***", "***", "***", "***", "a=b password=***"].map(Value::from))
    );
}

#[test]
fn each_level_masks_more() {
    let text = format!("fake-key-4417 ghp_{} password=x", "a".repeat(36));
    let at = |masking| {
        Redactor::new(["fake-key-4417"])
            .masking(masking)
            .text(&text)
            .matches("***")
            .count()
    };
    assert_eq!(
        [Masking::Known, Masking::Tokens, Masking::All].map(at),
        [1, 2, 3]
    );
}

#[test]
fn a_key_that_starts_like_a_path_is_masked_and_a_path_is_not() {
    assert!(is_masked_variable("AWS_SECRET", "/k3Jd+9s") && is_masked_variable("MODE", "quick"));
    assert!(!is_masked_variable("OUTPUT", "/no/such/file"));
}

#[test]
fn settings_that_hold_secrets_are_told_from_those_that_do_not() {
    let secret = "OPENAI_API_KEY apiKey X-Api-Key Authorization --token GITHUB_PAT SECRET_VALUE GITHUB_TOKEN_RO \
                  API_KEY_2 DB_PWD api_keys FB_PAGE_TOKEN CONNECTION_STRING signature";
    assert_eq!(secret.split(' ').find(|name| !is_secret_name(name)), None);
    let plain = "max_tokens auth_provider author PWD PATH keyword_index  --sort-key TOKEN_URL";
    assert_eq!(plain.split(' ').find(|name| is_secret_name(name)), None);
}

/// `text` as one of the encoders in the field might write it.
fn escaped(text: &str, random: &mut Rng) -> String {
    let (style, is_upper) = (random.u8(..4), random.bool());
    let hex = |prefix: &str, code: u32, width: usize| match is_upper {
        true => format!("{prefix}{code:0width$X}"),
        false => format!("{prefix}{code:0width$x}"),
    };
    let spell = |c: char| match (style, c) {
        (_, c) if c.is_ascii_alphanumeric() => c.to_string(),
        (0, '"' | '\\') | (1 | 2, '\'' | '\\') => format!("\\{c}"),
        (0..=2, '\n') => r"\n".to_owned(),
        (3, ' ') if random.bool() => "+".to_owned(),
        (0, '/') if random.bool() => r"\/".to_owned(),
        (_, c) if !"%+".contains(c) && random.bool() => c.to_string(),
        (0, c) => c
            .encode_utf16(&mut [0; 2])
            .iter()
            .map(|unit| hex(r"\u", (*unit).into(), 4))
            .collect(),
        (1, '\0'..='\u{ff}') => hex(r"\x", c.into(), 2),
        (1, '\u{100}'..='\u{ffff}') => hex(r"\u", c.into(), 4),
        (1, c) => hex(r"\U", c.into(), 8),
        (_, c) => c
            .to_string()
            .bytes()
            .map(|byte| hex(if style == 2 { r"\x" } else { "%" }, byte.into(), 2))
            .collect(),
    };
    text.chars().map(spell).collect()
}

#[test]
fn a_secret_however_escaped_and_however_cut_into_chunks_is_masked() {
    let mut random = Rng::with_seed(14);
    let pieces = [
        "a", "n", "u00e4", "41", "ä", "€", "😀", " ", "+", "%", "\\", "/", "\"", "'", "&", "\n",
        "=", "-",
    ];
    let some = |random: &mut Rng, most| {
        (0..random.usize(..most))
            .filter_map(|_| random.choice(pieces))
            .collect()
    };
    for _ in 0..1500 {
        let [before, head, tail, after]: [String; 4] =
            [4, 6, 6, 4].map(|most| some(&mut random, most));
        let secret = format!("{head}Zq7Kx9Wz{tail}").trim().to_owned();
        let mut text = format!("<{before}{secret}{after}>");
        for _ in 0..random.usize(..4) {
            text = escaped(&text, &mut random);
        }
        let redactor = Redactor::new([&secret]);
        assert!(contains_unescaped(&text, &secret), "{secret:?} in {text:?}");
        assert!(
            !redactor.text(&text).contains("Zq7Kx9Wz"),
            "{secret:?} in {text:?}"
        );

        let mut stream = RedactedStream::new(&redactor);
        let chunks = text.split_inclusive(|_| random.u8(..4) == 0);
        let shown =
            chunks.map(|chunk| stream.push(chunk)).collect::<String>() + stream.finish().as_str();
        assert_eq!(
            shown,
            redactor.masking(Masking::Known).text(&text),
            "{secret:?} in {text:?}"
        );
    }
}

#[test]
fn masking_any_text_leaves_no_token_and_never_panics() {
    let mut random = Rng::with_seed(15);
    let token = format!("ghp_{}", "Zq7".repeat(12));
    let pieces = "password|key|=|:|://|@|--|\"|'|\\|%|%C3|\\u00e4|é|😀| |\n|&|sk-|Bearer |eyJ|.|-----BEGIN |a1b2c3d4e5|(|}";
    let pieces: Vec<_> = pieces.split('|').collect();
    for _ in 0..5000 {
        let mut some = || {
            (0..random.usize(..10))
                .filter_map(|_| random.choice(&pieces).copied())
                .collect::<String>()
        };
        let text = format!("{} {token} {}", some(), some());
        assert!(!shapes(&text).contains("Zq7"), "{text:?}");
    }
}
