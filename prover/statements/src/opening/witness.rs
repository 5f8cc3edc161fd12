//! What the agent works out in the clear before it proves an opening.

use veilgate_tls::schedule::{application_traffic_secret, finished_mac, handshake_traffic_secret};
use veilgate_tls::{ContentType, Hellos, Secret, Side, TrafficKeys, hello};

use super::server_flight::Piece;
use super::transcript::TranscriptEnd;
use super::{FINISHED, FINISHED_PIECES};
use crate::schedule::hash_of;

const MESSAGE_HEADER_LEN: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum WitnessError {
    #[error(
        "the server's flight does not decrypt to handshake messages that end in a valid Finished"
    )]
    NoFinished,
    #[error("the server spreads its Finished over more than {} records", FINISHED_PIECES.end())]
    TooManyPieces,
}

#[derive(Default)]
pub struct OpeningWitness {
    pub(super) handshake_secret: Secret,
    /// Up to the server's Finished, without it.
    pub(super) transcript: TranscriptEnd,
    pub(super) pieces: Vec<Piece>,
    client_application_secret: Secret,
}

impl OpeningWitness {
    /// `server_records` are the encrypted ones from number 0 on. Any after the Finished are ignored.
    pub fn new(
        hellos: &Hellos,
        handshake_secret: &[u8],
        server_records: &[Vec<u8>],
    ) -> Result<Self, WitnessError> {
        let suite = hellos.suite;
        let server_secret =
            handshake_traffic_secret(suite, Side::Server, handshake_secret, &hellos.hash);
        let keys = TrafficKeys::new(suite, &server_secret);
        let mut transcript = hellos.transcript.clone();
        let mut record_spans = Vec::new();
        for (number, record) in (0..).zip(server_records) {
            match keys.open(number, record) {
                Ok(inner) if inner.content_type == ContentType::Handshake => {
                    record_spans.push(transcript.len()..transcript.len() + inner.content.len());
                    transcript.extend(inner.content);
                }
                _ => break,
            }
        }

        let mut finished_start = hellos.transcript.len();
        while transcript
            .get(finished_start)
            .is_some_and(|&kind| kind != FINISHED)
        {
            finished_start += hello::message_len(&transcript[finished_start..])
                .ok_or(WitnessError::NoFinished)?;
        }
        let (before, finished) = transcript
            .split_at_checked(finished_start)
            .ok_or(WitnessError::NoFinished)?;
        let verify_data = finished_mac(suite, &server_secret, &suite.hash(before));
        if finished.get(MESSAGE_HEADER_LEN..) != Some(&verify_data) {
            return Err(WitnessError::NoFinished);
        }

        let data_start = finished_start + MESSAGE_HEADER_LEN;
        let spans = record_spans
            .iter()
            .enumerate()
            .filter(|(_, span)| span.end > data_start.max(span.start));
        let pieces: Vec<Piece> = spans
            .map(|(record, span)| Piece {
                start: span.start.saturating_sub(data_start),
                record,
                offset: data_start.saturating_sub(span.start),
            })
            .collect();
        if pieces.len() > usize::from(*FINISHED_PIECES.end()) {
            return Err(WitnessError::TooManyPieces);
        }
        Ok(Self {
            handshake_secret: handshake_secret.to_vec().into(),
            transcript: TranscriptEnd::of(hash_of(suite), before),
            pieces,
            client_application_secret: application_traffic_secret(
                suite,
                Side::Client,
                handshake_secret,
                &suite.hash(&transcript),
            ),
        })
    }

    pub fn finished_pieces(&self) -> u8 {
        (self.pieces.len() as u8).max(*FINISHED_PIECES.start())
    }

    pub fn client_application_secret(&self) -> &[u8] {
        &self.client_application_secret
    }
}

#[cfg(test)]
mod tests {
    use veilgate_circuit::Plain;
    use veilgate_tls::{InnerPlaintext, Suite};

    use super::*;
    use crate::opening::Opening;

    const SUITE: Suite = Suite::Aes128GcmSha256;

    fn finished(verify_data: &[u8]) -> Vec<u8> {
        [&[FINISHED, 0, 0, 32], verify_data].concat()
    }

    #[test]
    fn a_decoy_finished_in_the_servers_flight_is_refused() {
        let transcript = vec![1; 100];
        let hellos = Hellos {
            suite: SUITE,
            hash: SUITE.hash(&transcript),
            transcript,
        };
        let [client_secret, server_secret] = [Side::Client, Side::Server]
            .map(|side| handshake_traffic_secret(SUITE, side, &[7; 32], &hellos.hash));
        let seal = |secret, content: &[u8]| {
            [TrafficKeys::new(SUITE, secret)
                .seal(0, &InnerPlaintext::new(ContentType::Handshake, content))
                .unwrap()]
        };
        // The decoy is a certificate's whole body.
        let certificate = [&[11, 0, 0, 36], &finished(&[9; 32])[..]].concat();
        let before = [&hellos.transcript[..], &certificate].concat();
        let real = finished(&finished_mac(SUITE, &server_secret, &SUITE.hash(&before)));
        let server_records = seal(&server_secret, &[certificate, real].concat());
        let client_records = seal(&client_secret, &finished(&[0; 32]));

        let opens = |transcript_len: usize, offset: usize| {
            let mut witness = OpeningWitness::new(&hellos, &[7; 32], &server_records).unwrap();
            witness.transcript = TranscriptEnd::of(hash_of(SUITE), &before[..transcript_len]);
            witness.pieces[0].offset = offset;
            let opening = Opening {
                suite: SUITE,
                hello_hash: &hellos.hash,
                server_records: &server_records,
                client_records: &client_records,
                finished_pieces: 2,
                witness: Some(&witness),
            };
            Plain::default().evaluate(&opening).is_some()
        };
        assert!(opens(140, 44));
        assert!(!opens(104, 8) && !opens(104, 44) && !opens(140, 8));
    }
}
