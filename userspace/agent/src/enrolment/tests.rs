use std::fs;

use tempfile::tempdir;

use super::*;

fn token(gateway: u8, secret: u8) -> String {
    format!("vg1_{gateway:064x}_{secret:032x}")
}

fn would_send_secret(state_dir: &Path, token: Option<&str>) -> bool {
    Enrolment::open(state_dir, token)
        .unwrap()
        .hello()
        .secret
        .is_some()
}

#[test]
fn a_token_is_offered_until_it_has_worked_and_the_key_stays() {
    let (state, token) = (tempdir().unwrap(), token(1, 1));
    let key = Enrolment::open(state.path(), Some(&token)).unwrap().key();
    assert!(matches!(
        Enrolment::open(state.path(), None),
        Err(EnrolmentError::NoToken(_))
    ));

    let mut enrolment = Enrolment::open(state.path(), Some(&token)).unwrap();
    assert_eq!(enrolment.key(), key);
    assert!(enrolment.hello().secret.is_some());
    enrolment.welcomed().unwrap();
    assert!(enrolment.hello().secret.is_none());
    assert!(!would_send_secret(state.path(), Some(&token)));
}

#[test]
fn version_1_is_read() {
    let state = tempdir().unwrap();
    // The hash is that of sixteen zero bytes.
    let file = r#"version = 1

gateway_key = "0000000000000000000000000000000000000000000000000000000000000001"
token_hash = "374708fff7719dd5979ec875d56cd2286f6d3cf7ec317a3b25632aab28ec37bb"
"#;
    fs::write(state.path().join(FILE), file).unwrap();
    assert!(!would_send_secret(state.path(), None));
    assert!(!would_send_secret(state.path(), Some(&token(1, 0))));
    assert!(would_send_secret(state.path(), Some(&token(1, 1))));
    assert!(would_send_secret(state.path(), Some(&token(2, 0))));
}
