//! Handshakes that no server made.

use anyhow::{Context, Result, bail};
use veilgate_statements::opening::OpeningWitness;
use veilgate_tls::hello::{ClientHello, FINISHED, SERVER_HELLO};
use veilgate_tls::schedule::{finished_mac, handshake_traffic_secret};
use veilgate_tls::{
    ContentType, HEADER_LEN, Hellos, InnerPlaintext, Observed, Observer, Side, TrafficKeys, record,
};

use crate::connection::Connection;

fn invented_secret(hellos: &Hellos) -> Vec<u8> {
    vec![0x42; hellos.suite.hash_len()]
}

fn handshake_keys(hellos: &Hellos, side: Side, handshake_secret: &[u8]) -> TrafficKeys {
    TrafficKeys::new(
        hellos.suite,
        &handshake_traffic_secret(hellos.suite, side, handshake_secret, &hellos.hash),
    )
}

fn blank_finished(hellos: &Hellos) -> InnerPlaintext {
    let len = hellos.suite.hash_len();
    InnerPlaintext::new(
        ContentType::Handshake,
        &[vec![FINISHED, 0, 0, len as u8], vec![0; len]].concat(),
    )
}

/// Seals a server's flight under the invented secret, with a Finished that is right for it.
fn seal_flight(hellos: &Hellos, mut flight: Vec<InnerPlaintext>) -> Result<Vec<Vec<u8>>> {
    let (suite, secret) = (hellos.suite, invented_secret(hellos));
    let mut transcript = hellos.transcript.clone();
    transcript.extend(flight.iter().flat_map(|inner| &inner.content));
    transcript.truncate(transcript.len() - 4 - suite.hash_len());
    let traffic_secret = handshake_traffic_secret(suite, Side::Server, &secret, &hellos.hash);
    let mac = finished_mac(suite, &traffic_secret, &suite.hash(&transcript));
    let last = &mut flight.last_mut().context("an empty flight")?.content;
    last.splice(last.len() - mac.len().., mac.iter().copied());

    let keys = handshake_keys(hellos, Side::Server, &secret);
    (0..)
        .zip(&flight)
        .map(|(number, inner)| Ok(keys.seal(number, inner)?))
        .collect()
}

/// A witness that is right about the server's flight in everything but the handshake secret.
pub fn witness_with_wrong_key(connection: &Connection) -> Result<OpeningWitness> {
    let hellos = &connection.hellos;
    let keys = handshake_keys(hellos, Side::Server, &connection.handshake_secret);
    let records = (0..).zip(&connection.stream.get_ref().server_flight);
    let flight = records
        .map(|(number, record)| keys.open(number, record))
        .collect::<Result<_, _>>()?;
    Ok(OpeningWitness::new(
        hellos,
        &invented_secret(hellos),
        &seal_flight(hellos, flight)?,
    )?)
}

/// A client's Finished under the true handshake key, to end its flight as it now stands.
pub fn decoy_finished(connection: &Connection) -> Result<Vec<u8>> {
    let number = connection.stream.get_ref().client_flight.len();
    let keys = handshake_keys(
        &connection.hellos,
        Side::Client,
        &connection.handshake_secret,
    );
    Ok(keys.seal(number as u64, &blank_finished(&connection.hellos))?)
}

/// All that a server might send in answer to a ClientHello record, and the hellos that result.
pub fn server_flight(client_hello: &[u8]) -> Result<(Hellos, Vec<u8>)> {
    let ClientHello { session_id, suites } = ClientHello::parse(&client_hello[HEADER_LEN..])?;
    let suite = suites
        .first()
        .context("no suite on offer")?
        .id()
        .to_be_bytes();
    let only_tls_1_3 = [0, 0, 6, 0, 43, 0, 2, 3, 4];
    let body = [
        &[3, 3][..],
        &[7; 32],
        &[session_id.len() as u8],
        &session_id,
        &suite,
        &only_tls_1_3,
    ]
    .concat();
    let message = [vec![SERVER_HELLO, 0, 0, body.len() as u8], body].concat();
    let server_hello = record::frame(ContentType::Handshake, &message);

    let mut observer = Observer::new();
    observer.observe(Side::Client, client_hello)?;
    let Observed::Hellos(hellos) = observer.observe(Side::Server, &server_hello)? else {
        bail!("the forged ServerHello is incomplete");
    };
    let no_extensions = InnerPlaintext::new(ContentType::Handshake, &[8, 0, 0, 2, 0, 0]);
    let flight = seal_flight(&hellos, vec![no_extensions, blank_finished(&hellos)])?;
    Ok((hellos, [server_hello, flight.concat()].concat()))
}
