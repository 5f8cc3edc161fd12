//! The control channel and the proof engine, driven by hand.

use std::io::{Read, Write};
use std::mem;
use std::net::TcpStream;

use anyhow::{Context, Result, bail, ensure};
use veilgate_protocol::prove::{FlowTag, MAX_TREE_MEMORY, Offer, Offers, ToAgent, ToGateway};
use veilgate_protocol::{self as protocol, Answer, Channel, Connector, Hello, Identity, VERSION};
use veilgate_statements::names::{NameSet, NameTree};
use veilgate_vole::{ProveError, Prover};

use crate::Options;
use crate::wire::PATIENCE;

pub struct Control {
    link: Link,
    prover: Prover,
    claims: u64,
}

impl Control {
    /// Enrols a new key, so that no earlier failure counts against this run.
    pub fn connect(options: &Options) -> Result<Self> {
        let identity = Identity::load_or_create(&tempfile::tempdir()?.path().join("state"))?;
        let socket = TcpStream::connect(options.gateway)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let channel = Connector::new(&identity, options.token.gateway)?.connect()?;
        let mut link = Link { socket, channel };
        link.until(|channel| Ok(channel.is_established().then_some(())))?;
        link.channel.send(&Hello {
            version: VERSION,
            secret: Some(options.token.secret.clone()),
        })?;
        if let Answer::Refused(refusal) = link.until(Channel::answer)? {
            bail!("cannot enrol: {refusal}");
        }
        Ok(Self {
            prover: Prover::new(link.channel.session_id()?),
            link,
            claims: 0,
        })
    }

    pub fn send(&mut self, message: ToGateway) -> Result<()> {
        self.link
            .channel
            .send(&protocol::ToGateway::Prove(message))?;
        self.link.flush()
    }

    pub fn claim(&mut self, hello_hash: &[u8]) -> Result<FlowTag> {
        self.claims += 1;
        let flow = FlowTag(self.claims);
        self.send(ToGateway::Claim {
            flow,
            resolver: 0,
            hello_hash: hello_hash.to_vec(),
        })?;
        Ok(flow)
    }

    /// Skips messages until `pick` takes one.
    pub fn wait_for<T>(&mut self, mut pick: impl FnMut(ToAgent) -> Option<T>) -> Result<T> {
        loop {
            if let Some(picked) = self.receive()?.and_then(&mut pick) {
                return Ok(picked);
            }
        }
    }

    pub fn next_offers(&mut self) -> Result<Offers> {
        self.wait_for(|message| match message {
            ToAgent::Offers(offers) => Some(offers),
            _ => None,
        })
    }

    pub fn download(&mut self, offer: Offer) -> Result<NameTree> {
        let mut encoded = Vec::new();
        while (encoded.len() as u64) < offer.size {
            self.send(ToGateway::Fetch {
                policy: offer.digest,
                offset: encoded.len() as u64,
            })?;
            encoded.extend(self.wait_for(|message| match message {
                ToAgent::Chunk { bytes, .. } => Some(bytes),
                _ => None,
            })?);
        }
        Ok(NameTree::new(
            NameSet::decode(&encoded, MAX_TREE_MEMORY)?,
            offer.salt,
        ))
    }

    /// Repeats `attempt`, making correlations in between, until it has enough.
    pub fn prove<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Prover) -> Result<T, ProveError>,
    ) -> Result<T> {
        loop {
            match attempt(&mut self.prover) {
                Err(ProveError::Short { needed }) => self.stock(needed)?,
                other => return other.context("the engine would not make the proof"),
            }
        }
    }

    /// Makes correlations until this many are available.
    pub fn stock(&mut self, needed: usize) -> Result<()> {
        self.prover.reserve(needed);
        while self.prover.available() < needed {
            match self.prover.poll_message() {
                Some(bytes) => self.send(ToGateway::Engine(bytes))?,
                None => drop(self.receive()?),
            }
        }
        Ok(())
    }

    /// `None` for a message that was the engine's.
    fn receive(&mut self) -> Result<Option<ToAgent>> {
        match self.link.until(Channel::message)? {
            protocol::ToAgent::Refused(refusal) => {
                bail!("the gateway ended the session: {refusal}")
            }
            protocol::ToAgent::Prove(ToAgent::Engine(bytes)) => {
                self.prover.receive(&bytes)?;
                Ok(None)
            }
            protocol::ToAgent::Prove(message) => Ok(Some(message)),
        }
    }
}

struct Link {
    socket: TcpStream,
    channel: Channel,
}

impl Link {
    fn flush(&mut self) -> Result<()> {
        Ok(self.socket.write_all(&mem::take(self.channel.output()))?)
    }

    /// Reads until `take` gets something from the channel.
    fn until<T>(
        &mut self,
        take: impl Fn(&mut Channel) -> Result<Option<T>, protocol::ChannelError>,
    ) -> Result<T> {
        let mut buffer = [0; 1 << 14];
        loop {
            if let Some(taken) = take(&mut self.channel)? {
                return Ok(taken);
            }
            self.flush()?;
            let len = self
                .socket
                .read(&mut buffer)
                .context("no word from the gateway")?;
            ensure!(len > 0, "the gateway closed the control channel");
            self.channel.receive(&buffer[..len])?;
        }
    }
}
