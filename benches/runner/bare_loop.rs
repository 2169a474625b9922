//! The floor: `bench-bare-loop URL CASES AT_ONCE` makes the calls, compares each reply, and does nothing else.

#![allow(clippy::unwrap_used, reason = "this is a benchmark")]

use futures::{StreamExt, stream};
use serde_json::{Value, json};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let [_, url, cases, at_once] =
        <[String; 4]>::try_from(std::env::args().collect::<Vec<_>>()).unwrap();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let call = async |number: usize| {
        let messages = json!([{"role": "user", "content": format!("question {number}")}]);
        let request = client
            .post(format!("{url}/chat/completions"))
            .json(&json!({"messages": messages}));
        let reply: Value = request.send().await.unwrap().json().await.unwrap();
        assert_eq!(
            reply["choices"][0]["message"]["content"],
            format!("answer {number}")
        );
    };
    stream::iter(0..cases.parse().unwrap())
        .for_each_concurrent(at_once.parse::<usize>().unwrap(), call)
        .await;
}
