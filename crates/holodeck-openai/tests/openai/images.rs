use holodeck_core::{Image, TurnContext, UserMessage};
use holodeck_testkit::{ModelServer, Reply};
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_image_is_a_part_of_its_message_in_every_later_turn() {
    let url = "data:image/png;base64,AQID";
    let chat = json!([{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What is it?"}]);
    let responses = json!([{"type": "input_image", "image_url": url, "detail": "auto"}, {"type": "input_text", "text": "What is it?"}]);
    for (api, (path, expected)) in BOTH_APIS.into_iter().zip([
        ("/messages/1/content", chat),
        ("/input/0/content", responses),
    ]) {
        let server = ModelServer::start(|_| Reply::text("A square."));
        let mut conversation = open(&config(&server, api)).await;
        let mut input = UserMessage::from("What is it?");
        input.images.push(Image::new("image/png", [1, 2, 3]));
        for input in [input, "Which colour?".into()] {
            conversation
                .turn(input, &TurnContext::default())
                .await
                .unwrap();
            assert_eq!(
                server.requests().pop().unwrap().body.pointer(path),
                Some(&expected)
            );
        }
    }
}
