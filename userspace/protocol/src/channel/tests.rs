use std::mem;

use super::*;
use crate::{Refusal, Secret, ToGateway, prove};

fn identity() -> Identity {
    Identity::load_or_create(tempfile::tempdir().unwrap().path()).unwrap()
}

fn carry(from: &mut Channel, to: &mut Channel) -> Result<(), ChannelError> {
    to.receive(&mem::take(from.output()))
}

fn shake_hands(agent: &mut Channel, gateway: &mut Channel) -> Result<(), ChannelError> {
    carry(agent, gateway)?;
    carry(gateway, agent)?;
    carry(agent, gateway)
}

fn ends(agent: &Identity, pinned: &Identity, gateway: &Identity) -> (Channel, Channel) {
    let connector = Connector::new(agent, pinned.fingerprint()).unwrap();
    (
        connector.connect().unwrap(),
        Acceptor::new(gateway).unwrap().accept().unwrap(),
    )
}

fn connected() -> (Channel, Channel) {
    let key = identity();
    let (mut agent, mut gateway) = ends(&identity(), &key, &key);
    shake_hands(&mut agent, &mut gateway).unwrap();
    (agent, gateway)
}

/// The gateway's end, after the agent has sent these bytes inside TLS.
fn gateway_given(plaintext: &[u8]) -> Channel {
    let (mut agent, mut gateway) = connected();
    agent.tls.write(plaintext).unwrap();
    carry(&mut agent, &mut gateway).unwrap();
    gateway
}

#[test]
fn each_end_learns_the_others_key_and_a_session_id_of_this_connection_alone() {
    let (agent_key, gateway_key) = (identity(), identity());
    let [first, second] = [(); 2].map(|()| {
        let (mut agent, mut gateway) = ends(&agent_key, &gateway_key, &gateway_key);
        assert_eq!(gateway.peer(), None);
        shake_hands(&mut agent, &mut gateway).unwrap();
        assert_eq!(gateway.peer(), Some(agent_key.fingerprint()));
        assert_eq!(agent.session_id().unwrap(), gateway.session_id().unwrap());
        agent.session_id().unwrap()
    });
    assert_ne!(first, second);
}

#[test]
fn a_gateway_with_another_key_learns_nothing_of_the_agent() {
    let (mut agent, mut impostor) = ends(&identity(), &identity(), &identity());
    assert!(matches!(
        shake_hands(&mut agent, &mut impostor),
        Err(ChannelError::WrongKey)
    ));
    assert!(!agent.is_established());
    assert!(carry(&mut agent, &mut impostor).is_err());
    assert!(impostor.tls.ssl().peer_certificate().is_none());
}

#[test]
fn showing_the_pinned_certificate_beside_ones_own_does_not_help() {
    let pinned = identity();
    let mut context = context(&identity()).unwrap();
    context
        .add_extra_chain_cert(pinned.certificate().clone())
        .unwrap();
    let mut impostor = Acceptor(context.build()).accept().unwrap();
    let (mut agent, _) = ends(&identity(), &pinned, &pinned);
    assert!(matches!(
        shake_hands(&mut agent, &mut impostor),
        Err(ChannelError::WrongKey)
    ));
}

#[test]
fn a_client_without_a_key_is_refused() {
    let mut keyless = Connector(SslContext::builder(SslMethod::tls()).unwrap().build())
        .connect()
        .unwrap();
    let mut gateway = Acceptor::new(&identity()).unwrap().accept().unwrap();
    assert!(shake_hands(&mut keyless, &mut gateway).is_err());
    assert_eq!(gateway.peer(), None);
}

#[test]
fn messages_arrive_whole_and_in_order_however_the_wire_is_cut() {
    let (mut agent, mut gateway) = connected();
    let sent = [0, 1, 150_000, 3, MAX_MESSAGE - 16]
        .map(|length| ToGateway::Prove(prove::ToGateway::Engine(vec![7; length])));
    sent.iter().for_each(|message| agent.send(message).unwrap());
    let mut received: Vec<ToGateway> = Vec::new();
    for piece in agent.output().chunks(1013) {
        gateway.receive(piece).unwrap();
        while let Some(message) = gateway.message().unwrap() {
            received.push(message);
        }
    }
    assert!(received == sent);
}

#[test]
fn an_oversized_message_is_refused_on_its_header() {
    let header = |length: usize| (length as u32).to_be_bytes();
    assert!(matches!(
        gateway_given(&header(MAX_GREETING)).hello(),
        Ok(None)
    ));
    assert!(matches!(
        gateway_given(&header(MAX_GREETING + 1)).hello(),
        Err(ChannelError::TooLarge { .. })
    ));
    assert!(matches!(
        gateway_given(&header(MAX_MESSAGE)).message::<ToGateway>(),
        Ok(None)
    ));
    assert!(matches!(
        gateway_given(&header(MAX_MESSAGE + 1)).message::<ToGateway>(),
        Err(ChannelError::TooLarge { .. })
    ));
    let too_large = ToGateway::Prove(prove::ToGateway::Engine(vec![0; MAX_MESSAGE]));
    assert!(matches!(
        connected().0.send(&too_large),
        Err(ChannelError::TooLarge { .. })
    ));
}

#[test]
fn malformed_messages_are_refused() {
    let empty = [0, 0, 0, 0].as_slice();
    let unknown_kind = &[0, 0, 0, 1, 99];
    let length_past_the_end = &[0, 0, 0, 8, 0, 3, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f];
    let trailing_byte = &[0, 0, 0, 4, 0, 3, 0, 0];
    assert!(matches!(
        gateway_given(&[0, 0, 0, 3, 0, 3, 0]).message::<ToGateway>(),
        Ok(Some(_))
    ));
    for frame in [empty, unknown_kind, length_past_the_end, trailing_byte] {
        assert!(
            matches!(
                gateway_given(frame).message::<ToGateway>(),
                Err(ChannelError::Malformed)
            ),
            "{frame:?}"
        );
    }
}

#[test]
fn nothing_may_follow_a_hello_before_its_answer() {
    assert!(matches!(
        gateway_given(&[0, 0, 0, 2, VERSION as u8, 0]).hello(),
        Ok(Some(_))
    ));
    assert!(matches!(
        gateway_given(&[0, 0, 0, 2, VERSION as u8, 0, 0]).hello(),
        Err(ChannelError::Malformed)
    ));
}

#[test]
fn a_hello_carries_its_secret() {
    let (mut agent, mut gateway) = connected();
    let secret = Secret::random().unwrap();
    agent
        .send(&Hello {
            version: VERSION,
            secret: Some(secret.clone()),
        })
        .unwrap();
    carry(&mut agent, &mut gateway).unwrap();
    assert_eq!(
        gateway.hello().unwrap().unwrap().secret.unwrap().hash(),
        secret.hash()
    );
}

#[test]
fn another_version_is_recognised_and_told_so_whatever_else_has_changed() {
    let hello = gateway_given(&[0, 0, 0, 4, 99, 0xde, 0xad, 0xff]).hello();
    assert!(matches!(hello, Err(ChannelError::Version(99))));
    let mut frame = Vec::new();
    frames::encode(
        &Answer::Refused(Refusal::Version {
            gateway: 1,
            agent: 99,
        }),
        &mut frame,
    )
    .unwrap();
    assert_eq!(frame, [0, 0, 0, 4, 0, 0, 1, 99]);
}
