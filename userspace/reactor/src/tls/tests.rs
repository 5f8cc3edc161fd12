use std::mem;

use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::ssl::{SslContext, SslMethod, SslVerifyMode};
use openssl::x509::X509;

use super::*;

fn pair(verify: SslVerifyMode) -> (Tls, Tls) {
    let key = PKey::generate_ed25519().unwrap();
    let mut certificate = X509::builder().unwrap();
    certificate
        .set_not_before(&Asn1Time::days_from_now(0).unwrap())
        .unwrap();
    certificate
        .set_not_after(&Asn1Time::days_from_now(1).unwrap())
        .unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate.sign(&key, MessageDigest::null()).unwrap();
    let mut server = SslContext::builder(SslMethod::tls()).unwrap();
    server.set_certificate(&certificate.build()).unwrap();
    server.set_private_key(&key).unwrap();
    let mut client = SslContext::builder(SslMethod::tls()).unwrap();
    client.set_verify(verify);
    (
        Tls::client(Ssl::new(&client.build()).unwrap()).unwrap(),
        Tls::server(Ssl::new(&server.build()).unwrap()).unwrap(),
    )
}

/// Moves one side's output to the other in pieces that cut records anywhere.
fn carry(from: &mut Tls, to: &mut Tls) -> Result<Vec<u8>, TlsError> {
    let mut plaintext = Vec::new();
    for piece in mem::take(from.output()).chunks(7) {
        to.receive(piece, &mut plaintext)?;
    }
    Ok(plaintext)
}

fn connected() -> (Tls, Tls) {
    let (mut client, mut server) = pair(SslVerifyMode::NONE);
    for _ in 0..2 {
        assert!(!server.is_established());
        carry(&mut client, &mut server).unwrap();
        carry(&mut server, &mut client).unwrap();
    }
    assert!(client.is_established() && server.is_established());
    (client, server)
}

fn record_lengths(mut wire: &[u8]) -> Vec<usize> {
    let mut lengths = Vec::new();
    while let [_, _, _, high, low, rest @ ..] = wire {
        lengths.push(usize::from(u16::from_be_bytes([*high, *low])));
        wire = &rest[lengths[lengths.len() - 1]..];
    }
    lengths
}

#[test]
fn data_and_the_close_arrive_however_the_wire_is_cut() {
    let (mut client, mut server) = connected();
    let data: Vec<u8> = (0..40_000u32).map(|i| (i % 251) as u8).collect();
    client.write(&data).unwrap();
    assert!(!server.peer_closed());
    client.close();
    assert_eq!(carry(&mut client, &mut server).unwrap(), data);
    assert!(server.peer_closed());
}

#[test]
fn the_key_is_updated_before_it_wears_out() {
    let (mut client, mut server) = connected();
    client.records_under_key = RECORDS_PER_KEY - 1;
    for text in [b"a", b"b", b"c"] {
        client.write(text).unwrap();
    }
    // A content type and a tag come on top of one byte of data, or five of KeyUpdate.
    assert_eq!(record_lengths(client.output()), [18, 22, 18, 18]);
    assert_eq!(carry(&mut client, &mut server).unwrap(), b"abc");
}

#[test]
fn an_altered_record_is_refused() {
    let (mut client, mut server) = connected();
    client.write(b"hello").unwrap();
    client.output()[6] ^= 1;
    assert!(matches!(
        carry(&mut client, &mut server),
        Err(TlsError::Protocol(_))
    ));
}

#[test]
fn an_untrusted_certificate_is_named_as_the_cause() {
    let (mut client, mut server) = pair(SslVerifyMode::PEER);
    carry(&mut client, &mut server).unwrap();
    assert!(matches!(
        carry(&mut server, &mut client),
        Err(TlsError::Certificate(_))
    ));
}
