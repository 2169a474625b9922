use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, Once};

use holodeck_core::agent::{Effort, ModelConfig};
use holodeck_core::{
    BackendError, Capabilities, ChatModel, ModelReply, ModelRequest, Notices, TurnContext, async_trait,
};
use reqwest::Response;
use serde_json::Value;

use crate::chat::{self, ChatAnswer};
use crate::connection::Connection;
use crate::endpoint::{Api, Service};
use crate::failure::ErrorResponse;
use crate::options::Options;
use crate::parameters::{Parameters, Quirk, Quirks};
use crate::reader;
use crate::reply_builder::ReplyBuilder;
use crate::responses::{self, ResponsesAnswer};

/// One model at one endpoint.
pub(crate) struct OpenAiModel {
    connection: Arc<Connection>,
    parameters: Parameters,
    /// The [`Quirks`] of the requests that succeeded, so that each is found out once.
    quirks: AtomicU8,
    /// The settings that the user wrote, which the user must hear of if they are left out.
    written: Vec<(Quirk, &'static str)>,
    notices: Notices,
    format_beside_tools: Once,
}

impl OpenAiModel {
    pub(crate) fn new(
        connection: Arc<Connection>,
        model: &ModelConfig,
        effort: Option<Effort>,
        options: &Options,
        notices: Notices,
    ) -> Self {
        let written = [
            model.temperature.map(|_| (Quirk::NoTemperature, "temperature")),
            model.top_p.map(|_| (Quirk::NoTopP, "top_p")),
        ];
        Self {
            parameters: Parameters::new(model, &connection.endpoint, effort, options),
            connection,
            quirks: AtomicU8::new(0),
            written: written.into_iter().flatten().collect(),
            notices,
            format_beside_tools: Once::new(),
        }
    }

    /// Sends the request until the server takes it. Each round leaves out one more field,
    /// so there are few.
    async fn send(&self, request: ModelRequest<'_>, context: &TurnContext) -> Result<Response, BackendError> {
        let Self { connection, parameters, .. } = self;
        let mut quirks = Quirks(self.quirks.load(Ordering::Relaxed));
        loop {
            let mut body = match connection.endpoint.api {
                Api::Chat => chat::body(request),
                Api::Responses => responses::body(request, &parameters.model),
            };
            parameters.add_to(&mut body, quirks);
            let body = Value::Object(body);
            let sent = connection.post(body.to_string().into_bytes(), context.time_left().is_some()).await;
            let response = sent.map_err(|error| connection.explain(&error, None))?;
            if response.status().is_success() {
                self.remember(quirks);
                return Ok(response);
            }
            let refusal = ErrorResponse::read(response).await;
            let explained =
                || connection.explain(&refusal.error(), refusal.fix(&connection.endpoint, &parameters.model));
            quirks = parameters.adapt(quirks, &body, &refusal).ok_or_else(explained)?;
        }
    }

    fn remember(&self, quirks: Quirks) {
        let known = Quirks(self.quirks.fetch_or(quirks.0, Ordering::Relaxed));
        for (_, setting) in self.written.iter().filter(|(quirk, _)| quirks.has(*quirk) && !known.has(*quirk)) {
            self.notices
                .warn(format!("`model.{setting}` has no effect: the model `{}` refuses it", self.parameters.model));
        }
    }

    fn warn_of_format_beside_tools(&self, request: ModelRequest<'_>) {
        if self.connection.endpoint.service == Service::Ollama
            && request.response_format.is_some()
            && !request.tools.is_empty()
        {
            let warning =
                "Ollama holds every answer to `response_format`, so the model may be unable to call its tools";
            self.format_beside_tools.call_once(|| self.notices.warn(warning));
        }
    }
}

#[async_trait]
impl ChatModel for OpenAiModel {
    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::tools_and_structured_output();
        capabilities.images = true;
        capabilities
    }

    async fn complete(&self, request: ModelRequest<'_>, context: &TurnContext) -> Result<ModelReply, BackendError> {
        self.warn_of_format_beside_tools(request);
        let response = self.send(request, context).await?;
        let builder = ReplyBuilder::new(request, context);
        let reply = match self.connection.endpoint.api {
            Api::Chat => reader::read(response, ChatAnswer::new(builder)).await,
            Api::Responses => reader::read(response, ResponsesAnswer::new(builder, &self.parameters.model)).await,
        };
        reply.map_err(|error| self.connection.explain(&error, None))
    }
}
