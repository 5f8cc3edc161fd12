//! One TLS connection to a resolver. Every record, in either direction, goes through the prover.

use std::io;
use std::time::{Duration, Instant};

use openssl::ssl::SslSession;
use veilgate_openssl_provider::Capture;
use veilgate_protocol::prove::FlowTag;
use veilgate_reactor::{Reactor, SendError, Tls, TlsError, Token};
use veilgate_tls::record;

use super::failover::Attempt;
use super::keepalive::{Due, IdleLimit, IdlePeriod, Keepalive};
use crate::dns::Frames;
use crate::prove::{FlowError, Prover};

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub(super) enum Loss {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Send(#[from] SendError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Framing(#[from] veilgate_tls::Error),
    #[error(transparent)]
    Unprovable(#[from] FlowError),
    #[error("it closed the connection")]
    Closed,
    #[error("it did not answer in time")]
    Silent,
    #[error("the gateway ended the connection")]
    Gateway,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Stage {
    Connecting,
    /// The ClientHello is out.
    Offered,
    /// The resolver has chosen a suite.
    Handshaking,
    Established,
    /// At least one answer has come.
    Working,
}

pub(super) struct Connection {
    pub resolver: usize,
    pub stream: Token,
    pub flow: FlowTag,
    pub stage: Stage,
    started: Instant,
    patience: Duration,
    pub keepalive: Keepalive,
    pub answers: Frames,
    tls: Tls,
    capture: Capture,
    /// Less than one record.
    partial: Vec<u8>,
}

impl Connection {
    pub fn new(stream: Token, flow: FlowTag, tls: Tls, attempt: &Attempt, now: Instant) -> Self {
        Self {
            resolver: attempt.resolver,
            stream,
            flow,
            stage: Stage::Connecting,
            started: now,
            patience: attempt.patience,
            keepalive: Keepalive::new(now),
            answers: Frames::default(),
            tls,
            capture: Capture::default(),
            partial: Vec::new(),
        }
    }

    /// What must happen next if nothing else does, and when.
    pub fn next(&self, limit: &IdleLimit, period: IdlePeriod) -> Option<(Instant, Due)> {
        match self.stage {
            Stage::Working => self.keepalive.next(limit, period, self.patience),
            // The first answer also waits for the gateway to verify the opening.
            Stage::Established => self.keepalive.next(limit, period, self.patience * 2),
            _ => Some((self.started + self.patience, Due::Dead)),
        }
    }

    pub fn connected(&mut self, reactor: &mut Reactor, prover: &mut Prover) -> Result<(), Loss> {
        self.stage = Stage::Offered;
        self.flush(reactor, prover)
    }

    /// Takes bytes from the socket. Whatever the result, `answers` may have more.
    pub fn receive(
        &mut self,
        bytes: &[u8],
        reactor: &mut Reactor,
        prover: &mut Prover,
        now: Instant,
    ) -> Result<(), Loss> {
        let mut input = std::mem::take(&mut self.partial);
        input.extend_from_slice(bytes);
        let mut rest = &input[..];
        while let Some(record) = record::first(rest)? {
            rest = &rest[record.len()..];
            prover.received(self.flow, record)?;
            let mut plaintext = Vec::new();
            let tls = &mut self.tls;
            self.capture
                .during(|| tls.receive(record, &mut plaintext))?;
            self.answers.push(&plaintext);
            if self.tls.peer_closed() {
                return Err(Loss::Closed);
            }
            self.flush(reactor, prover)?;
            if self.stage < Stage::Established {
                self.follow_handshake(prover, now)?;
            }
        }
        self.partial = rest.to_vec();
        Ok(())
    }

    fn follow_handshake(&mut self, prover: &mut Prover, now: Instant) -> Result<(), Loss> {
        self.stage = Stage::Handshaking;
        if self.tls.is_established() {
            let mut capture = std::mem::take(&mut self.capture);
            prover.established(self.flow, |hello_hash| capture.take(hello_hash))?;
            self.stage = Stage::Established;
            self.keepalive.heard(now);
        }
        Ok(())
    }

    /// Sends one length-prefixed query as one record.
    pub fn send(
        &mut self,
        query: &[u8],
        reactor: &mut Reactor,
        prover: &mut Prover,
    ) -> Result<(), Loss> {
        self.tls.write(query)?;
        self.flush(reactor, prover)
    }

    fn flush(&mut self, reactor: &mut Reactor, prover: &mut Prover) -> Result<(), Loss> {
        let output = std::mem::take(self.tls.output());
        let mut rest = &output[..];
        while let Some(record) = record::first(rest)? {
            rest = &rest[record.len()..];
            prover.sent(self.flow, record)?;
            reactor.send(self.stream, record)?;
        }
        Ok(())
    }

    /// The suite, and whether the session was resumed.
    pub fn describe(&self) -> String {
        let ssl = self.tls.ssl();
        let suite = ssl.current_cipher().map_or("", |suite| suite.name());
        let resumed = if ssl.session_reused() {
            ", resumed"
        } else {
            ""
        };
        format!("{suite}{resumed}")
    }

    /// Says goodbye, with a proof like any other record's. Returns a session to resume.
    pub fn close(mut self, reactor: &mut Reactor, prover: &mut Prover) -> Option<SslSession> {
        self.tls.close();
        if self.stage >= Stage::Established && self.flush(reactor, prover).is_ok() {
            reactor.flush();
        }
        self.abandon(reactor, prover)
    }

    /// Ends the connection without spending a proof on it. Returns a session to resume.
    pub fn abandon(mut self, reactor: &mut Reactor, prover: &mut Prover) -> Option<SslSession> {
        prover.close(self.flow);
        reactor.close(self.stream);
        // OpenSSL resumes only a session that it has shut down. The alert goes nowhere.
        self.tls.close();
        let session = self.tls.ssl().session().map(ToOwned::to_owned);
        session.filter(|_| self.stage >= Stage::Established)
    }
}
