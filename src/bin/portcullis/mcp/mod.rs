//! The MCP endpoint. It keeps no sessions: each call carries its token, so a restart costs a client nothing.

mod prompts;
mod resources;
mod schema;
mod table;
mod tools;

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Extension, Router};
use http_body_util::Full;
use portcullis::Core;
use portcullis::identity::Agent;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, GetPromptRequestParams,
    GetPromptResponse, Implementation, ListPromptsResult, ListResourcesResult, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ReadResourceRequestParams, ReadResourceResponse,
    ReadResourceResult, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::http::{Sender, Visitor, bearer, read_body, refuse};
use table::Table;

/// A call that ends sooner is answered in plain JSON, with no event stream.
const FIRST_PROGRESS: Duration = Duration::from_secs(1);
const PROGRESS_EVERY: Duration = Duration::from_secs(5);
/// How long a call goes on after its client has gone: time to make its request, but not to wait for the end.
const LINGER: Duration = Duration::from_secs(2);

type Transport = StreamableHttpService<Server, NeverSessionManager>;

pub fn routes(core: Core) -> Router {
    let server = Server { core: core.clone(), tools: Arc::new(tools::all()) };
    // The listener has checked Host and Origin, against names that change while the box runs.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts();
    let transport = Transport::new(move || Ok(server.clone()), Arc::default(), config);
    Router::new().route("/mcp", any(endpoint)).with_state((core, Arc::new(transport)))
}

async fn endpoint(
    State((core, transport)): State<(Core, Arc<Transport>)>,
    Extension(visitor): Extension<Visitor>,
    request: Request,
) -> Response {
    let (mut head, body) = request.into_parts();
    let agent = match bearer(&head.headers).and_then(|token| core.authenticate(token)) {
        Ok(agent) => agent,
        Err(refusal) => return refuse(&refusal),
    };
    visitor.known_as(&format!("agent:{}", agent.name()));
    head.extensions.insert(agent);
    match read_body(body, Sender::Agent).await {
        Ok((body, turn)) => {
            head.extensions.insert(turn);
            transport.handle(Request::from_parts(head, Full::new(body))).await.into_response()
        }
        Err(response) => *response,
    }
}

#[derive(Clone)]
struct Server {
    core: Core,
    tools: Arc<Table>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_resources().enable_prompts().build(),
        )
        .with_server_info(
            Implementation::new("portcullis", env!("CARGO_PKG_VERSION")).with_title("Portcullis"),
        )
        .with_instructions(include_str!("instructions.md"))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.descriptions()))
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::with_all_items(prompts::list()))
    }

    async fn get_prompt(
        &self,
        get: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<GetPromptResponse, ErrorData> {
        let prompt = prompts::get(&get.name, get.arguments);
        prompt.map(Into::into).ok_or_else(|| ErrorData::invalid_params("There is no such prompt.", None))
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        let listed = resources::list(&self.core, agent_of(&context)?).await;
        listed
            .map(ListResourcesResult::with_all_items)
            .map_err(|refusal| ErrorData::internal_error(refusal.to_string(), None))
    }

    async fn read_resource(
        &self,
        read: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let data = serde_json::json!({ "uri": read.uri });
        match resources::read(&self.core, agent_of(&context)?, &read.uri).await {
            Ok(contents) => Ok(ReadResourceResult::new(vec![contents]).into()),
            Err(refusal) if refusal.code == portcullis::Code::NotFound => {
                Err(ErrorData::resource_not_found(refusal.to_string(), Some(data)))
            }
            Err(refusal) => Err(ErrorData::internal_error(refusal.to_string(), Some(data))),
        }
    }

    /// rmcp runs this in a task of its own and only signals a disconnect. A request that has been
    /// made goes on regardless: it must not depend on the connection that brought it.
    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let agent = agent_of(&context)?;
        let tool = self.tools.named(&call.name).map_err(|why| ErrorData::invalid_params(why, None))?;
        let abandoned = async {
            context.ct.cancelled().await;
            tokio::time::sleep(LINGER).await;
        };
        let outcome = tokio::select! {
            outcome = tool.call(self.core.clone(), agent.clone(), call.arguments.unwrap_or_default()) => outcome,
            never = report_progress(&context) => match never {},
            () = abandoned => return Err(ErrorData::internal_error("The client has gone.", None)),
        };
        Ok(match outcome {
            Ok(result) => CallToolResult::structured(result),
            Err(refusal) => CallToolResult::error(vec![ContentBlock::text(refusal.to_string())]),
        }
        .into())
    }
}

fn agent_of(context: &RequestContext<RoleServer>) -> Result<&Agent, ErrorData> {
    let agent = context.extensions.get::<Parts>().and_then(|head| head.extensions.get::<Agent>());
    agent.ok_or_else(|| ErrorData::internal_error("The call has no agent.", None))
}

async fn report_progress(context: &RequestContext<RoleServer>) -> std::convert::Infallible {
    if let Some(token) = context.meta.get_progress_token() {
        let (started, mut pause) = (Instant::now(), FIRST_PROGRESS);
        while context.ct.run_until_cancelled(tokio::time::sleep(pause)).await.is_some() {
            let progress =
                ProgressNotificationParam::new(token.clone(), started.elapsed().as_secs_f64().floor())
                    .with_message("Waiting for a person's approval, or for the device");
            context.peer.notify_progress(progress).await.ok();
            pause = PROGRESS_EVERY;
        }
    }
    std::future::pending().await
}
