//! Plays a sensing server or Home Assistant: fixed answers, and WebSocket frames from templates.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde::Deserialize;
use tungstenite::handshake::derive_accept_key;
use tungstenite::protocol::frame::coding::{Control, Data, OpCode};
use tungstenite::protocol::frame::{FrameHeader, FrameSocket};

use crate::Outcome;

/// The frames that one radio packet causes. `@stamp@` stands for a new tick and timestamp.
pub type Packet = Vec<String>;

#[derive(Deserialize)]
pub struct Stream {
    /// Sent in a cycle, which waits at its start for a reader.
    packets: Vec<Packet>,
    per_s: f64,
}

#[derive(Default)]
struct Link {
    readers: Mutex<Vec<TcpStream>>,
    tick: AtomicU64,
}

pub struct Upstream {
    link: Arc<Link>,
    stopped: Arc<AtomicBool>,
}

fn write_frame(output: &mut Vec<u8>, opcode: OpCode, parts: &[&[u8]]) {
    let length = parts.iter().map(|part| part.len() as u64).sum();
    let header = FrameHeader { opcode, ..FrameHeader::default() };
    header.format(length, output).expect("memory is writable");
    parts.iter().for_each(|part| output.extend_from_slice(part));
}

impl Link {
    /// Blocks while a reader is behind. Gives when the write began, or None with no reader.
    fn send(&self, packet: &Packet) -> Option<Instant> {
        let mut readers = self.readers.lock().unwrap();
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs_f64();
        let tick = self.tick.fetch_add(1, Relaxed) + 1;
        let stamp = format!(r#""timestamp":{now:.3},"tick":{tick}"#);
        let mut output = Vec::new();
        for frame in packet {
            let parts = match frame.split_once("@stamp@") {
                Some((before, after)) => [before, &stamp, after],
                None => [frame, "", ""],
            };
            write_frame(&mut output, OpCode::Data(Data::Text), &parts.map(str::as_bytes));
        }
        let began = Instant::now();
        readers.retain_mut(|reader| reader.write_all(&output).is_ok());
        (!readers.is_empty()).then_some(began)
    }

    fn serve(&self, mut socket: TcpStream, routes: &HashMap<String, String>) -> Outcome<()> {
        socket.set_nodelay(true)?;
        let mut lines = BufReader::new(socket.try_clone()?).lines();
        while let Some(request) = lines.next().transpose()? {
            let path = request.split(' ').nth(1).ok_or("bad request line")?;
            let mut key = None;
            for line in lines.by_ref() {
                match line?.split_once(':') {
                    None => break,
                    Some((name, value)) if name.eq_ignore_ascii_case("sec-websocket-key") => {
                        key = Some(derive_accept_key(value.trim().as_bytes()))
                    }
                    Some(_) => {}
                }
            }
            if let Some(key) = key {
                return self.serve_websocket(socket, &key, routes.get(path).map_or("", |g| g));
            }
            let (status, body) = routes.get(path).map_or(("404 Not Found", ""), |b| ("200 OK", b));
            let head = format!("HTTP/1.1 {status}\r\ncontent-type: application/json\r\n");
            let length = body.len();
            socket.write_all(format!("{head}content-length: {length}\r\n\r\n{body}").as_bytes())?;
        }
        Ok(())
    }

    /// Each line of `greeting` is sent at once, as a frame.
    fn serve_websocket(&self, mut socket: TcpStream, accept: &str, greeting: &str) -> Outcome<()> {
        let head = "HTTP/1.1 101 Switching Protocols\r\nupgrade: websocket\r\nconnection: Upgrade";
        socket.write_all(format!("{head}\r\nsec-websocket-accept: {accept}\r\n\r\n").as_bytes())?;
        let mut output = Vec::new();
        for line in greeting.lines() {
            write_frame(&mut output, OpCode::Data(Data::Text), &[line.as_bytes()]);
        }
        socket.write_all(&output)?;
        // A server that has stopped reading must fail its scenario, not hang it.
        socket.set_write_timeout(Some(Duration::from_secs(20)))?;
        self.readers.lock().unwrap().push(socket.try_clone()?);
        let mut frames = FrameSocket::new(socket.try_clone()?);
        while let Some(frame) = frames.read(None)? {
            match frame.header().opcode {
                OpCode::Control(Control::Close) => break,
                OpCode::Control(Control::Ping) => {
                    let mask = frame.header().mask.unwrap_or_default().into_iter().cycle();
                    let text: Vec<u8> =
                        frame.payload().iter().zip(mask).map(|(b, m)| b ^ m).collect();
                    let mut pong = Vec::new();
                    write_frame(&mut pong, OpCode::Control(Control::Pong), &[&text]);
                    let _between_frames = self.readers.lock().unwrap();
                    socket.write_all(&pong)?;
                }
                _ => {}
            }
        }
        Ok(socket.shutdown(std::net::Shutdown::Both)?)
    }

    fn play(&self, stream: &Stream, phase: f64, stopped: &AtomicBool) {
        let start = Instant::now();
        let mut place = 0;
        for count in 0u64.. {
            let due = start + Duration::from_secs_f64((count as f64 + phase) / stream.per_s);
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if stopped.load(Relaxed) {
                return;
            }
            if self.send(&stream.packets[place % stream.packets.len()]).is_some() {
                place += 1;
            }
        }
    }
}

impl Upstream {
    pub fn listen(routes: HashMap<String, String>) -> Outcome<(Self, u16)> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let port = listener.local_addr()?.port();
        let upstream = Self { link: Arc::default(), stopped: Arc::default() };
        let (link, routes) = (upstream.link.clone(), Arc::new(routes));
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let (link, routes) = (link.clone(), routes.clone());
                // A client that goes away is no fault of the measurement.
                thread::spawn(move || link.serve(socket, &routes).is_ok());
            }
        });
        Ok((upstream, port))
    }

    /// `phase`, a share of one interval, keeps several servers from sending in step.
    pub fn feed(&mut self, streams: &Arc<[Stream]>, phase: f64) {
        std::mem::take(&mut self.stopped).store(true, Relaxed);
        for index in 0..streams.len() {
            let (link, stopped, streams) =
                (self.link.clone(), self.stopped.clone(), streams.clone());
            thread::spawn(move || link.play(&streams[index], phase, &stopped));
        }
    }

    pub fn send(&self, packet: &Packet) -> Outcome<Instant> {
        Ok(self.link.send(packet).ok_or("the server is not connected to its upstream")?)
    }
}
