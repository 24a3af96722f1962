//! Reduces latencies to the figures that are reported.

use std::time::Duration;

use serde::Serialize;

use crate::Outcome;

#[derive(Serialize)]
pub struct Latency {
    median_ms: f64,
    p99_ms: f64,
    max_ms: f64,
}

impl Latency {
    pub fn of(mut samples: Vec<Duration>) -> Outcome<Self> {
        samples.sort_unstable();
        let last = samples.len().checked_sub(1).ok_or("nothing was answered in the time given")?;
        let at = |share: f64| samples[(last as f64 * share).round() as usize].as_secs_f64() * 1e3;
        Ok(Self { median_ms: at(0.5), p99_ms: at(0.99), max_ms: at(1.0) })
    }
}

pub fn excerpt(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(700)]).into_owned()
}

pub fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}
