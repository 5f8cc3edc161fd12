use std::fs;

use openssl::pkey::PKey;
use tempfile::NamedTempFile;
use veilgate_agent::prove::{Error, Prover};
use veilgate_gateway::prove::{Policies, Shared};
use veilgate_policy::{Lists, Mode, Rule};
use veilgate_protocol::prove::ToAgent;
use veilgate_protocol::{Published, Publisher, Signature};

use crate::rig::{RESOLVER, Rig, wire_name};

/// A private key in PEM format.
fn new_key() -> String {
    let key = PKey::generate_ed25519().unwrap();
    String::from_utf8(key.private_key_to_pem_pkcs8().unwrap()).unwrap()
}

fn public(key: &str) -> Publisher {
    Signature::new(key, b"").unwrap().signer().unwrap()
}

/// A rule for everybody, its signature, and the file that holds it.
fn signed(rig: &Rig, key: &str, blocklist: &str) -> (Rule, Signature, NamedTempFile) {
    let mut rule = rig.rule("all", "0.0.0.0/0", blocklist);
    let Mode::Prove {
        lists,
        signature: path,
        ..
    } = &mut rule.mode
    else {
        unreachable!()
    };
    let names = Published::new(Lists::load(lists).unwrap()).unwrap();
    let signature = Signature::new(key, &names.encoded).unwrap();
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, signature.to_file()).unwrap();
    *path = Some(file.path().into());
    (rule, signature, file)
}

fn publish(rig: &mut Rig, key: &str, blocklist: &str) -> Signature {
    let (rule, signature, _file) = signed(rig, key, blocklist);
    rig.reload(&[rule]);
    signature
}

/// An agent that demands `key`, under a signed policy that blocks `blocked.test`.
fn demanding(key: &str) -> (Rig, Signature) {
    let mut rig = Rig::unconnected(Shared::default());
    rig.prover = Prover::new(vec![RESOLVER], Some(public(key)));
    let signature = publish(&mut rig, key, "blocked.test");
    rig.start_session();
    assert!(rig.prover.is_ready(0));
    (rig, signature)
}

/// Why the agent refused a policy that blocks `probe.test`.
fn refusal(rig: &mut Rig) -> Error {
    let allows = |name| rig.prover.allows(0, &wire_name(name)).unwrap();
    assert!(allows("probe.test") && !allows("blocked.test"));
    assert!(!rig.prover.is_ready(0));
    rig.agent_error.take().unwrap()
}

fn offer_with(rig: &mut Rig, signature: Signature) {
    rig.tamper_down = Box::new(move |message| {
        if let ToAgent::Offers(offers) = message {
            offers.policies[0].as_mut().unwrap().signature = Some(signature);
        }
        true
    });
    rig.block("probe.test");
}

#[test]
fn signed_policies_are_taken_with_or_without_a_publisher_key() {
    let key = new_key();
    for mut rig in [demanding(&key).0, Rig::new()] {
        publish(&mut rig, &key, "other.test");
        let wire = rig.connect();
        assert!(rig.ask(wire, "blocked.test"));
    }
}

#[test]
fn an_unsigned_policy_is_refused_until_it_is_signed() {
    let key = new_key();
    let (mut rig, _) = demanding(&key);
    rig.block("probe.test");
    assert!(matches!(refusal(&mut rig), Error::Unsigned));
    publish(&mut rig, &key, "probe.test");
    rig.start_session();
    assert_eq!(rig.prover.allows(0, &wire_name("probe.test")), Some(false));
}

#[test]
fn another_publishers_policy_is_refused() {
    let (mut rig, _) = demanding(&new_key());
    publish(&mut rig, &new_key(), "probe.test");
    assert!(matches!(refusal(&mut rig), Error::OtherPublisher(_)));
}

#[test]
fn other_names_under_a_true_signature_are_refused() {
    let (mut rig, signature) = demanding(&new_key());
    offer_with(&mut rig, signature);
    assert!(matches!(refusal(&mut rig), Error::FalseSignature));
}

#[test]
fn a_signature_that_only_claims_the_publisher_is_refused() {
    let (mut rig, genuine) = demanding(&new_key());
    let own = signed(&rig, &new_key(), "probe.test").1.to_file();
    let publisher_line = |file: &str| file.lines().nth(1).unwrap().to_owned();
    let forged = own.replace(&publisher_line(&own), &publisher_line(&genuine.to_file()));
    offer_with(&mut rig, toml::from_str(&forged).unwrap());
    assert!(matches!(refusal(&mut rig), Error::FalseSignature));
}

#[test]
fn the_gateway_refuses_lists_that_have_changed_since_signing() {
    let rig = Rig::unconnected(Shared::default());
    let (rule, _, _file) = signed(&rig, &new_key(), "blocked.test");
    rig.rule("all", "0.0.0.0/0", "probe.test");
    let error = Policies::compile(&[rule], None).err().unwrap();
    assert!(error.to_string().contains("lists have changed"), "{error}");
}
