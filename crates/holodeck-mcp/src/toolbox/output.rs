//! A tool's result as text for a model.

use holodeck_core::ToolOutput;
use holodeck_core::mcp_error::failed_call;
use serde_json::Value;

use crate::wire::protocol::is_complete;
use crate::wire::text_of;

pub(super) fn of_result(result: &Value) -> ToolOutput {
    let structured = result
        .get("structuredContent")
        .filter(|value| !value.is_null());
    let is_error = result["isError"] == true;
    let problem = "the MCP server's answer is not a tool result";
    let no_result = |cause: &str| ToolOutput::fault(format!("{problem}: {cause}"));
    if !is_complete(result) {
        return no_result(&format!("its `resultType` is {}", result["resultType"]));
    }
    let blocks = match result.get("content") {
        Some(Value::Array(blocks)) => blocks.as_slice(),
        // Go writes an empty list as null.
        Some(Value::Null) => &[],
        None if structured.is_some() || is_error => &[],
        _ => return no_result("it has no `content` list"),
    };
    let mut parts: Vec<String> = blocks.iter().map(block_text).collect();
    parts.retain(|text| !text.is_empty());
    if let Some(structured) = structured.filter(|structured| !is_repeated(structured, &parts)) {
        parts.push(structured.to_string());
    }
    let text = parts.join("\n");
    if is_error {
        return failed_call(None, text);
    }
    ToolOutput::ok(text)
}

/// Servers are told to give structured content as text too, and SDKs wrap a plain value in an
/// object with one key.
fn is_repeated(structured: &Value, parts: &[String]) -> bool {
    let says = |part: &String, value: &Value| {
        value == part || serde_json::from_str::<Value>(part).is_ok_and(|parsed| parsed == *value)
    };
    let wrapper = structured.as_object().filter(|object| object.len() == 1);
    let wrapped = wrapper.and_then(|object| object.values().next());
    let item_by_item = |items: &Vec<Value>| {
        // An item that is itself a content block may hold an image's base64.
        let is_same = |(item, part)| says(part, item) || block_text(item) == *part;
        !items.is_empty() && items.len() == parts.len() && items.iter().zip(parts).all(is_same)
    };
    parts
        .iter()
        .any(|part| says(part, structured) || wrapped.is_some_and(|value| says(part, value)))
        || wrapped.and_then(Value::as_array).is_some_and(item_by_item)
}

pub(super) fn block_text(block: &Value) -> String {
    let placeholder = |what: &str, holder: &Value, key: &str| {
        let bytes = text_of(&holder[key]).trim_end_matches('=').len() * 3 / 4;
        let kind = holder["mimeType"].as_str().unwrap_or("unknown type");
        format!("[{what}: {kind}, {bytes} bytes, not shown]")
    };
    let resource = &block["resource"];
    match block["type"].as_str() {
        Some("text") => text_of(&block["text"]).to_owned(),
        Some(kind @ ("image" | "audio")) => placeholder(kind, block, "data"),
        Some("resource") if resource["text"].is_string() => text_of(&resource["text"]).to_owned(),
        Some("resource") => {
            let what = format!("resource {}", text_of(&resource["uri"]));
            placeholder(&what, resource, "blob")
        }
        Some("resource_link") => {
            let (name, uri) = (text_of(&block["name"]), text_of(&block["uri"]));
            format!("[resource {name}: {uri}]")
        }
        Some(kind) => format!("[{kind} content, not shown]"),
        None if block.is_string() => text_of(block).to_owned(),
        None => block.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn structured_content_is_added_unless_the_text_says_the_same() {
        let text = |text: &str, structured| {
            of_result(&json!({"content": [{"type": "text", "text": text}], "structuredContent": structured})).text
        };
        assert_eq!(text("{ \"m\": 4.2 }", json!({"m": 4.2})), "{ \"m\": 4.2 }");
        assert_eq!(text("high", json!({"result": "high"})), "high");
        assert_eq!(
            text("1 row", json!({"rows": [{"m": 4.2}]})),
            "1 row\n{\"rows\":[{\"m\":4.2}]}"
        );
    }

    #[test]
    fn an_image_repeated_in_structured_content_stays_a_placeholder() {
        let image = json!({"type": "image", "mimeType": "image/png", "data": "QUJD"});
        let output =
            of_result(&json!({"content": [image], "structuredContent": {"content": [image]}}));
        assert_eq!(output.text, "[image: image/png, 3 bytes, not shown]");
    }

    #[test]
    fn an_answer_that_is_no_tool_result_is_a_fault() {
        for result in [
            json!("ok"),
            json!(null),
            json!({"content": "ok"}),
            json!({}),
            json!({"task": {"taskId": "1"}}),
        ] {
            assert_eq!(of_result(&result).status, holodeck_core::CallStatus::Fault);
        }
    }
}
