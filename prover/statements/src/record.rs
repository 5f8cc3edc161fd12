//! The statement about each record that the client sends after the handshake.

use veilgate_circuit::{Circuit, Statement, Unprovable, Wiped, Wire, bits};
use veilgate_tls::record::MAX_CIPHERTEXT;
use veilgate_tls::{ContentType, HEADER_LEN, Suite};

use crate::cipher::{Cipher, ciphertext};
use crate::dot;
use crate::inner::Content;
use crate::names::{self, NameTree, TreeRoot};
use crate::schedule::Secret;

/// The longest record, header included.
pub const MAX_RECORD: usize = HEADER_LEN + MAX_CIPHERTEXT;

const ALERT_LEN: usize = 2;
/// A KeyUpdate's type and length. One byte follows, 0 or 1.
const KEY_UPDATE_HEADER: [u8; 4] = [24, 0, 0, 1];

/// A connection's committed secret, key and IV, and its place in the stream of records.
pub struct ClientKeys<B: Wire> {
    suite: Suite,
    hello_hash: Vec<u8>,
    traffic: Traffic<B>,
    updates: u64,
    next_record: u64,
}

pub(crate) struct Traffic<B: Wire> {
    secret: Wiped<B>,
    cipher: Cipher<B>,
}

impl<B: Wire> Traffic<B> {
    pub(crate) fn new<C: Circuit<Bit = B>>(c: &mut C, suite: Suite, secret: Wiped<B>) -> Self {
        let cipher = Secret::new(c, suite, &secret).cipher(c);
        Self { secret, cipher }
    }
}

/// What a proved record does to its connection's keys.
pub struct Advance<B: Wire>(Option<Traffic<B>>);

impl<B: Wire> ClientKeys<B> {
    pub(crate) fn new(suite: Suite, hello_hash: &[u8], traffic: Traffic<B>) -> Self {
        Self {
            suite,
            hello_hash: hello_hash.to_vec(),
            traffic,
            updates: 0,
            next_record: 0,
        }
    }

    /// Moves on to the next record. Call it once for each that is proved, in order.
    pub fn advance(&mut self, advance: Advance<B>) {
        match advance.0 {
            None => self.next_record += 1,
            Some(traffic) => {
                (self.traffic, self.updates, self.next_record) = (traffic, self.updates + 1, 0)
            }
        }
    }
}

/// What the agent says that a record is. The gateway learns this much.
#[derive(Clone, Copy)]
pub enum Claim<'a> {
    /// One whole DNS-over-TLS query for an allowed name. Only the prover has the tree.
    Query {
        root: &'a TreeRoot,
        tree: Option<&'a NameTree>,
    },
    Alert,
    KeyUpdate,
}

/// "Under the committed keys, at the next record number, `record` decrypts to what `claim` says."
pub struct Record<'a, B: Wire> {
    pub keys: &'a ClientKeys<B>,
    /// The whole record, header included.
    pub record: &'a [u8],
    pub claim: Claim<'a>,
}

impl<B: Wire> Statement<B> for Record<'_, B> {
    type Output = Advance<B>;

    fn run<C: Circuit<Bit = B>>(&self, c: &mut C) -> Result<Advance<B>, Unprovable> {
        const TOO_SHORT: Unprovable = Unprovable("the record is too short");
        let ClientKeys {
            suite,
            hello_hash,
            traffic,
            updates,
            next_record,
        } = self.keys;
        let (name, content_type, policy) = match self.claim {
            Claim::Query { root, .. } => ("dot query", ContentType::ApplicationData, root.digest()),
            Claim::Alert => ("alert", ContentType::Alert, [0; 32]),
            Claim::KeyUpdate => ("key update", ContentType::Handshake, [0; 32]),
        };
        for public in [
            name.as_bytes(),
            &policy,
            hello_hash,
            &updates.to_le_bytes(),
            &next_record.to_le_bytes(),
            self.record,
        ] {
            c.bind(public);
        }

        let plaintext = traffic
            .cipher
            .decrypt(c, *next_record, ciphertext(self.record)?);
        let content = Content::of_type(c, plaintext, content_type);
        match self.claim {
            Claim::Query { root, tree } => {
                let name = dot::queried_name(c, &content).ok_or(TOO_SHORT)?;
                names::assert_allowed(c, &name, root, tree);
                Ok(Advance(None))
            }
            Claim::Alert => {
                content.exactly(c, ALERT_LEN).ok_or(TOO_SHORT)?;
                Ok(Advance(None))
            }
            Claim::KeyUpdate => {
                let message = content
                    .exactly(c, KEY_UPDATE_HEADER.len() + 1)
                    .ok_or(TOO_SHORT)?;
                bits::assert_bytes(c, &message[..4], &KEY_UPDATE_HEADER);
                bits::assert_zero(c, &message[4][1..]);
                let next =
                    Secret::new(c, *suite, &traffic.secret).derive_bytes(c, "traffic upd", &[]);
                Ok(Advance(Some(Traffic::new(c, *suite, next))))
            }
        }
    }
}
