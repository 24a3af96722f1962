//! A non-blocking HTTP/1.1 client connection.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use httparse::Status::Complete;

use crate::poller::Poller;
use crate::Outcome;

enum Expecting {
    Head,
    Body(usize),
    Chunk,
    Close,
}

pub struct Connection {
    socket: TcpStream,
    input: Vec<u8>,
    parsed: usize,
    expecting: Expecting,
    pub output: Vec<u8>,
    pub status: u16,
    /// What has come of the current response's body. The caller clears it.
    pub body: Vec<u8>,
}

impl Connection {
    pub fn open(port: u16, poller: &Poller, key: usize) -> Outcome<Self> {
        let socket = TcpStream::connect(("127.0.0.1", port))?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        poller.watch(&socket, key)?;
        let (input, output, body) = Default::default();
        Ok(Self { socket, input, parsed: 0, expecting: Expecting::Head, output, status: 0, body })
    }

    /// Send what fits. The rest goes with the next call, which an answer always brings about.
    pub fn flush(&mut self) -> Outcome<()> {
        if !self.output.is_empty() {
            match self.socket.write(&self.output) {
                Ok(count) => drop(self.output.drain(..count)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    pub fn receive(&mut self, scratch: &mut [u8]) -> Outcome<()> {
        let count = self.socket.read(scratch)?;
        if count == 0 {
            return Err("the server closed a connection".into());
        }
        self.input.drain(..std::mem::take(&mut self.parsed));
        self.input.extend_from_slice(&scratch[..count]);
        Ok(())
    }

    /// Parse what was received, up to the end of a response. True if that end was reached.
    pub fn advance(&mut self) -> Outcome<bool> {
        loop {
            let rest = &self.input[self.parsed..];
            match self.expecting {
                Expecting::Head => {
                    let mut headers = [httparse::EMPTY_HEADER; 32];
                    let mut head = httparse::Response::new(&mut headers);
                    let Complete(size) = head.parse(rest)? else { return Ok(false) };
                    let header =
                        |name| head.headers.iter().find(|h| h.name.eq_ignore_ascii_case(name));
                    self.expecting = match (header("content-length"), header("transfer-encoding")) {
                        (Some(size), _) => {
                            Expecting::Body(std::str::from_utf8(size.value)?.parse()?)
                        }
                        (None, Some(_)) => Expecting::Chunk,
                        (None, None) => Expecting::Close,
                    };
                    self.status = head.code.unwrap_or(0);
                    self.parsed += size;
                }
                Expecting::Body(size) => {
                    let Some(body) = rest.get(..size) else { return Ok(false) };
                    self.body.extend_from_slice(body);
                    self.parsed += size;
                    break;
                }
                Expecting::Close => {
                    self.body.extend_from_slice(rest);
                    self.parsed += rest.len();
                    return Ok(false);
                }
                Expecting::Chunk => {
                    let line = httparse::parse_chunk_size(rest).map_err(|_| "bad chunk size")?;
                    let Complete((start, size)) = line else { return Ok(false) };
                    let end = start + size as usize;
                    if rest.len() < end + 2 {
                        return Ok(false);
                    }
                    self.body.extend_from_slice(&rest[start..end]);
                    self.parsed += end + 2;
                    if size == 0 {
                        break;
                    }
                }
            }
        }
        self.expecting = Expecting::Head;
        Ok(true)
    }
}
