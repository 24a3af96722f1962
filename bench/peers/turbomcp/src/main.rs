//! One constant tool on TurboMCP. Usage: peer PORT

use std::{env, sync::Arc};

use axum::serve::ListenerExt;
use serde_json::{Map, Value};
use turbomcp::http::{router, HttpConfig};
use turbomcp::prelude::*;

#[derive(Clone)]
struct Constant(Arc<Map<String, Value>>);

#[server(name = "peer", version = "0")]
impl Constant {
    #[tool(description = "A constant")]
    async fn ruview_presence_now(
        &self,
        node_id: Option<String>,
        max_age_ms: Option<f64>,
    ) -> Json<Map<String, Value>> {
        let _ = (node_id, max_age_ms);
        Json((*self.0).clone())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let port = env::args().nth(1).ok_or("no port")?;
    let tool = Constant(Arc::new(serde_json::from_str(&env::var("BENCH_ANSWER")?)?));
    let service = tool.into_server().build();
    let listener = tokio::net::TcpListener::bind(format!("127.0.0.1:{port}")).await?;
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    Ok(axum::serve(listener, router(service, HttpConfig::new())).await?)
}
