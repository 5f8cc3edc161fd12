//! What is kept on disk or in a configuration: identities and tokens.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::tempdir;
use veilgate_protocol::store::StoreError;
use veilgate_protocol::{EnrolmentToken, Identity, TokenError};

/// The first test key of RFC 8032, and the start of the hash of its public key in DER.
const SEED: &str = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
const FINGERPRINT: &str = "06e3fd8fda29bb60";

fn load(file: &str) -> Result<Identity, StoreError> {
    let directory = tempdir().unwrap();
    let path = directory.path().join("identity.toml");
    fs::write(&path, file).unwrap();
    let identity = Identity::load_or_create(directory.path());
    assert_eq!(
        fs::read_to_string(path).unwrap(),
        file,
        "the file was replaced"
    );
    identity
}

#[test]
fn version_1_is_read_even_after_an_editor_has_saved_it() {
    let file = format!("version = 1\n\ned25519_seed = \"{SEED}\"\n");
    for file in [format!("\u{feff}{}", file.replace('\n', "\r\n")), file] {
        assert_eq!(load(&file).unwrap().fingerprint().to_string(), FINGERPRINT);
    }
}

#[test]
fn a_later_version_is_refused_as_such() {
    assert!(matches!(
        load("version = 2\nkey = []\n"),
        Err(StoreError::Version { found: 2, .. })
    ));
}

#[test]
fn a_damaged_file_is_refused_without_being_quoted() {
    for file in [
        String::new(),
        format!("version = 1\ned25519_seed = \"{SEED}"),
    ] {
        let message = load(&file).err().unwrap().to_string();
        assert!(
            message.contains("damaged") && !message.contains(&SEED[..8]),
            "{message}"
        );
    }
}

#[test]
fn an_identity_is_made_once_and_kept_private() {
    let parent = tempdir().unwrap();
    let directory = parent.path().join("state");
    let [first, second] =
        [(); 2].map(|()| Identity::load_or_create(&directory).unwrap().fingerprint());
    assert_eq!(first, second);
    assert_ne!(
        first,
        Identity::load_or_create(parent.path())
            .unwrap()
            .fingerprint()
    );
    let modes = [directory.join("identity.toml"), directory]
        .map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o700]);
}

#[test]
fn a_token_survives_being_pasted_but_not_being_cut() {
    let text = format!("vg1_{}_{}", "ab".repeat(32), "cd".repeat(16));
    let token: EnrolmentToken = format!(" {}\r\n", text.to_uppercase()).parse().unwrap();
    assert_eq!(token.to_string(), text);
    assert!(format!("{token:?}").contains("Secret(..)"));
    for bad in [
        "",
        &text[1..],
        &text[..text.len() - 2],
        &format!("{text}00"),
        &text.replace('c', "é"),
    ] {
        assert_eq!(bad.parse::<EnrolmentToken>().unwrap_err(), TokenError);
    }
}
