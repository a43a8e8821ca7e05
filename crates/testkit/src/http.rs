//! Just enough blocking HTTP/1.1 for the test peers, sharing no code with the product.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

pub const EVENT_STREAM_HEAD: &str = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n";

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub bytes: Vec<u8>,
    /// Null unless the body is JSON.
    pub body: Value,
}

impl Request {
    pub fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let (line, headers) = read_head(reader)?;
        let mut words = line.split(' ').map(String::from);
        let (method, path) = words.next().zip(words.next()).ok_or(io::ErrorKind::InvalidData)?;
        let mut bytes = vec![0; headers.get("content-length").and_then(|text| text.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut bytes)?;
        Ok(Self { method, path, headers, body: serde_json::from_slice(&bytes).unwrap_or_default(), bytes })
    }
}

fn read_head(reader: &mut impl BufRead) -> io::Result<(String, BTreeMap<String, String>)> {
    let mut lines = reader.lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??.split_once(':') {
        headers.insert(name.to_ascii_lowercase(), value.trim().to_owned());
    }
    Ok((first, headers))
}

pub fn respond(stream: &TcpStream, status: u16, body: &str) -> io::Result<()> {
    write_response(stream, status, "", body)
}

/// Announces that the caller will close the connection, or a client could send its next request on it.
pub fn respond_and_close(stream: &TcpStream, status: u16, body: &str) -> io::Result<()> {
    write_response(stream, status, "connection: close\r\n", body)
}

fn write_response(mut stream: &TcpStream, status: u16, headers: &str, body: &str) -> io::Result<()> {
    let head = format!("HTTP/1.1 {status} \r\ncontent-type: application/json\r\ncontent-length: {}\r\n", body.len());
    stream.write_all(format!("{head}{headers}\r\n{body}").as_bytes())
}

/// Posts JSON to `HOST:PORT`, and returns the status and the body as it arrives.
pub fn post(address: &str, path: &str, key: &str, body: &str) -> io::Result<(u16, Box<dyn BufRead>)> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let request = format!(
        "POST {path} HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {key}\r\nconnection: close\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes())?;
    let mut reader = BufReader::new(stream);
    let (line, headers) = read_head(&mut reader)?;
    let status = line.split(' ').nth(1).and_then(|code| code.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
    if headers.contains_key("transfer-encoding") {
        return Ok((status, Box::new(BufReader::new(Chunked(reader.take(0))))));
    }
    let length = headers.get("content-length").and_then(|text| text.parse().ok());
    Ok((status, Box::new(reader.take(length.unwrap_or(u64::MAX)))))
}

/// A chunked body. The limit is what is left of the current chunk.
struct Chunked(io::Take<BufReader<TcpStream>>);

impl Read for Chunked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.limit() == 0 {
            let size = self.0.get_mut().lines().map_while(Result::ok).find(|line| !line.is_empty());
            self.0.set_limit(u64::from_str_radix(size.as_deref().unwrap_or("0"), 16).map_err(io::Error::other)?);
        }
        self.0.read(buffer)
    }
}
