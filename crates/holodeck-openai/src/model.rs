use std::sync::Once;
use std::sync::atomic::{AtomicU8, Ordering};

use holodeck_core::{
    BackendError, Capabilities, ChatModel, ModelReply, ModelRequest, Notices, TurnContext,
    async_trait,
};
use reqwest::Response;

use crate::chat::{self, ChatAnswer};
use crate::endpoint::{Api, Service};
use crate::failure::ErrorResponse;
use crate::parameters::{Parameters, Quirk, Quirks};
use crate::reader;
use crate::reply_builder::ReplyBuilder;
use crate::responses::{self, ResponsesAnswer};

/// One model at one endpoint.
pub(crate) struct OpenAiModel {
    parameters: Parameters,
    /// The [`Quirks`] of the requests that succeeded, so that each is found out once.
    quirks: AtomicU8,

    notices: Notices,
    format_beside_tools: Once,
}

impl OpenAiModel {
    pub(crate) fn new(parameters: Parameters, notices: Notices) -> Self {
        Self {
            parameters,
            quirks: AtomicU8::new(0),
            notices,
            format_beside_tools: Once::new(),
        }
    }

    /// Sends the request until the server takes it. Each round leaves out one more field,
    /// so there are few.
    async fn send(
        &self,
        request: ModelRequest<'_>,
        context: &TurnContext,
    ) -> Result<Response, BackendError> {
        let (parameters, connection) = (&self.parameters, &self.parameters.connection);
        let name = &parameters.model.name;
        let mut quirks = Quirks(self.quirks.load(Ordering::Relaxed));
        loop {
            let mut body = match connection.endpoint.api {
                Api::Chat => chat::body(request),
                Api::Responses => responses::body(request, name),
            };
            parameters.add_to(&mut body, quirks);
            let response = connection
                .post(&body, context.time_left().is_some())
                .await?;
            if response.status().is_success() {
                self.remember(quirks);
                return Ok(response);
            }
            let refusal = ErrorResponse::read(response).await;
            let explained =
                || connection.explain(&refusal.error(), refusal.fix(&connection.endpoint, name));
            let adapted = parameters.adapt(quirks, &body, &refusal);
            quirks = adapted.ok_or_else(explained)?;
        }
    }

    /// The user must hear of it if a setting that they wrote is left out.
    fn remember(&self, quirks: Quirks) {
        let known = Quirks(self.quirks.fetch_or(quirks.0, Ordering::Relaxed));
        let (model, name) = (&self.parameters.model, &self.parameters.model.name);
        for (quirk, setting, written) in [
            (Quirk::NoTemperature, "temperature", model.temperature),
            (Quirk::NoTopP, "top_p", model.top_p),
        ] {
            if written.is_some() && quirks.has(quirk) && !known.has(quirk) {
                let warning =
                    format!("`model.{setting}` has no effect: the model `{name}` refuses it");
                self.notices.warn(warning);
            }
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

    async fn complete(
        &self,
        request: ModelRequest<'_>,
        context: &TurnContext,
    ) -> Result<ModelReply, BackendError> {
        let (connection, name) = (&self.parameters.connection, &self.parameters.model.name);
        let has_both = request.response_format.is_some() && !request.tools.is_empty();
        if has_both && connection.endpoint.service == Service::Ollama {
            let warning = "Ollama holds every answer to `response_format`, so the model may be unable to call its tools";
            self.format_beside_tools
                .call_once(|| self.notices.warn(warning));
        }
        let response = self.send(request, context).await?;
        let builder = ReplyBuilder::new(request, context);
        let reply = match connection.endpoint.api {
            Api::Chat => reader::read(response, ChatAnswer::new(builder)).await,
            Api::Responses => reader::read(response, ResponsesAnswer::new(builder, name)).await,
        };
        reply.map_err(|error| connection.explain(&error, None))
    }
}
