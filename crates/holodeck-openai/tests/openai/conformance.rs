use std::sync::Mutex;

use holodeck_core::BackendFactory;
use holodeck_core::agent::ApiStyle;
use holodeck_core::testing::check_backend;
use holodeck_openai::OpenAiFactory;
use holodeck_testkit::ModelServer;

use crate::support::{config, set_option};

async fn conforms(api: ApiStyle) {
    for stream in [true, false] {
        let servers = Mutex::new(Vec::new());
        let left_out = check_backend(|script, mut given| {
            let server = ModelServer::scripted(script);
            given.model = config(&server, api).model;
            set_option(&mut given, "stream", stream.into());
            servers.lock().unwrap().push(server);
            async move { OpenAiFactory::default().create(&given).await.unwrap() }
        });
        assert_eq!(left_out.await, Ok(Vec::new()), "stream: {stream}");
    }
}

#[tokio::test]
async fn chat_completions_conforms() {
    conforms(ApiStyle::Chat).await;
}

#[tokio::test]
async fn responses_conforms() {
    conforms(ApiStyle::Responses).await;
}
