//! Follows one of the agent's own TLS connections and reads its outgoing records.

use std::mem;

use veilgate_statements::opening::{MAX_CLIENT_FLIGHT, MAX_SERVER_FLIGHT, Opening, OpeningWitness};
use veilgate_statements::record::MAX_RECORD;
use veilgate_tls::hello::KEY_UPDATE;
use veilgate_tls::{ContentType, Hellos, Observed, Observer, Secret, Side, TrafficKeys};

use super::FlowError;

/// DNS over TLS puts two bytes of length and a header before the question.
const NAME_OFFSET: usize = 2 + 12;

pub struct Connection {
    pub resolver: usize,
    /// Whether the gateway holds this connection's records for proofs.
    pub policed: bool,
    observer: Observer,
    stage: Stage,
}

enum Stage {
    Hellos,
    Flights(Flights),
    Established {
        keys: TrafficKeys,
        number: u64,
    },
    /// Established with no need of proofs, or failed.
    Unproved,
}

/// The public part of the handshake.
struct Flights {
    hellos: Hellos,
    server: Vec<Vec<u8>>,
    /// Includes records past the limit, which neither we nor the gateway keep.
    server_bytes: usize,
    client: Vec<Vec<u8>>,
}

/// Everything that an opening is proved from.
pub struct Handshake {
    flights: Flights,
    witness: OpeningWitness,
    /// In correlations.
    pub cost: usize,
}

impl Handshake {
    pub fn statement(&self) -> Opening<'_> {
        Opening {
            suite: self.flights.hellos.suite,
            hello_hash: &self.flights.hellos.hash,
            server_records: &self.flights.server,
            client_records: &self.flights.client,
            finished_pieces: self.witness.finished_pieces(),
            witness: Some(&self.witness),
        }
    }
}

/// What a record after the handshake holds.
pub enum Content {
    Query { name: Vec<u8> },
    Alert,
    KeyUpdate,
}

impl Connection {
    pub fn new(resolver: usize, policed: bool) -> Self {
        Self {
            resolver,
            policed,
            observer: Observer::new(),
            stage: Stage::Hellos,
        }
    }

    /// Returns the hash of the hellos when the record completes them.
    pub fn received(&mut self, record: &[u8]) -> Result<Option<Vec<u8>>, FlowError> {
        match (
            self.observer.observe(Side::Server, record)?,
            &mut self.stage,
        ) {
            (Observed::Hellos(hellos), stage) => {
                let hash = hellos.hash.clone();
                *stage = Stage::Flights(Flights {
                    hellos,
                    server: vec![],
                    server_bytes: 0,
                    client: vec![],
                });
                return Ok(Some(hash));
            }
            (Observed::Encrypted, Stage::Flights(flights)) => {
                flights.server_bytes += record.len();
                if flights.server_bytes <= MAX_SERVER_FLIGHT {
                    flights.server.push(record.to_vec());
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// Returns what the record holds if it needs a proof of its own.
    pub fn sent(&mut self, record: &[u8]) -> Result<Option<Content>, FlowError> {
        if self.observer.observe(Side::Client, record)? != Observed::Encrypted || !self.policed {
            return Ok(None);
        }
        match &mut self.stage {
            Stage::Flights(Flights { client, .. }) => {
                if client.iter().map(Vec::len).sum::<usize>() + record.len() > MAX_CLIENT_FLIGHT {
                    return Err(FlowError::Handshake(
                        "the client's flight is too long".into(),
                    ));
                }
                client.push(record.to_vec());
                Ok(None)
            }
            Stage::Established { keys, number } if record.len() <= MAX_RECORD => {
                // Checks the tag too: a verdict on altered ciphertext would be a decryption oracle.
                let inner = keys.open(*number, record)?;
                *number += 1;
                Ok(Some(match (inner.content_type, &inner.content[..]) {
                    (ContentType::ApplicationData, query) => Content::Query {
                        name: question_name(query).ok_or(FlowError::Unprovable)?.to_vec(),
                    },
                    (ContentType::Alert, [_, _]) => Content::Alert,
                    (ContentType::Handshake, [KEY_UPDATE, 0, 0, 1, _]) => {
                        (*keys, *number) = (keys.next(), 0);
                        Content::KeyUpdate
                    }
                    _ => return Err(FlowError::Unprovable),
                }))
            }
            _ => Err(FlowError::Unprovable),
        }
    }

    /// Returns the handshake if it needs an opening.
    pub fn established(
        &mut self,
        handshake_secret: impl FnOnce(&[u8]) -> Option<Secret>,
    ) -> Result<Option<Handshake>, FlowError> {
        let Stage::Flights(flights) = mem::replace(&mut self.stage, Stage::Unproved) else {
            return Err(FlowError::Handshake("it is not under way".into()));
        };
        if !self.policed {
            return Ok(None);
        }
        let secret = handshake_secret(&flights.hellos.hash)
            .ok_or_else(|| FlowError::Handshake("the TLS library gave up no secret".into()))?;
        let witness =
            OpeningWitness::new(&flights.hellos, &secret, &flights.server).map_err(|error| {
                FlowError::Handshake(match flights.server_bytes > MAX_SERVER_FLIGHT {
                    true => format!("the server's flight is longer than {MAX_SERVER_FLIGHT} bytes"),
                    false => error.to_string(),
                })
            })?;
        let keys = TrafficKeys::new(flights.hellos.suite, witness.client_application_secret());
        self.stage = Stage::Established { keys, number: 0 };
        let mut handshake = Handshake {
            flights,
            witness,
            cost: 0,
        };
        handshake.cost = veilgate_vole::cost(&handshake.statement());
        if handshake.cost > veilgate_vole::MAX_CORRELATIONS {
            return Err(FlowError::Handshake("its proof would be too large".into()));
        }
        Ok(Some(handshake))
    }
}

/// The first name in a query, root label included. The statement checks the rest of the message.
fn question_name(query: &[u8]) -> Option<&[u8]> {
    let mut end = NAME_OFFSET;
    loop {
        match *query.get(end)? {
            0 => return Some(&query[NAME_OFFSET..=end]),
            len @ 1..64 => end += 1 + usize::from(len),
            _ => return None,
        }
    }
}
