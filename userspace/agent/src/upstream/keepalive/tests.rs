use super::*;

const SECOND: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq)]
struct Outcome {
    probes: u32,
    reopenings: u32,
    closed_after: u64,
}

/// Plays five idle minutes against a resolver that closes after `tolerated` silent seconds.
fn idle(limit: &mut IdleLimit, tolerated: u32) -> Outcome {
    let start = Instant::now();
    let period = IdlePeriod {
        start,
        length: 300 * SECOND,
    };
    let mut connection = Keepalive::new(start);
    let (mut probes, mut reopenings) = (0, 0);
    let end = loop {
        let (at, due) = connection.next(limit, period, PATIENCE).unwrap();
        let cut = connection.heard + tolerated * SECOND;
        if cut <= at {
            connection.lost(limit, cut);
            if cut >= period.end() {
                break cut;
            }
            reopenings += 1;
            connection = Keepalive::new(cut);
        } else if due == Due::Probe {
            probes += 1;
            connection.sent(true, at);
            connection.heard(at);
        } else {
            assert_eq!(due, Due::Close);
            connection.closed(limit, at);
            break at;
        }
    };
    Outcome {
        probes,
        reopenings,
        closed_after: (end - start).as_secs(),
    }
}

fn outcome(probes: u32, reopenings: u32, closed_after: u64) -> Outcome {
    Outcome {
        probes,
        reopenings,
        closed_after,
    }
}

#[test]
fn a_ten_second_resolver_never_gets_to_close_early() {
    let mut limit = IdleLimit::default();
    assert_eq!(idle(&mut limit, 10), outcome(37, 0, 306));
    assert_eq!(idle(&mut limit, 10), outcome(37, 0, 306));
}

#[test]
fn a_longer_limit_is_learnt_without_losing_the_connection() {
    let mut limit = IdleLimit::default();
    assert_eq!(idle(&mut limit, 30), outcome(37, 0, 326));
    assert_eq!(idle(&mut limit, 30), outcome(12, 0, 318));

    let mut limit = IdleLimit::default();
    assert_eq!(idle(&mut limit, 3600), outcome(37, 0, 360));
    assert_eq!(idle(&mut limit, 3600), outcome(5, 0, 360));
}

#[test]
fn a_shorter_limit_is_learnt_from_two_closes() {
    let mut limit = IdleLimit::default();
    assert_eq!(idle(&mut limit, 5).reopenings, 2);
    assert_eq!(idle(&mut limit, 5).reopenings, 0);
}

#[test]
fn an_announced_limit_is_used_at_once_but_not_blindly() {
    let mut limit = IdleLimit::default();
    limit.announce(120 * SECOND);
    assert_eq!(idle(&mut limit, 120), outcome(3, 0, 300));
    assert_eq!(idle(&mut limit, 20).reopenings, 2);
    limit.announce(120 * SECOND);
    assert_eq!(idle(&mut limit, 20).reopenings, 0);
}

#[test]
fn an_announced_zero_closes_at_once() {
    let mut limit = IdleLimit::default();
    limit.announce(Duration::ZERO);
    assert_eq!(idle(&mut limit, 10), outcome(0, 0, 0));
}

#[test]
fn restarts_are_not_taken_for_a_short_limit() {
    let (mut limit, start) = (IdleLimit::default(), Instant::now());
    let mut connection = Keepalive::new(start);
    connection.sent(true, start + 8 * SECOND);
    connection.heard(start + 8 * SECOND);
    for _ in 0..3 {
        connection.lost(&mut limit, start + 11 * SECOND);
    }
    assert_eq!(limit.get(), ASSUMED_LIMIT);
}

#[test]
fn a_slow_answer_is_met_with_a_probe_and_only_its_silence_is_fatal() {
    let (limit, start) = (IdleLimit::default(), Instant::now());
    let period = IdlePeriod {
        start,
        length: 300 * SECOND,
    };
    let mut connection = Keepalive::new(start);
    let next = |connection: &Keepalive| {
        let (at, due) = connection.next(&limit, period, PATIENCE)?;
        Some(((at - start).as_secs(), due))
    };
    connection.sent(false, start);
    assert_eq!(next(&connection), None);
    connection.proved(start + 5 * SECOND);
    connection.sent(false, start + 6 * SECOND);
    connection.proved(start + 6 * SECOND);
    assert_eq!(next(&connection), Some((6, Due::Probe)));
    connection.probe_requested();
    assert_eq!(next(&connection), Some((9, Due::Dead)));
    connection.sent(true, start + 6 * SECOND);
    connection.proved(start + 6 * SECOND);
    assert_eq!(next(&connection), Some((8, Due::Dead)));
    connection.heard(start + 7 * SECOND);
    assert_eq!(next(&connection), Some((15, Due::Probe)));
}
