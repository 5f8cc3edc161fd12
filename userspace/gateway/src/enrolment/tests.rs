use std::os::unix::fs::PermissionsExt;
use std::thread;

use tempfile::{TempDir, tempdir};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

fn at(hours: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + hours * HOUR
}

fn key(number: u8) -> Fingerprint {
    serde_json::from_value(format!("{number:064x}").into()).unwrap()
}

fn gateway(uses: u32) -> (TempDir, Enrolments, Secret) {
    let directory = tempdir().unwrap();
    // Opened first: the daemon must notice tokens that are made while it runs.
    let enrolments = Enrolments::open(directory.path()).unwrap();
    let token = issue_token(directory.path(), uses, HOUR, at(1)).unwrap();
    (directory, enrolments, token.secret)
}

#[test]
fn a_token_enrols_as_many_keys_as_it_has_uses() {
    let (_directory, mut enrolments, secret) = gateway(2);
    let mut offer = |number| enrolments.check(key(number), Some(&secret), at(1)).unwrap();
    assert_eq!(offer(1), Standing::NewlyEnrolled);
    assert_eq!(offer(1), Standing::Known);
    assert_eq!(offer(2), Standing::NewlyEnrolled);
    assert_eq!(offer(3), Standing::BadToken);
}

#[test]
fn a_wrong_missing_or_expired_secret_enrols_nobody() {
    let (_directory, mut enrolments, secret) = gateway(1);
    let wrong = Secret::random().unwrap();
    assert_eq!(
        enrolments.check(key(1), Some(&wrong), at(1)).unwrap(),
        Standing::BadToken
    );
    assert_eq!(
        enrolments.check(key(1), Some(&secret), at(2)).unwrap(),
        Standing::BadToken
    );
    assert_eq!(
        enrolments.check(key(1), None, at(1)).unwrap(),
        Standing::Unknown
    );
}

#[test]
fn enrolment_and_the_spent_token_survive_a_restart() {
    let (directory, mut enrolments, secret) = gateway(1);
    enrolments.check(key(1), Some(&secret), at(1)).unwrap();
    let mut restarted = Enrolments::open(directory.path()).unwrap();
    assert_eq!(
        restarted.check(key(1), None, at(9)).unwrap(),
        Standing::Known
    );
    assert_eq!(
        restarted.check(key(2), Some(&secret), at(1)).unwrap(),
        Standing::BadToken
    );
}

#[test]
fn the_file_is_private_and_holds_no_secret() {
    let directory = tempdir().unwrap();
    let token = issue_token(directory.path(), 1, HOUR, at(1))
        .unwrap()
        .to_string();
    let path = directory.path().join(FILE);
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert!(
        !fs::read_to_string(path)
            .unwrap()
            .contains(token.rsplit('_').next().unwrap())
    );
}

#[test]
fn tokens_made_at_the_same_time_all_work() {
    let directory = tempdir().unwrap();
    let issue = || issue_token(directory.path(), 1, HOUR, at(1)).unwrap();
    let tokens = thread::scope(|scope| {
        [(); 8]
            .map(|()| scope.spawn(issue))
            .map(|thread| thread.join().unwrap())
    });
    let mut enrolments = Enrolments::open(directory.path()).unwrap();
    for (number, token) in (0..).zip(&tokens) {
        assert_eq!(token.gateway, tokens[0].gateway);
        let standing = enrolments.check(key(number), Some(&token.secret), at(1));
        assert_eq!(standing.unwrap(), Standing::NewlyEnrolled);
    }
}

#[test]
fn a_damaged_file_admits_nobody() {
    let (directory, mut enrolments, secret) = gateway(1);
    enrolments.check(key(1), Some(&secret), at(1)).unwrap();
    assert_eq!(
        enrolments.check(key(1), None, at(1)).unwrap(),
        Standing::Known
    );
    fs::write(directory.path().join(FILE), "version = 1\nagents = 7\n").unwrap();
    let error = enrolments
        .check(key(1), None, at(1))
        .unwrap_err()
        .to_string();
    assert!(error.contains("damaged near line 2"), "{error}");
}

#[test]
fn expired_tokens_do_not_count_towards_the_limit() {
    let directory = tempdir().unwrap();
    let hash = Secret::random().unwrap().hash();
    let tokens = (0..MAX_TOKENS)
        .map(|_| Token {
            hash,
            uses_left: 1,
            expires: seconds(at(2)),
        })
        .collect();
    let full = Register {
        tokens,
        ..Register::default()
    };
    StateDir::open(directory.path())
        .unwrap()
        .save(FILE, &full)
        .unwrap();
    let refused = issue_token(directory.path(), 1, HOUR, at(1));
    assert!(matches!(refused, Err(EnrolmentError::TooManyTokens)));
    issue_token(directory.path(), 1, HOUR, at(2)).unwrap();
}

#[test]
fn version_1_is_read() {
    let directory = tempdir().unwrap();
    // The hash is that of sixteen zero bytes.
    let file = r#"version = 1

[[tokens]]
hash = "374708fff7719dd5979ec875d56cd2286f6d3cf7ec317a3b25632aab28ec37bb"
uses_left = 1
expires = 7200

[agents.0000000000000000000000000000000000000000000000000000000000000001]
enrolled = 3600
"#;
    fs::write(directory.path().join(FILE), file).unwrap();
    let token: EnrolmentToken = format!("vg1_{:064}_{:032}", 0, 0).parse().unwrap();
    let mut enrolments = Enrolments::open(directory.path()).unwrap();
    assert_eq!(
        enrolments.check(key(1), None, at(1)).unwrap(),
        Standing::Known
    );
    assert_eq!(
        enrolments
            .check(key(2), Some(&token.secret), at(1))
            .unwrap(),
        Standing::NewlyEnrolled
    );
}
