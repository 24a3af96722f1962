//! The load generator and the sensing servers that it plays, in one process so that frames and
//! answers share a clock. Reads one JSON command a line on stdin and answers each on stdout.

mod connection;
mod load;
mod poller;
mod push;
mod summary;
mod upstream;

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{json, Value};

use upstream::{Packet, Stream, Upstream};

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
enum Command {
    /// Start a sensing server that answers these GET paths.
    Listen {
        routes: HashMap<String, String>,
    },
    /// Replace what some servers keep sending.
    Feed {
        servers: Vec<usize>,
        streams: Vec<Stream>,
    },
    /// Send `count` packets from a cycle, as fast as they are read.
    Burst {
        server: usize,
        packets: Vec<Packet>,
        count: usize,
    },
    Load(load::Plan),
    Push(push::Plan),
}

fn run(line: &str, upstreams: &mut Vec<Upstream>) -> Outcome<Value> {
    Ok(match serde_json::from_str(line)? {
        Command::Listen { routes } => {
            let (upstream, port) = Upstream::listen(routes)?;
            upstreams.push(upstream);
            json!({"server": upstreams.len() - 1, "port": port})
        }
        Command::Feed { servers, streams } => {
            let streams = streams.into();
            for (place, &server) in servers.iter().enumerate() {
                upstreams[server].feed(&streams, place as f64 / servers.len() as f64);
            }
            Value::Null
        }
        Command::Burst { server, packets, count } => {
            for packet in packets.iter().cycle().take(count) {
                upstreams[server].send(packet)?;
            }
            Value::Null
        }
        Command::Load(plan) => json!(load::run(&plan, upstreams)?),
        Command::Push(plan) => json!(push::run(&plan, upstreams)?),
    })
}

fn main() -> Outcome<()> {
    // By default the kernel may wake a sleeper 50 µs late, which would count as latency.
    unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1) };
    let mut upstreams = Vec::new();
    for line in std::io::stdin().lines() {
        match run(&line?, &mut upstreams) {
            Ok(result) => println!("{}", json!({"result": result})),
            Err(error) => println!("{}", json!({"error": error.to_string()})),
        }
    }
    Ok(())
}
