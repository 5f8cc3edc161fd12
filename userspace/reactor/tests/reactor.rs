//! The event loop against real sockets on loopback.

use std::collections::HashMap;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use veilgate_reactor::{DEFAULT_SEND_LIMIT, Event, Reactor, SendError, Signal, Token, mailbox};

const PATIENCE: Duration = Duration::from_secs(60);

fn next(reactor: &mut Reactor) -> Event {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(event) = reactor.next_event() {
            return event;
        }
        assert!(Instant::now() < deadline, "nothing happened");
        reactor.turn(Some(deadline)).unwrap();
    }
}

fn assert_quiet(reactor: &mut Reactor) {
    let timer = reactor.set_timer(Instant::now() + Duration::from_millis(20));
    let event = next(reactor);
    assert!(
        matches!(event, Event::Timer(due) if due == timer),
        "{event:?}"
    );
}

fn address(reactor: &Reactor, token: Token) -> SocketAddr {
    reactor
        .socket(token)
        .unwrap()
        .local_addr()
        .unwrap()
        .as_socket()
        .unwrap()
}

fn connection(reactor: &mut Reactor) -> (Token, TcpStream) {
    let listener = reactor
        .listen_tcp("127.0.0.1:0".parse().unwrap(), Some("lo"))
        .unwrap();
    let peer = TcpStream::connect(address(reactor, listener)).unwrap();
    peer.set_read_timeout(Some(PATIENCE)).unwrap();
    let Event::Accepted {
        stream, peer: from, ..
    } = next(reactor)
    else {
        panic!("not accepted")
    };
    assert_eq!(from, peer.local_addr().ok());
    assert!(reactor.socket(stream).unwrap().tcp_nodelay().unwrap());
    reactor.close(listener);
    (stream, peer)
}

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|i| (i % 251) as u8).collect()
}

#[test]
fn an_echo_with_backpressure_loses_and_reorders_nothing() {
    let mut reactor = Reactor::new().unwrap();
    let (stream, mut reader) = connection(&mut reactor);
    reactor
        .socket(stream)
        .unwrap()
        .set_send_buffer_size(32 << 10)
        .unwrap();
    let mut writer = reader.try_clone().unwrap();
    thread::spawn(move || {
        writer.write_all(&pattern(8 << 20)).unwrap();
        writer.shutdown(Shutdown::Write).unwrap();
    });
    let echoed = thread::spawn(move || {
        let mut echoed = Vec::new();
        reader.read_to_end(&mut echoed).map(|_| echoed)
    });
    loop {
        match next(&mut reactor) {
            Event::Received { data, .. } => {
                reactor.send_buffer(stream, &mut data.to_vec()).unwrap();
                reactor.set_paused(stream, reactor.unsent(stream) > 200_000);
            }
            Event::Drained(_) => reactor.set_paused(stream, false),
            Event::Ended(_) => break,
            other => panic!("{other:?}"),
        }
    }
    reactor.finish(stream);
    while !echoed.is_finished() {
        assert_quiet(&mut reactor);
    }
    assert!(echoed.join().unwrap().unwrap() == pattern(8 << 20));
}

#[test]
fn a_peer_that_does_not_read_fills_a_bounded_queue() {
    let mut reactor = Reactor::new().unwrap();
    let (stream, _peer) = connection(&mut reactor);
    let chunk = [0; 1 << 16];
    let refusal = (0..10_000).find_map(|_| {
        reactor.flush();
        reactor.send(stream, &chunk).err()
    });
    assert_eq!(refusal, Some(SendError::Full));
    assert!(reactor.unsent(stream) <= DEFAULT_SEND_LIMIT);
    reactor.close(stream);
    assert_eq!(reactor.send(stream, b"x"), Err(SendError::Closed));
    assert_quiet(&mut reactor);
}

#[test]
fn flush_sends_without_a_turn() {
    let mut reactor = Reactor::new().unwrap();
    let (stream, mut peer) = connection(&mut reactor);
    reactor.send(stream, b"now").unwrap();
    reactor.flush();
    let mut bytes = [0; 3];
    peer.read_exact(&mut bytes).unwrap();
    assert_eq!(&bytes, b"now");
}

#[test]
fn bytes_queued_while_connecting_arrive_and_a_closed_port_fails() {
    let mut reactor = Reactor::new().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let stream = reactor.connect(listener.local_addr().unwrap()).unwrap();
    reactor.send(stream, b"early").unwrap();
    assert!(matches!(next(&mut reactor), Event::Connected(token) if token == stream));
    assert!(matches!(next(&mut reactor), Event::Drained(_)));
    // A receive is under way, which must not keep the connection open.
    reactor.close(stream);
    reactor.flush();
    assert_eq!(
        std::io::read_to_string(listener.accept().unwrap().0).unwrap(),
        "early"
    );

    socket2::SockRef::from(&listener)
        .shutdown(Shutdown::Both)
        .unwrap();
    reactor.connect(listener.local_addr().unwrap()).unwrap();
    let Event::Failed { error, .. } = next(&mut reactor) else {
        panic!("it connected")
    };
    assert_eq!(error.kind(), ErrorKind::ConnectionRefused);
}

#[test]
fn a_peers_last_words_come_before_the_failure_to_send() {
    let mut reactor = Reactor::new().unwrap();
    let (ours, mut peer) = UnixStream::pair().unwrap();
    let stream = reactor.adopt(ours.into());
    peer.write_all(b"bye").unwrap();
    drop(peer);
    reactor.send(stream, b"too late").unwrap();
    assert!(matches!(next(&mut reactor), Event::Received { data, .. } if *data == *b"bye"));
    assert!(matches!(next(&mut reactor), Event::Failed { .. }));
}

#[test]
fn a_stream_moves_to_another_reactor_without_losing_a_byte() {
    let mut first = Reactor::new().unwrap();
    let (stream, mut peer) = connection(&mut first);
    peer.write_all(b"one").unwrap();
    assert!(matches!(next(&mut first), Event::Received { .. }));
    first.set_paused(stream, true);
    peer.write_all(b"two").unwrap();
    assert_quiet(&mut first);
    let mut second = Reactor::new().unwrap();
    second.adopt(first.give_up(stream).unwrap());
    assert!(matches!(next(&mut second), Event::Received { data, .. } if *data == *b"two"));
}

#[test]
fn more_busy_streams_than_buffers_and_submission_slots_all_get_their_turn() {
    let mut reactor = Reactor::new().unwrap();
    let mut peers = HashMap::new();
    for _ in 0..300 {
        let (ours, mut peer) = UnixStream::pair().unwrap();
        peer.write_all(b"x").unwrap();
        peers.insert(reactor.adopt(ours.into()), peer);
    }
    let mut unserved: Vec<_> = peers.keys().copied().collect();
    for _ in 0..2 * peers.len() {
        let Event::Received { stream, .. } = next(&mut reactor) else {
            panic!("not data")
        };
        unserved.retain(|&token| token != stream);
        (&peers[&stream]).write_all(b"x").unwrap();
    }
    assert_eq!(unserved, []);
}

#[test]
fn a_wildcard_socket_answers_from_the_address_that_was_asked() {
    for (listen, from, to) in [
        ("0.0.0.0:0", "127.0.0.1", "127.0.0.2"),
        ("[::]:0", "127.0.0.1", "127.0.0.2"),
        ("[::1]:0", "::1", "::1"),
    ] {
        let mut reactor = Reactor::new().unwrap();
        let socket = reactor.bind_udp(listen.parse().unwrap()).unwrap();
        reactor
            .socket(socket)
            .unwrap()
            .bind_device(Some(b"lo"))
            .unwrap();
        let client = UdpSocket::bind((from, 0)).unwrap();
        client.set_read_timeout(Some(PATIENCE)).unwrap();
        // A connected socket takes answers from no other address.
        client
            .connect((to, address(&reactor, socket).port()))
            .unwrap();
        let lengths = || (0..50).chain([60_000]);
        lengths().for_each(|length| _ = client.send(&pattern(length)).unwrap());
        for length in lengths() {
            let Event::Datagram { peer, data, .. } = next(&mut reactor) else {
                panic!("no datagram")
            };
            reactor.send_to(socket, peer, data.to_vec());
            reactor.flush();
            let mut answer = [0; 1 << 16];
            let received = client.recv(&mut answer).unwrap();
            assert_eq!(answer[..received], pattern(length));
        }
    }
}

#[test]
fn timers_fire_in_order_and_not_once_cancelled() {
    let mut reactor = Reactor::new().unwrap();
    let now = Instant::now();
    let [late, first, due, pending] =
        [30, 0, 0, 10].map(|ms| reactor.set_timer(now + Duration::from_millis(ms)));
    reactor.cancel_timer(pending);
    assert!(matches!(next(&mut reactor), Event::Timer(timer) if timer == first));
    reactor.cancel_timer(due);
    assert!(matches!(next(&mut reactor), Event::Timer(timer) if timer == late));
    assert!(now.elapsed() >= Duration::from_millis(30));
}

#[test]
fn a_mailbox_is_bounded_and_misses_no_wake_up() {
    let mut reactor = Reactor::new().unwrap();
    let (sender, mailbox) = mailbox(2).unwrap();
    reactor.watch(&mailbox).unwrap();
    assert_eq!(
        [0, 1, 2].map(|number| sender.send(number)),
        [Ok(()), Ok(()), Err(2)]
    );
    sender.send_anyway(2);
    thread::spawn(move || {
        for number in 3..2_000 {
            while sender.send(number).is_err() {
                thread::yield_now();
            }
        }
    });
    let mut received = Vec::new();
    while received.len() < 2_000 {
        assert!(matches!(next(&mut reactor), Event::Readable(_)));
        received.extend(mailbox.take());
    }
    assert!(received.into_iter().eq(0..2_000));
}

#[test]
fn a_signal_becomes_an_event() {
    let mut reactor = Reactor::new().unwrap();
    reactor.catch_signals(&[Signal::SIGUSR1]).unwrap();
    for _ in 0..2 {
        nix::sys::signal::raise(Signal::SIGUSR1).unwrap();
        assert!(matches!(next(&mut reactor), Event::Signal(Signal::SIGUSR1)));
    }
}

#[test]
fn dropping_the_reactor_closes_its_sockets_at_once() {
    let mut reactor = Reactor::new().unwrap();
    let (ours, mut peer) = UnixStream::pair().unwrap();
    reactor.adopt(ours.into());
    assert_quiet(&mut reactor);
    drop(reactor);
    peer.set_nonblocking(true).unwrap();
    assert_eq!(peer.read(&mut [0]).unwrap(), 0);
}
