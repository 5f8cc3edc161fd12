//! The link against a gateway on loopback that says what a real one would not.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use tempfile::{TempDir, tempdir};
use veilgate_protocol::{Acceptor, EnrolmentToken, Identity, Secret};

use super::*;

/// What the gateway does on one connection, once it has the hello.
type Script = fn(&mut Channel);

fn serve(mut socket: TcpStream, mut channel: Channel, script: Script) {
    let mut wire = [0; 4096];
    while let Ok(count @ 1..) = socket.read(&mut wire) {
        channel.receive(&wire[..count]).unwrap();
        if channel.hello().unwrap().is_some() {
            script(&mut channel);
        }
        socket.write_all(&mem::take(channel.output())).unwrap();
    }
}

struct Scene {
    reactor: Reactor,
    link: Link,
    _state: TempDir,
}

impl Scene {
    fn new<const N: usize>(scripts: [Script; N]) -> Self {
        let state = tempdir().unwrap();
        let identity = Identity::load_or_create(&state.path().join("gateway")).unwrap();
        let token = EnrolmentToken {
            gateway: identity.fingerprint(),
            secret: Secret::random().unwrap(),
        };
        let enrolment = Enrolment::open(state.path(), Some(&token.to_string())).unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut reactor = Reactor::new().unwrap();
        let link = Link::new(&mut reactor, listener.local_addr().unwrap(), enrolment);
        let acceptor = Acceptor::new(&identity).unwrap();
        thread::spawn(move || {
            for script in scripts {
                serve(
                    listener.accept().unwrap().0,
                    acceptor.accept().unwrap(),
                    script,
                );
            }
        });
        Self {
            reactor,
            link,
            _state: state,
        }
    }

    fn next(&mut self) -> Result<LinkEvent, LinkError> {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            if let Some(event) = self.link.poll()? {
                return Ok(event);
            }
            assert!(Instant::now() < deadline, "nothing happened");
            self.reactor.turn(Some(deadline)).unwrap();
            while let Some(event) = self.reactor.next_event() {
                assert!(self.link.handle(&mut self.reactor, event).is_none());
            }
        }
    }

    fn session(&mut self) -> [u8; 32] {
        match self.next() {
            Ok(LinkEvent::Up { session }) => session,
            other => panic!("no session: {other:?}"),
        }
    }
}

fn welcome(channel: &mut Channel) {
    channel.send(&Answer::Welcome).unwrap();
}

#[test]
fn a_malformed_message_ends_the_session_and_a_new_one_follows() {
    let garble: Script = |channel| {
        welcome(channel);
        channel.send(&[99u8; 3]).unwrap();
    };
    let mut scene = Scene::new([garble, welcome]);
    let first = scene.session();
    assert!(matches!(scene.next(), Ok(LinkEvent::Down(None))));
    assert!(!scene.link.has_room(&scene.reactor));
    assert_ne!(scene.session(), first);
    assert!(scene.link.has_room(&scene.reactor));
}

#[test]
fn the_link_waits_as_told_and_outlasts_every_refusal_but_a_bad_token() {
    let started = Instant::now();
    let mut scene = Scene::new([
        |channel| {
            channel
                .send(&Answer::Refused(Refusal::Version {
                    gateway: 2,
                    agent: 1,
                }))
                .unwrap()
        },
        |channel| {
            channel
                .send(&Answer::Refused(Refusal::TooSoon { milliseconds: 700 }))
                .unwrap()
        },
        |channel| channel.send(&Answer::Refused(Refusal::BadToken)).unwrap(),
    ]);
    assert!(matches!(scene.next(), Err(LinkError::BadToken(_))));
    assert!(started.elapsed() >= Duration::from_millis(700));
    assert!(scene.link.timer.is_none());
}

#[test]
fn a_restart_drops_the_old_sessions_messages() {
    let mut scene = Scene::new([|channel| {
        welcome(channel);
        channel
            .send(&ToAgent::Prove(prove::ToAgent::Engine(vec![1])))
            .unwrap();
    }]);
    scene.session();
    scene.link.restart(&mut scene.reactor, "a test");
    assert!(matches!(scene.next(), Ok(LinkEvent::Down(None))));
}

#[test]
fn a_backlog_first_withholds_room_and_then_ends_the_session() {
    let mut scene = Scene::new([welcome]);
    scene.session();
    let Scene { reactor, link, .. } = &mut scene;
    assert!(link.has_room(reactor));
    // With no turn in between, nothing leaves the queue.
    for _ in 0..=SEND_LIMIT / ROOM {
        link.send(reactor, prove::ToGateway::Engine(vec![0; ROOM]));
        assert!(!link.has_room(reactor));
    }
    assert!(matches!(link.poll(), Ok(Some(LinkEvent::Down(None)))));
}
