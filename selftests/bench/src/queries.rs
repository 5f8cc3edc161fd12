//! Round-trip times of DNS queries, through the agent's stub or straight to the resolver.

use std::io::{Read, Write};
use std::iter::repeat_with;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::num::NonZero;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use hickory_proto::op::{Edns, Message, MessageType, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::opt::EdnsOption;
use hickory_proto::rr::{Name, RecordType};
use openssl::ssl::{SslConnector, SslMethod, SslStream};
use serde_json::json;

use crate::summary::percentile_ms;

const TIMEOUT: Duration = Duration::from_secs(10);
const PADDING_OPTION: u16 = 12;
const OPTION_HEADER: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// The stub's or the resolver's address and port
    server: SocketAddr,
    /// Use one DNS-over-TLS connection, trusting this CA, in place of UDP
    #[arg(long)]
    ca_file: Option<PathBuf>,
    #[arg(long)]
    count: NonZero<usize>,
    /// The pause before each query
    #[arg(long, default_value_t = 0)]
    pause_ms: u64,
    /// The size to pad each query to
    #[arg(long, default_value_t = 128)]
    bytes: usize,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut transport = Transport::open(args).with_context(|| args.server)?;
    let mut timings = Vec::new();
    for _ in 0..args.count.get() {
        let query = fresh_query(args.bytes)?;
        let bytes = query.to_vec()?;
        sleep(Duration::from_millis(args.pause_ms));
        let began = Instant::now();
        let reply = transport.exchange(&bytes).with_context(|| args.server)?;
        timings.push(began.elapsed());

        // A refusal is quick, and must not pass for a result.
        let reply = Message::from_vec(&reply)?;
        let answered = reply.response_code == ResponseCode::NoError && !reply.answers.is_empty();
        ensure!(
            answered && reply.queries == query.queries,
            "not resolved:\n{reply}"
        );
    }
    let figures = json!({
        "median_ms": percentile_ms(&mut timings, 50),
        "p99_ms": percentile_ms(&mut timings, 99),
    });
    println!("{figures}");
    Ok(())
}

/// A query for a random name, which no cache holds, under a random place in the list's order.
fn fresh_query(bytes: usize) -> anyhow::Result<Message> {
    let label = |length| -> String { repeat_with(fastrand::lowercase).take(length).collect() };
    let suffix = ["com", "net", "org", "io"][fastrand::usize(..4)];
    let name = Name::from_ascii(format!("{}.{}.{suffix}.", label(6), label(14)))?;
    let mut query = Message::new(fastrand::u16(..), MessageType::Query, OpCode::Query);
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(name, RecordType::A));
    let mut edns = Edns::new();
    query.set_edns(edns.clone());

    let padding = vec![0; bytes.saturating_sub(query.to_vec()?.len() + OPTION_HEADER)];
    edns.options_mut()
        .insert(EdnsOption::Unknown(PADDING_OPTION, padding));
    query.set_edns(edns);
    Ok(query)
}

enum Transport {
    Udp(UdpSocket),
    Tls(SslStream<TcpStream>),
}

impl Transport {
    fn open(args: &Args) -> anyhow::Result<Self> {
        let Some(ca_file) = &args.ca_file else {
            let socket = UdpSocket::bind((args.server.ip(), 0))?;
            socket.connect(args.server)?;
            socket.set_read_timeout(Some(TIMEOUT))?;
            return Ok(Self::Udp(socket));
        };
        let socket = TcpStream::connect(args.server)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(TIMEOUT))?;
        let mut connector = SslConnector::builder(SslMethod::tls_client())?;
        connector.set_ca_file(ca_file)?;
        let address = args.server.ip().to_string();
        Ok(Self::Tls(connector.build().connect(&address, socket)?))
    }

    fn exchange(&mut self, query: &[u8]) -> anyhow::Result<Vec<u8>> {
        let mut reply = vec![0; 4096];
        match self {
            Self::Udp(socket) => {
                socket.send(query)?;
                let length = socket.recv(&mut reply)?;
                reply.truncate(length);
            }
            Self::Tls(stream) => {
                let mut length = u16::try_from(query.len())?.to_be_bytes();
                stream.write_all(&[&length, query].concat())?;
                stream.read_exact(&mut length)?;
                reply.resize(u16::from_be_bytes(length).into(), 0);
                stream.read_exact(&mut reply)?;
            }
        }
        Ok(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_have_the_size_asked_for_and_differ() {
        let [short, long] = [128, 255].map(|bytes| fresh_query(bytes).unwrap());
        assert_eq!(short.to_vec().unwrap().len(), 128);
        assert_eq!(long.to_vec().unwrap().len(), 255);
        assert_ne!(short.queries, long.queries);
    }
}
