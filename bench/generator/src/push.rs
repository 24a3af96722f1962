//! Times a frame's way from the upstream's send to each subscriber's read.

use std::time::{Duration, Instant};

use serde::Deserialize;

use crate::connection::Connection;
use crate::load::Change;
use crate::poller::Poller;
use crate::summary::{contains, excerpt, Latency};
use crate::upstream::Upstream;
use crate::Outcome;

const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Deserialize)]
pub struct Plan {
    port: u16,
    /// For each subscriber, the whole request that opens its event stream.
    requests: Vec<String>,
    /// Sent in a cycle, each once every subscriber has read the one before.
    changes: Vec<Change>,
    rounds: usize,
    pause_s: f64,
}

struct Subscribers {
    poller: Poller,
    streams: Vec<Connection>,
    scratch: Vec<u8>,
}

impl Subscribers {
    /// Read whatever comes, and give the time at which each stream first met `condition`.
    /// Stops when all have, or at `deadline`.
    fn read(
        &mut self,
        deadline: Instant,
        condition: impl Fn(&[u8]) -> bool,
    ) -> Outcome<Vec<Instant>> {
        let mut met = vec![false; self.streams.len()];
        let mut times = Vec::with_capacity(met.len());
        while times.len() < met.len() && Instant::now() < deadline {
            for key in self.poller.readable(deadline)? {
                let stream = &mut self.streams[key];
                stream.receive(&mut self.scratch)?;
                let now = Instant::now();
                if stream.advance()? {
                    let (status, body) = (stream.status, excerpt(&stream.body));
                    return Err(format!("an event stream ended: {status} {body}").into());
                }
                if stream.body.is_empty() || stream.body.ends_with(b"\n\n") {
                    if !met[key] && condition(&stream.body) {
                        met[key] = true;
                        times.push(now);
                    }
                    stream.body.clear();
                }
            }
        }
        Ok(times)
    }

    fn await_all(&mut self, text: &str) -> Outcome<Vec<Instant>> {
        let times = self.read(Instant::now() + PATIENCE, |events| contains(events, text))?;
        match self.streams.len() - times.len() {
            0 => Ok(times),
            missing => Err(format!("{missing} subscribers never read {text:?}").into()),
        }
    }

    fn discard_for(&mut self, seconds: f64) -> Outcome<()> {
        self.read(Instant::now() + Duration::from_secs_f64(seconds), |_| false).map(drop)
    }
}

pub fn run(plan: &Plan, upstreams: &[Upstream]) -> Outcome<Latency> {
    let (poller, mut streams) = (Poller::new()?, Vec::new());
    for (key, request) in plan.requests.iter().enumerate() {
        let mut stream = Connection::open(plan.port, &poller, key)?;
        stream.output.extend_from_slice(request.as_bytes());
        stream.flush()?;
        streams.push(stream);
    }
    let mut subscribers = Subscribers { poller, streams, scratch: vec![0; 1 << 16] };
    subscribers.await_all("")?;
    subscribers.discard_for(0.3)?;

    let mut latencies = Vec::new();
    for change in plan.changes.iter().cycle().take(plan.rounds) {
        let sent = upstreams[change.server].send(&change.packet)?;
        latencies.extend(subscribers.await_all(&change.shows)?.into_iter().map(|at| at - sent));
        subscribers.discard_for(plan.pause_s)?;
    }
    Latency::of(latencies)
}
