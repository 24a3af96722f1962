//! Drives groups of clients in closed or open loop, and checks every answer.

use std::collections::VecDeque;
use std::io::Write;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::connection::Connection;
use crate::poller::Poller;
use crate::summary::{contains, excerpt, Latency};
use crate::upstream::{Packet, Upstream};
use crate::Outcome;

const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
pub struct Plan {
    port: u16,
    warmup_s: f64,
    seconds: f64,
    groups: Vec<Group>,
}

#[derive(Deserialize)]
struct Group {
    /// For each client, the start of all its requests.
    heads: Vec<String>,
    /// Dealt to the clients in turn. Each goes round its script from a place of its own.
    scripts: Vec<Vec<Request>>,
    /// Calls a second over all clients; without it, each calls again as soon as it is answered.
    per_s: Option<f64>,
    /// Requests that a client has in flight.
    depth: usize,
}

#[derive(Deserialize)]
struct Request {
    headers: String,
    /// The JSON-RPC message after its id, cut wherever the id is to stand again.
    tail: Vec<String>,
    expect: Vec<String>,
    change: Option<Change>,
}

/// A packet that goes out before the request, which is repeated until the answer shows it.
#[derive(Deserialize)]
pub struct Change {
    pub server: usize,
    pub packet: Packet,
    pub shows: String,
}

#[derive(Serialize)]
pub struct Report {
    per_s: f64,
    /// Calls that did not yet show their change, for each one that did.
    repeats: f64,
    #[serde(flatten)]
    latency: Latency,
}

#[derive(Default)]
struct Tally {
    offered: usize,
    answered: usize,
    finished: usize,
    latencies: Vec<Duration>,
}

struct Call<'a> {
    id: u64,
    request: &'a Request,
    since: Instant,
}

struct Client<'a> {
    connection: Connection,
    group: usize,
    head: &'a str,
    script: &'a [Request],
    place: usize,
    repeats: usize,
    in_flight: VecDeque<Call<'a>>,
    /// When each call that has had to wait for the connection was due.
    overdue: VecDeque<Instant>,
}

#[derive(Deserialize)]
struct Answer<'a> {
    id: u64,
    #[serde(borrow)]
    result: &'a RawValue,
}

/// Ids are never reused, as sessions outlive one load.
fn new_id() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static NEXT: AtomicU64 = AtomicU64::new(1000);
    NEXT.fetch_add(1, Relaxed)
}

fn is_right(body: &[u8], call: &Call) -> bool {
    // An answer sent as an event stream is its last `data:` line.
    let json = match body.first() {
        Some(b'{') => body,
        _ => {
            let mut lines = body.rsplit(|&byte| byte == b'\n');
            lines.find_map(|line| line.strip_prefix(b"data:")).unwrap_or_default()
        }
    };
    serde_json::from_slice(json).is_ok_and(|answer: Answer| {
        let result = answer.result.get().as_bytes();
        answer.id == call.id
            && !contains(result, r#""isError":true"#)
            && call.request.expect.iter().all(|text| contains(result, text))
    })
}

impl<'a> Client<'a> {
    fn queue(&mut self, request: &'a Request, since: Instant) -> Outcome<()> {
        let (id, head, Request { headers, tail, .. }) = (new_id(), self.head, request);
        const OPENING: &str = r#"{"jsonrpc":"2.0","id":"#;
        let digits = id.ilog10() as usize + 1;
        let length = OPENING.len() + tail.iter().map(|part| digits + part.len()).sum::<usize>();
        let output = &mut self.connection.output;
        write!(output, "{head}{headers}Content-Length: {length}\r\n\r\n{OPENING}")?;
        for part in tail {
            write!(output, "{id}{part}")?;
        }
        self.in_flight.push_back(Call { id, request, since });
        Ok(())
    }

    fn start_calls(&mut self, group: &Group, upstreams: &[Upstream]) -> Outcome<()> {
        while self.in_flight.len() < group.depth {
            let mut since = match (self.overdue.pop_front(), group.per_s) {
                (Some(due), _) => due,
                (None, None) => Instant::now(),
                (None, Some(_)) => break,
            };
            let request = &self.script[self.place % self.script.len()];
            self.place += 1;
            if let Some(change) = &request.change {
                since = since.min(upstreams[change.server].send(&change.packet)?);
            }
            self.queue(request, since)?;
        }
        Ok(())
    }

    /// When the next call that is done with began.
    fn finished(&mut self) -> Outcome<Option<Instant>> {
        while self.connection.advance()? {
            let call = self.in_flight.pop_front().ok_or("an answer came unasked")?;
            let Connection { status, body, .. } = &mut self.connection;
            let change = call.request.change.as_ref();
            let is_behind = change.is_some_and(|change| !contains(body, &change.shows));
            let is_lost = is_behind && call.since.elapsed() > PATIENCE / 2;
            if *status != 200 || is_lost || !is_right(body, &call) {
                let Request { tail, expect, .. } = call.request;
                let (shows, body) = (change.map(|change| &change.shows), excerpt(body));
                let wanted: Vec<_> = expect.iter().chain(shows).collect();
                return Err(format!("wanted {wanted:?} for {tail:?} but got {status} {body}").into());
            }
            body.clear();
            if !is_behind {
                return Ok(Some(call.since));
            }
            self.repeats += 1;
            self.queue(call.request, call.since)?;
        }
        Ok(None)
    }
}

pub fn run(plan: &Plan, upstreams: &[Upstream]) -> Outcome<Vec<Report>> {
    let poller = Poller::new()?;
    let (mut clients, mut firsts) = (Vec::new(), Vec::new());
    for (index, group) in plan.groups.iter().enumerate() {
        firsts.push(clients.len());
        for (number, head) in group.heads.iter().enumerate() {
            clients.push(Client {
                connection: Connection::open(plan.port, &poller, clients.len())?,
                group: index,
                head,
                script: &group.scripts[number % group.scripts.len()],
                place: number / group.scripts.len(),
                repeats: 0,
                in_flight: VecDeque::new(),
                overdue: VecDeque::new(),
            });
        }
    }
    let mut scratch = vec![0; 1 << 16];
    greet(&mut clients, &poller, &mut scratch)?;

    let start = Instant::now();
    let measured = start + Duration::from_secs_f64(plan.warmup_s);
    let end = measured + Duration::from_secs_f64(plan.seconds);
    let mut tallies: Vec<Tally> = plan.groups.iter().map(|_| Tally::default()).collect();
    for client in &mut clients {
        client.start_calls(&plan.groups[client.group], upstreams)?;
        client.connection.flush()?;
    }
    loop {
        let now = Instant::now();
        let mut wake = end;
        if now < end {
            for ((group, tally), first) in plan.groups.iter().zip(&mut tallies).zip(&firsts) {
                let Some(per_s) = group.per_s else { continue };
                let due = |count| start + Duration::from_secs_f64(count as f64 / per_s);
                while due(tally.offered) <= now {
                    let client = &mut clients[first + tally.offered % group.heads.len()];
                    client.overdue.push_back(due(tally.offered));
                    client.start_calls(group, upstreams)?;
                    client.connection.flush()?;
                    tally.offered += 1;
                }
                wake = wake.min(due(tally.offered));
            }
        } else if clients.iter().all(|client| client.in_flight.is_empty()) {
            break;
        } else if now > end + PATIENCE {
            return Err("some calls were never answered".into());
        } else {
            wake += PATIENCE;
        }
        for key in poller.readable(wake)? {
            let client = &mut clients[key];
            client.connection.receive(&mut scratch)?;
            let now = Instant::now();
            let tally = &mut tallies[client.group];
            while let Some(since) = client.finished()? {
                tally.finished += 1;
                if now >= measured {
                    tally.latencies.push(now - since);
                    tally.answered += usize::from(now < end);
                }
            }
            if now < end {
                client.start_calls(&plan.groups[client.group], upstreams)?;
            }
            client.connection.flush()?;
        }
    }
    let report = |(index, mut tally): (usize, Tally)| {
        let members = clients.iter().filter(|client| client.group == index);
        let repeats = members.clone().map(|client| client.repeats).sum::<usize>() as f64;
        let repeats = repeats / tally.finished as f64;
        // A call that an overloaded server never took counts with the wait it had by the end.
        tally.latencies.extend(members.flat_map(|client| &client.overdue).map(Instant::elapsed));
        let per_s = tally.answered as f64 / plan.seconds;
        Ok(Report { per_s, repeats, latency: Latency::of(tally.latencies)? })
    };
    tallies.into_iter().enumerate().map(report).collect()
}

/// One call on each connection, so that the server has accepted them all before the clock starts.
fn greet(clients: &mut [Client], poller: &Poller, scratch: &mut [u8]) -> Outcome<()> {
    let mut waiting = 0;
    for client in clients.iter_mut().filter(|client| client.script[0].change.is_none()) {
        client.queue(&client.script[0], Instant::now())?;
        client.connection.flush()?;
        waiting += 1;
    }
    let deadline = Instant::now() + PATIENCE;
    while waiting > 0 {
        if Instant::now() > deadline {
            return Err(format!("{waiting} connections were never answered").into());
        }
        for key in poller.readable(deadline)? {
            clients[key].connection.receive(scratch)?;
            waiting -= usize::from(clients[key].finished()?.is_some());
        }
    }
    Ok(())
}
