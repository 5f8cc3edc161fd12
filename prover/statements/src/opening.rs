//! Channel opening: "the client's traffic keys are those that the handshake on the wire produced."
//!
//! TLS ciphers do not commit to their keys, but the server's Finished does: it is a MAC over the
//! transcript, under a key from the handshake secret. A prover that can find it in the server's
//! ciphertext has the right secret and the right transcript, without hashing or showing either.

use veilgate_circuit::{Circuit, Statement, Unprovable, Wiped, Wire, bits};
use veilgate_tls::Suite;

use crate::ClientKeys;
use crate::cipher::ciphertext;
use crate::record::Traffic;
use crate::schedule::{Secret, hash_of};

mod client_flight;
mod server_flight;
mod transcript;
mod witness;

use transcript::Transcript;
pub use witness::{OpeningWitness, WitnessError};

/// The most bytes of encrypted handshake records from each side, headers included.
pub const MAX_SERVER_FLIGHT: usize = 128 << 10;
pub const MAX_CLIENT_FLIGHT: usize = 16 << 10;

/// The number of records that the server's `verify_data` may be spread over. A proof always allows
/// for the first number, so as not to show whether it is split at all.
const FINISHED_PIECES: std::ops::RangeInclusive<u8> = 2..=4;

const FINISHED: u8 = 20;

/// Records are whole, header included, and are each side's encrypted ones from number 0 on.
pub struct Opening<'a> {
    pub suite: Suite,
    /// The transcript's hash through ServerHello.
    pub hello_hash: &'a [u8],
    /// They must include the Finished, and the server must have sent them before it got any of
    /// `client_records`: the client has then had no say in them.
    pub server_records: &'a [Vec<u8>],
    pub client_records: &'a [Vec<u8>],
    pub finished_pieces: u8,
    /// Only the prover has it.
    pub witness: Option<&'a OpeningWitness>,
}

impl<B: Wire> Statement<B> for Opening<'_> {
    type Output = ClientKeys<B>;

    fn run<C: Circuit<Bit = B>>(&self, c: &mut C) -> Result<ClientKeys<B>, Unprovable> {
        let Self {
            suite,
            hello_hash,
            finished_pieces,
            ..
        } = *self;
        if hello_hash.len() != suite.hash_len() || !FINISHED_PIECES.contains(&finished_pieces) {
            return Err(Unprovable("the opening's parameters are out of range"));
        }
        for public in [
            &b"opening"[..],
            &suite.id().to_be_bytes(),
            hello_hash,
            &[finished_pieces],
        ] {
            c.bind(public);
        }
        let server_flight = bound_flight(c, self.server_records, MAX_SERVER_FLIGHT)?;
        let client_flight = bound_flight(c, self.client_records, MAX_CLIENT_FLIGHT)?;
        let unknown = OpeningWitness::default();
        let witness = self.witness.unwrap_or(&unknown);

        let handshake_secret = Wiped::new(bits::witness_bytes(
            c,
            &witness.handshake_secret,
            suite.hash_len(),
        ));
        let handshake_secret = Secret::new(c, suite, &handshake_secret);
        let hellos = bits::constant_bytes(c, hello_hash);

        // The server sent the Finished that belongs to this secret and this transcript.
        let server_secret = handshake_secret.derive(c, "s hs traffic", &hellos);
        let transcript = Transcript::new(c, hash_of(suite), &witness.transcript);
        let hash_before = transcript.hash_with(c, &[]);
        let verify_data = server_secret.verify_data(c, &hash_before);
        let server_cipher = server_secret.cipher(c);
        server_flight::Flight::new(suite, &server_flight).assert_holds(
            c,
            &server_cipher,
            &verify_data,
            finished_pieces,
            &witness.pieces,
        );

        // The client's handshake ends with its last record here, so the next one is number 0.
        let client_cipher = handshake_secret
            .derive(c, "c hs traffic", &hellos)
            .cipher(c);
        client_flight::assert_complete(c, &client_cipher, &client_flight);

        // The same transcript, with that Finished, gives the client's application secret.
        let header = bits::constant_bytes(c, &[FINISHED, 0, 0, suite.hash_len() as u8]);
        let hash_after = transcript.hash_with(c, &[&header[..], &verify_data].concat());
        let secret = handshake_secret
            .master(c)
            .derive_bytes(c, "c ap traffic", &hash_after);
        Ok(ClientKeys::new(
            suite,
            hello_hash,
            Traffic::new(c, suite, secret),
        ))
    }
}

/// Binds a flight to the proof, and returns its ciphertexts.
fn bound_flight<'a, C: Circuit>(
    c: &mut C,
    records: &'a [Vec<u8>],
    limit: usize,
) -> Result<Vec<&'a [u8]>, Unprovable> {
    if !(1..=limit).contains(&records.iter().map(Vec::len).sum()) {
        return Err(Unprovable("a handshake flight is empty or too long"));
    }
    // Records carry their own lengths, so joining them loses nothing.
    c.bind(&records.concat());
    records.iter().map(|record| ciphertext(record)).collect()
}
