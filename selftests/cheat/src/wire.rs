//! The socket under OpenSSL. It notes the handshake and keeps back the client's encrypted flight.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddrV4, TcpStream};
use std::time::Duration;

use veilgate_tls::{HEADER_LEN, Header, Hellos, Observed, Observer, Side, record};

/// Longer than any of the gateway's deadlines.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Marks a reset of the connection to the server, as opposed to the control channel.
#[derive(Debug)]
struct Reset;

impl std::fmt::Display for Reset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the connection to the server was reset")
    }
}

impl std::error::Error for Reset {}

pub fn is_reset(error: &anyhow::Error) -> bool {
    let mut causes = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>()?.get_ref());
    causes.any(|cause| cause.is::<Reset>())
}

fn mark_reset(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => io::Error::other(Reset),
        ErrorKind::WouldBlock => io::Error::other("the server stayed silent"),
        _ => error,
    }
}

pub struct Wire {
    pub socket: TcpStream,
    /// While set, OpenSSL is told that nothing has arrived, and its output stays in `unsent`.
    pub paused: bool,
    pub unsent: Vec<u8>,
    pub bytes_sent: usize,
    pub hellos: Option<Hellos>,
    pub server_flight: Vec<Vec<u8>>,
    pub client_flight: Vec<Vec<u8>>,
    observer: Observer,
    unread: VecDeque<u8>,
}

impl Wire {
    pub fn connect(server: SocketAddrV4) -> io::Result<Self> {
        let socket = TcpStream::connect(server)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        Ok(Self {
            socket,
            paused: false,
            unsent: Vec::new(),
            bytes_sent: 0,
            hellos: None,
            server_flight: Vec::new(),
            client_flight: Vec::new(),
            observer: Observer::new(),
            unread: VecDeque::new(),
        })
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.bytes_sent += bytes.len();
        self.socket.write_all(bytes).map_err(mark_reset)
    }

    /// Sends what OpenSSL has written, but for its encrypted flight. If the observer objects to the
    /// handshake, all goes out: objecting is the gateway's job.
    pub fn transmit(&mut self) -> io::Result<()> {
        while let Some(record) = record::first(&self.unsent).map_err(io::Error::other)? {
            let record: Vec<u8> = self.unsent.drain(..record.len()).collect();
            match self.observer.observe(Side::Client, &record) {
                Ok(Observed::Encrypted) => self.client_flight.push(record),
                _ => self.send(&record)?,
            }
        }
        Ok(())
    }

    fn read_record(&mut self) -> io::Result<()> {
        let mut header = [0; HEADER_LEN];
        self.socket.read_exact(&mut header)?;
        let mut record = header.to_vec();
        record.resize(
            Header::parse(&header)
                .map_err(io::Error::other)?
                .record_len(),
            0,
        );
        self.socket.read_exact(&mut record[HEADER_LEN..])?;
        self.unread.extend(&record);
        match self.observer.observe(Side::Server, &record) {
            Ok(Observed::Hellos(hellos)) => self.hellos = Some(hellos),
            Ok(Observed::Encrypted) if self.client_flight.is_empty() => {
                self.server_flight.push(record)
            }
            _ => {}
        }
        Ok(())
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.paused {
            return Err(ErrorKind::WouldBlock.into());
        }
        if self.unread.is_empty() {
            self.transmit()?;
            self.read_record().map_err(mark_reset)?;
        }
        self.unread.read(buffer)
    }
}

impl Write for Wire {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.unsent.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
