//! One constant tool on the official Rust SDK. Usage: peer PORT ERA

use std::{env, sync::Arc};

use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rmcp::{
    model::{CallToolRequestParams, CallToolResponse, CallToolResult},
    service::RequestContext,
    transport::streamable_http_server::{
        session::local::LocalSessionManager, StreamableHttpServerConfig, StreamableHttpService,
    },
    ErrorData, RoleServer, ServerHandler,
};

#[derive(Clone)]
struct Constant(Arc<CallToolResult>);

impl ServerHandler for Constant {
    async fn call_tool(
        &self,
        _: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(CallToolResponse::Complete((*self.0).clone()))
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = env::args().collect();
    let answer = serde_json::from_str(&env::var("BENCH_ANSWER")?)?;
    let tool = Constant(Arc::new(CallToolResult::structured(answer)));

    let mut config = StreamableHttpServerConfig::default();
    config.legacy_session_mode = arguments[2] != "2026-07-28";
    config.json_response = true; // has no effect in a session, where rmcp always streams
    config.sse_keep_alive = None;
    config.sse_retry = None;
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(tool.clone()), sessions, config);

    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{}", arguments[1])).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}
