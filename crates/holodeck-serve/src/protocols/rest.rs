//! JSON, forms and server-sent events.

use std::borrow::Cow;
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{FromRequest, Multipart, Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{delete, get, post};
use axum::{Extension, Json, Router};
use serde_json::{Value, json};
use ulid::Ulid;

use super::{BREAK, delivery, openapi, token_counts};
use crate::http::{self, App, Fields, Frames, parse_json};
use crate::new_id;
use crate::problem::{Kind, Problem};
use crate::service::{Answer, Caller, HistorySource, TurnRequest, Update};
use crate::store::Key;
use crate::upload::{Upload, UserInput};

type Segment = Result<Path<String>, PathRejection>;

pub(crate) fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/agent/{name}/chat", post(chat::<false, false>))
        .route("/agent/{name}/chat/stream", post(chat::<true, false>))
        .route("/agent/{name}/chat/multipart", post(chat::<false, true>))
        .route("/agent/{name}/chat/stream/multipart", post(chat::<true, true>))
        .route("/sessions/{id}", delete(forget))
        .route("/openapi.json", get(openapi::json))
        .route("/docs", get(openapi::page))
        .route("/redoc", get(openapi::page))
}

async fn chat<const IS_STREAMED: bool, const IS_FORM: bool>(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    name: Segment,
    request: Request,
) -> Result<Response, Problem> {
    if !name.is_ok_and(|Path(name)| name == app.service.name()) {
        return Err(Problem::new(Kind::NotFound, format!("the agent served here is `{}`", app.service.name())));
    }
    let (id, input) = if IS_FORM {
        read_form(request).await?
    } else {
        let body = Bytes::from_request(request, &()).await.map_err(|error| Problem::invalid("", error.body_text()))?;
        read_json(&parse_json(&body)?)?
    };
    let turn = TurnRequest {
        caller,
        id: id.clone(),
        history: HistorySource::Kept(Vec::new()),
        input,
        delivery: delivery(IS_STREAMED),
    };
    let running = app.service.begin(turn).await?;
    if !IS_STREAMED {
        return Ok(Json(whole(&running.answer().await?, &id, &new_id())).into_response());
    }
    let (mut opening, message_id) = (Frames::default(), new_id());
    opening.event("stream_start", &json!({"session_id": id, "message_id": message_id}));
    Ok(http::stream(opening, running, move |update, frames| write(update, &id, &message_id, frames)))
}

/// The conversation's id and the message.
pub(super) fn read_json(body: &Value) -> Result<(String, UserInput), Problem> {
    let mut input = UserInput { text: body.text("message")?.to_owned(), files: Vec::new() };
    input.check("message")?;
    let id = session_id(body.optional_text("session_id")?)?;
    for file in body.list("files")? {
        let upload = Upload::encoded(file.optional_text("filename")?, file.text("mime_type")?, file.text("content")?);
        upload.and_then(|upload| input.attach(upload)).map_err(|cause| Problem::invalid("files", cause))?;
    }
    Ok((id, input))
}

async fn read_form(request: Request) -> Result<(String, UserInput), Problem> {
    // Clients send a form with no file this way.
    let kind = request.headers().get("content-type").map(|kind| kind.as_bytes()).unwrap_or_default();
    if kind.starts_with(b"application/x-www-form-urlencoded") {
        let body = Bytes::from_request(request, &()).await;
        let body = body.map_err(|error| Problem::bad_request(format!("the form cannot be read: {error}")))?;
        let is_read = |(name, value): &(Cow<'_, str>, Cow<'_, str>)| {
            name == "message" || name == "session_id" && !value.is_empty()
        };
        return read_json(&url::form_urlencoded::parse(&body).filter(is_read).collect());
    }
    let form = Multipart::from_request(request, &()).await;
    let mut form = form.map_err(|_| Problem::invalid("", "the body must be multipart/form-data"))?;
    let broken = |error| Problem::bad_request(format!("the form cannot be read: {error}"));
    let (mut id, mut input) = (None, UserInput::default());
    while let Some(field) = form.next_field().await.map_err(broken)? {
        let [name, file_name, media_type] =
            [field.name(), field.file_name(), field.content_type()].map(|text| text.unwrap_or_default().to_owned());
        let bytes = Vec::from(field.bytes().await.map_err(broken)?);
        let text = |field, bytes| String::from_utf8(bytes).map_err(|_| Problem::invalid(field, "it must be UTF-8"));
        match name.as_str() {
            "message" => input.text = text("message", bytes)?,
            "session_id" => id = Some(text("session_id", bytes)?).filter(|id| !id.is_empty()),
            // A browser sends this for a file input that was left empty.
            "files" if file_name.is_empty() && bytes.is_empty() => {}
            "files" => Upload::new(Some(&file_name), &media_type, bytes)
                .and_then(|file| input.attach(file))
                .map_err(Problem::bad_request)?,
            _ if !file_name.is_empty() => return Err(Problem::bad_request("files belong in the field `files`")),
            _ => {}
        }
    }
    input.check("message")?;
    Ok((session_id(id.as_deref())?, input))
}

fn session_id(given: Option<&str>) -> Result<String, Problem> {
    let Some(given) = given else { return Ok(new_id()) };
    let canonical = Ulid::from_string(given).ok().map(|id| id.to_string()).filter(|id| id.eq_ignore_ascii_case(given));
    canonical.ok_or_else(|| Problem::invalid("session_id", "`session_id` must be a ULID; leave it out to get one"))
}

pub(super) fn whole(answer: &Answer, session_id: &str, message_id: &str) -> Value {
    json!({
        "message_id": message_id,
        "content": answer.text,
        "session_id": session_id,
        "tool_calls": answer.calls,
        "tokens_used": token_counts(answer.usage),
        "execution_time_ms": holodeck_runtime::millis(answer.duration),
        "truncated": answer.is_truncated,
    })
}

fn write(update: Update, session_id: &str, message_id: &str, frames: &mut Frames) {
    let mut say = |delta: &str| frames.event("message_delta", &json!({"delta": delta, "message_id": message_id}));
    match update {
        Update::Text(text) => say(&text),
        Update::Break => say(BREAK),
        Update::CallStarted { id, name, arguments } => {
            frames.event("tool_call_start", &json!({"tool_call_id": id, "name": name, "message_id": message_id}));
            frames.event("tool_call_args", &json!({"tool_call_id": id, "args_delta": arguments}));
        }
        Update::CallFinished { id, status, .. } => {
            frames.event("tool_call_end", &json!({"tool_call_id": id, "status": status}))
        }
        Update::Ended(Ok(answer)) => frames.event("stream_end", &whole(&answer, session_id, message_id)),
        Update::Ended(Err(problem)) => frames.event("error", &problem.details()),
        Update::Reasoning(_) | Update::Retry => {}
    }
}

async fn forget(
    State(app): State<Arc<App>>,
    Extension(caller): Extension<Caller>,
    id: Segment,
) -> Result<StatusCode, Problem> {
    if let Some(id) = id.ok().and_then(|Path(id)| session_id(Some(&id)).ok()) {
        app.service.store.delete(&Key { owner: caller.owner, id }).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}
