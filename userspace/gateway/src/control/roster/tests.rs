use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn key(number: usize) -> Fingerprint {
    serde_json::from_value(format!("{number:064x}").into()).unwrap()
}

/// Starts a session that fails a check, and returns how long its key is then barred.
fn fail(roster: &mut Roster, now: Instant) -> Duration {
    let (session, _) = roster.admit(key(1), now).unwrap();
    assert_eq!(roster.ended(key(1), session, true, now), None);
    match roster.admit(key(1), now) {
        Err(Refusal::TooSoon { milliseconds }) => Duration::from_millis(milliseconds.into()),
        other => panic!("not barred: {other:?}"),
    }
}

#[test]
fn a_keys_newer_session_replaces_its_older() {
    let (mut roster, now) = (Roster::new(2), Instant::now());
    let (first, _) = roster.admit(key(1), now).unwrap();
    let (second, replaced) = roster.admit(key(1), now).unwrap();
    assert_eq!(replaced, Some(first));
    roster.ended(key(1), first, false, now);
    assert_eq!(roster.sessions(), 1);
    assert_eq!(roster.admit(key(1), now).unwrap().1, Some(second));
}

#[test]
fn each_failed_check_doubles_the_wait_until_it_is_forgiven() {
    let (mut roster, mut now) = (Roster::new(1), Instant::now());
    for seconds in [1, 2, 4, 8, 16, 32, 60, 60] {
        let wait = fail(&mut roster, now);
        assert_eq!(wait.as_secs(), seconds);
        assert!(roster.admit(key(2), now).is_ok());
        now += wait;
    }
    assert_eq!(fail(&mut roster, now + FORGIVEN_AFTER).as_secs(), 1);
}

#[test]
fn connecting_before_the_check_fails_does_not_avoid_the_wait() {
    let (mut roster, now) = (Roster::new(2), Instant::now());
    let (first, _) = roster.admit(key(1), now).unwrap();
    let (second, _) = roster.admit(key(1), now).unwrap();
    assert_eq!(roster.ended(key(1), first, true, now), Some(second));
    assert!(roster.admit(key(1), now).is_err());
}

#[test]
fn a_key_cannot_start_sessions_without_end() {
    let (mut roster, now) = (Roster::new(1), Instant::now());
    let admitted = |roster: &mut Roster, now| {
        (0..100)
            .filter(|_| roster.admit(key(1), now).is_ok())
            .count()
    };
    assert_eq!(admitted(&mut roster, now), 10);
    assert_eq!(admitted(&mut roster, now + 3 * SECOND), 3);
    assert_eq!(admitted(&mut roster, now + 1000 * SECOND), 10);
}

#[test]
fn sessions_are_spread_evenly_and_bounded() {
    let (mut roster, now) = (Roster::new(4), Instant::now());
    for number in 0..MAX_SESSIONS {
        roster.admit(key(number), now).unwrap();
    }
    assert_eq!(roster.loads, [MAX_SESSIONS / 4; 4]);
    assert_eq!(roster.admit(key(MAX_SESSIONS), now), Err(Refusal::Busy));
    assert!(roster.admit(key(0), now).is_ok());
}
