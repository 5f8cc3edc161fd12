//! Makes and sends proofs, true or false. Where nothing is policed it does nothing.

use anyhow::{Context, Result};
use veilgate_protocol::prove::{FlowTag, OpeningShape, RecordKind, ToGateway};
use veilgate_statements::ClientKeys;
use veilgate_statements::names::{NameSet, NameTree};
use veilgate_statements::opening::Opening;
use veilgate_statements::record::{Claim, Record};
use veilgate_vole::Bit;

use crate::Options;
use crate::connection::Connection;
use crate::control::Control;

/// What a record is said to hold.
#[derive(Clone, Copy)]
pub enum Says {
    Query,
    Alert,
    KeyUpdate,
}

/// A flow whose opening has been sent.
pub struct Opened {
    pub flow: FlowTag,
    keys: Option<ClientKeys<Bit>>,
}

pub struct Prover {
    pub control: Control,
    /// The tree to prove against, and the digest to name.
    pub policy: Option<(NameTree, [u8; 32])>,
}

impl Prover {
    pub fn connect(options: &Options) -> Result<Self> {
        let mut control = Control::connect(options)?;
        control.send(ToGateway::Watch {
            resolvers: vec![options.server.into()],
        })?;
        let policy = match *control
            .next_offers()?
            .policies
            .first()
            .context("no offer")?
        {
            Some(offer) => Some((control.download(offer)?, offer.digest)),
            None => None,
        };
        Ok(Self { control, policy })
    }

    /// From now on, proves against a tree that allows everything.
    pub fn use_empty_policy(&mut self, name_the_gateways: bool) {
        if let Some((tree, digest)) = &mut self.policy {
            *tree = NameTree::new(NameSet::new(std::iter::empty()), tree.root().salt());
            if !name_the_gateways {
                *digest = tree.root().digest();
            }
        }
    }

    /// Claims the connection and proves its opening from its witness and flights as they now stand.
    pub fn open(&mut self, connection: &Connection) -> Result<Opened> {
        let flow = self.control.claim(&connection.hellos.hash)?;
        if self.policy.is_none() {
            return Ok(Opened { flow, keys: None });
        }
        let wire = connection.stream.get_ref();
        let opening = Opening {
            suite: connection.hellos.suite,
            hello_hash: &connection.hellos.hash,
            server_records: &wire.server_flight,
            client_records: &wire.client_flight,
            finished_pieces: connection.witness.finished_pieces(),
            witness: Some(&connection.witness),
        };
        let shape = OpeningShape {
            server_records: wire.server_flight.len().try_into()?,
            client_records: wire.client_flight.len().try_into()?,
            finished_pieces: opening.finished_pieces,
        };
        self.control.stock(veilgate_vole::cost(&opening))?;
        let (proof, keys) = self
            .control
            .prove(|engine| engine.dangerous_prove_even_if_false(&opening))?;
        self.control
            .send(ToGateway::Opening { flow, shape, proof })?;
        Ok(Opened {
            flow,
            keys: Some(keys),
        })
    }

    pub fn prove(&mut self, opened: &mut Opened, record: &[u8], says: Says) -> Result<()> {
        self.prove_and_alter(opened, record, says, |_| ())
    }

    /// Lets `alter` at the proof before it is sent.
    pub fn prove_and_alter(
        &mut self,
        opened: &mut Opened,
        record: &[u8],
        says: Says,
        alter: impl FnOnce(&mut Vec<u8>),
    ) -> Result<()> {
        let (Some((tree, policy)), Some(keys)) = (&self.policy, &mut opened.keys) else {
            return Ok(());
        };
        let (claim, kind) = match says {
            Says::Query => (
                Claim::Query {
                    root: tree.root(),
                    tree: Some(tree),
                },
                RecordKind::Query { policy: *policy },
            ),
            Says::Alert => (Claim::Alert, RecordKind::Alert),
            Says::KeyUpdate => (Claim::KeyUpdate, RecordKind::KeyUpdate),
        };
        let statement = Record {
            keys,
            record,
            claim,
        };
        let (mut proof, advance) = self
            .control
            .prove(|engine| engine.dangerous_prove_even_if_false(&statement))?;
        keys.advance(advance);
        alter(&mut proof);
        self.control.send(ToGateway::Record {
            flow: opened.flow,
            kind,
            proof,
        })
    }
}
