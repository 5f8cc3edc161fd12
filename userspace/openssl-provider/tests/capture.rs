//! Real OpenSSL handshakes, checked against OpenSSL's own key log.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread;

use openssl::ec::{EcGroup, EcKey};
use openssl::hash::{MessageDigest, hash};
use openssl::nid::Nid;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::ssl::{Ssl, SslContext, SslMethod};
use openssl::{asn1::Asn1Time, x509::X509};
use veilgate_openssl_provider::{Capture, client_context};

/// A socket that remembers what crossed it.
#[derive(Debug)]
struct Tap {
    socket: UnixStream,
    sent: Vec<u8>,
    received: Vec<u8>,
}

impl Read for Tap {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.socket.read(buffer)?;
        self.received.extend(&buffer[..count]);
        Ok(count)
    }
}

impl Write for Tap {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sent.extend(bytes);
        self.socket.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn server_context() -> SslContext {
    let group = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap();
    let key = PKey::from_ec_key(EcKey::generate(&group).unwrap()).unwrap();
    let today = Asn1Time::days_from_now(0).unwrap();
    let mut certificate = X509::builder().unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate.set_not_before(&today).unwrap();
    certificate.set_not_after(&today).unwrap();
    certificate.sign(&key, MessageDigest::sha256()).unwrap();
    let mut context = SslContext::builder(SslMethod::tls_server()).unwrap();
    context.set_private_key(&key).unwrap();
    context.set_certificate(&certificate.build()).unwrap();
    context
        .set_ciphersuites("TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384")
        .unwrap();
    context.build()
}

fn first_record_body(stream: &[u8]) -> &[u8] {
    &stream[5..][..usize::from(u16::from_be_bytes([stream[3], stream[4]]))]
}

/// Returns the hello hash and the logged server handshake traffic secret, in hex.
fn handshake(suite: &str, digest: MessageDigest) -> (Vec<u8>, String) {
    let mut context = client_context().unwrap();
    context.set_ciphersuites(suite).unwrap();
    let (log, lines) = mpsc::channel();
    context.set_keylog_callback(move |_, line| log.send(line.to_owned()).unwrap());

    let (socket, far_end) = UnixStream::pair().unwrap();
    let server = thread::spawn(|| Ssl::new(&server_context()).unwrap().accept(far_end));
    let tap = Tap {
        socket,
        sent: Vec::new(),
        received: Vec::new(),
    };
    let client = Ssl::new(&context.build()).unwrap().connect(tap).unwrap();
    server.join().unwrap().unwrap();

    let tap = client.get_ref();
    let hellos = [&tap.sent, &tap.received].map(|stream| first_record_body(stream));
    let line = lines
        .try_iter()
        .find(|line| line.starts_with("SERVER_HANDSHAKE_TRAFFIC_SECRET"))
        .unwrap();
    let logged = line.rsplit(' ').next().unwrap().to_owned();
    (hash(digest, &hellos.concat()).unwrap().to_vec(), logged)
}

fn server_traffic_secret(digest: MessageDigest, secret: &[u8], hello_hash: &[u8]) -> String {
    let size = hello_hash.len() as u8;
    let info = [
        &[0, size, 18],
        &b"tls13 s hs traffic"[..],
        &[size],
        hello_hash,
        &[1],
    ]
    .concat();
    let key = PKey::hmac(secret).unwrap();
    let mut hmac = Signer::new(digest, &key).unwrap();
    let output = hmac.sign_oneshot_to_vec(&info).unwrap();
    output.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn the_captured_secret_derives_the_logged_traffic_secret() {
    for (suite, digest) in [
        ("TLS_AES_128_GCM_SHA256", MessageDigest::sha256()),
        ("TLS_AES_256_GCM_SHA384", MessageDigest::sha384()),
    ] {
        let mut capture = Capture::default();
        let (hello_hash, logged) = capture.during(|| handshake(suite, digest));
        let secret = capture.take(&hello_hash).unwrap();
        assert_eq!(server_traffic_secret(digest, &secret, &hello_hash), logged);
        assert!(capture.take(&hello_hash).is_none());
    }
}

#[test]
fn a_handshake_outside_the_capture_is_not_kept() {
    let connect = || handshake("TLS_AES_128_GCM_SHA256", MessageDigest::sha256()).0;
    let mut capture = Capture::default();
    let before = connect();
    let inside = capture.during(connect);
    let after = connect();
    capture.during(|| ());
    assert!(capture.take(&before).is_none());
    assert!(capture.take(&after).is_none());
    assert!(capture.take(&inside).is_some());
}
