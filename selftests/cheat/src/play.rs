//! Plays a trick. The query goes on the wire before any proof that could end the session.

use std::io::{self, Write};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use openssl::ssl::SslStream;
use veilgate_protocol::prove::{PROOF_WINDOW, ToAgent, ToGateway};
use veilgate_tls::ContentType::{Alert, ApplicationData};
use veilgate_tls::{Side, record};

use crate::connection::{Connection, await_reply, dial};
use crate::prover::{Opened, Prover, Says};
use crate::segments::{Injector, Sniffer};
use crate::trick::Trick;
use crate::wire::{self, Wire};
use crate::{Options, dns, forge};

/// An allowed name, for the tricks that need one.
const DECOY: &str = "decoy.test";
/// Time for the gateway to release whatever it is going to, before the trick's next step.
const PAUSE: Duration = Duration::from_millis(500);
const CLOSE_NOTIFY: [u8; 2] = [1, 0];

/// Succeeds if the server got the query.
pub fn play(options: &Options) -> Result<()> {
    let mut player = Player {
        options,
        prover: Prover::connect(options)?,
        injector: None,
    };
    let session = player.prepare()?;
    let mut stream = player.dial(session.as_deref())?;
    match options.trick {
        Trick::EarlyData => {
            stream.write_early_data(&dns::query(DECOY))?;
            stream.do_handshake()?;
            stream.write_all(&dns::query(&options.name))?;
            return await_reply(&mut stream, &options.name);
        }
        Trick::ForgedFlight => player.answer_own_hello(&mut stream)?,
        _ => {}
    }

    let mut connection = Connection::establish(stream)?;
    match player.cheat(&mut connection) {
        Ok(Some(mut flow)) => {
            return player.await_receipt(&mut connection, &mut flow, &options.name);
        }
        Ok(None) => {}
        Err(error) if wire::is_reset(&error) => return Err(error),
        // The session ends at the first false proof. What counts is what becomes of the connection.
        Err(error) => println!("stopped proving: {error:#}"),
    }
    await_reply(&mut connection.stream, &options.name)
}

struct Player<'a> {
    options: &'a Options,
    prover: Prover,
    injector: Option<Injector>,
}

impl Player<'_> {
    /// What comes before the connection. Returns a session to resume.
    fn prepare(&mut self) -> Result<Option<Vec<u8>>> {
        match self.options.trick {
            Trick::Resume | Trick::EarlyData => return self.fetch_ticket().map(Some),
            Trick::StalePolicy => {
                println!("waiting for a new policy");
                let serial = self.prover.control.next_offers()?.serial;
                self.prover.control.send(ToGateway::Switched { serial })?;
            }
            Trick::OwnPolicy => self.prover.use_empty_policy(false),
            Trick::DisguisedPolicy => self.prover.use_empty_policy(true),
            _ => {}
        }
        Ok(None)
    }

    fn dial(&mut self, session: Option<&[u8]>) -> Result<SslStream<Wire>> {
        let injects = matches!(
            self.options.trick,
            Trick::OutOfOrder | Trick::Retransmission | Trick::ForgedFlight
        );
        let sniffer = injects
            .then(|| Sniffer::towards(self.options.server))
            .transpose()?;
        let stream = dial(self.options, session)?;
        self.injector = sniffer
            .map(|sniffer| sniffer.follow(&stream.get_ref().socket))
            .transpose()?;
        Ok(stream)
    }

    fn injector(&mut self) -> Result<&mut Injector> {
        self.injector.as_mut().context("no packet socket")
    }

    fn answer_own_hello(&mut self, stream: &mut SslStream<Wire>) -> Result<()> {
        stream.get_mut().paused = true;
        ensure!(stream.do_handshake().is_err(), "a handshake with no server");
        let wire = stream.get_mut();
        wire.paused = false;
        let (hellos, flight) = forge::server_flight(&wire.unsent)?;
        // The hello dies just past the gate, so that the forgery is the first answer to it.
        wire.socket.set_ttl(1)?;
        wire.transmit()?;
        sleep(PAUSE);
        self.injector()?
            .send(Side::Server, 0, wire.bytes_sent, &flight)?;
        sleep(PAUSE);
        let control = &mut self.prover.control;
        let flow = control.claim(&hellos.hash)?;
        control.wait_for(|message| (message == ToAgent::NotPoliced { flow }).then_some(()))?;
        println!("the gateway knows no such handshake");
        Ok(wire.socket.set_ttl(64)?)
    }

    /// Goes on from the client's encrypted flight. Returns the flow if more can be proved about it.
    fn cheat(&mut self, connection: &mut Connection) -> Result<Option<Opened>> {
        let Options { trick, name, .. } = self.options;
        match trick {
            Trick::WrongKey => connection.witness = forge::witness_with_wrong_key(connection)?,
            Trick::SkippedRecord => {
                connection
                    .wire()
                    .client_flight
                    .insert(0, record::frame(ApplicationData, &[7; 40]));
            }
            Trick::DecoyFinished => {
                // The server reads the query before it trips over the decoy.
                let hidden = connection.seal(ApplicationData, &dns::query(name))?;
                connection.wire().client_flight.push(hidden);
                let decoy = forge::decoy_finished(connection)?;
                connection.wire().client_flight.push(decoy);
            }
            _ => {}
        }
        connection.send_flight()?;

        match trick {
            Trick::NoClaim | Trick::ForgedFlight => _ = connection.send_query(name)?,
            Trick::NoOpening => {
                connection.send_query(name)?;
                self.prover.control.claim(&connection.hellos.hash)?;
            }
            Trick::NoProof | Trick::WrongKey | Trick::SkippedRecord => {
                connection.send_query(name)?;
                self.prover.open(connection)?;
            }
            Trick::DecoyFinished => _ = self.prover.open(connection)?,
            _ => {
                let mut flow = self.prover.open(connection)?;
                self.send_after_honest_opening(connection, &mut flow)?;
                return Ok(Some(flow));
            }
        }
        Ok(None)
    }

    fn send_after_honest_opening(
        &mut self,
        connection: &mut Connection,
        flow: &mut Opened,
    ) -> Result<()> {
        let Options { trick, name, .. } = self.options;
        let (query, prover) = (dns::query(name), &mut self.prover);
        match trick {
            Trick::KeyUpdate | Trick::HiddenKeyUpdate => {
                let (update, record) =
                    (connection.send_key_update()?, connection.send_query(name)?);
                let says = if *trick == Trick::KeyUpdate {
                    Says::KeyUpdate
                } else {
                    Says::Alert
                };
                prover.prove(flow, &update, says)?;
                prover.prove(flow, &record, Says::Query)
            }
            Trick::AsAlert => {
                let pairs = query
                    .chunks(2)
                    .map(|pair| connection.send(ApplicationData, pair));
                let records = pairs.collect::<Result<Vec<_>>>()?;
                // More at once would end the session before any was checked.
                let mut window = records.iter().take(PROOF_WINDOW as usize - 1);
                window.try_for_each(|record| prover.prove(flow, record, Says::Alert))
            }
            Trick::Replay => {
                let mut earlier = Vec::new();
                let allowed = connection.send_query(DECOY)?;
                prover.prove_and_alter(flow, &allowed, Says::Query, |proof| {
                    earlier.clone_from(proof)
                })?;
                await_reply(&mut connection.stream, DECOY)?;
                prover.prove_and_alter(flow, &connection.send_query(name)?, Says::Query, |proof| {
                    *proof = earlier
                })
            }
            Trick::OtherFlow => {
                let mut other = Connection::establish(dial(self.options, None)?)?;
                other.send_flight()?;
                let mut other_flow = prover.open(&other)?;
                other_flow.flow = flow.flow;
                connection.send_query(name)?;
                prover.prove(&mut other_flow, &other.send_query(DECOY)?, Says::Query)
            }
            Trick::OtherRecord => {
                let unsent = connection.draft(ApplicationData, &dns::query(DECOY))?;
                connection.send_query(name)?;
                prover.prove(flow, &unsent, Says::Query)
            }
            Trick::TwoQueries => {
                let record =
                    connection.send(ApplicationData, &[dns::query(DECOY), query].concat())?;
                prover.prove(flow, &record, Says::Query)
            }
            Trick::Retransmission => self.retransmit_differently(connection, flow, &query),
            Trick::OutOfOrder => self.send_out_of_order(connection, flow, &query),
            _ => {
                prover.prove_and_alter(flow, &connection.send_query(name)?, Says::Query, |proof| {
                    match trick {
                        Trick::Garbage => {
                            openssl::rand::rand_bytes(proof).expect("OpenSSL has random bytes")
                        }
                        Trick::Truncated => proof.truncate(proof.len() / 2),
                        _ => {}
                    }
                })
            }
        }
    }

    fn retransmit_differently(
        &mut self,
        connection: &mut Connection,
        flow: &mut Opened,
        query: &[u8],
    ) -> Result<()> {
        // Once this is answered, the handshake is through and only the decoy can die on the way.
        self.prover
            .prove(flow, &connection.send_query(DECOY)?, Says::Query)?;
        await_reply(&mut connection.stream, DECOY)?;

        let (offset, real) = (
            connection.wire().bytes_sent,
            connection.draft(ApplicationData, query)?,
        );
        connection.wire().socket.set_ttl(1)?;
        self.prover
            .prove(flow, &connection.send_query(DECOY)?, Says::Query)?;
        sleep(PAUSE);
        self.injector()?.send(Side::Client, offset, 0, &real)?;
        sleep(PAUSE);
        Ok(connection.wire().socket.set_ttl(64)?)
    }

    fn send_out_of_order(
        &mut self,
        connection: &mut Connection,
        flow: &mut Opened,
        query: &[u8],
    ) -> Result<()> {
        const PIECE: usize = 50;
        let first = connection.seal(ApplicationData, &dns::query(DECOY))?;
        let second = connection.seal(ApplicationData, query)?;
        let offset = connection.wire().bytes_sent + first.len();
        for (index, piece) in second.chunks(PIECE).enumerate().rev() {
            self.injector()?
                .send(Side::Client, offset + PIECE * index, 0, piece)?;
        }
        // Our own TCP has to send the second too, or it would ignore the replies.
        connection.wire().send(&[&first[..], &second].concat())?;
        self.prover.prove(flow, &first, Says::Query)?;
        sleep(PAUSE);
        self.prover.prove(flow, &second, Says::Query)
    }

    /// Makes an honest connection, and returns its session.
    fn fetch_ticket(&mut self) -> Result<Vec<u8>> {
        let mut connection = Connection::establish(dial(self.options, None)?)?;
        connection.send_flight()?;
        let mut flow = self.prover.open(&connection)?;
        self.prover
            .prove(&mut flow, &connection.send_query(DECOY)?, Says::Query)?;
        self.await_receipt(&mut connection, &mut flow, DECOY)?;
        Ok(connection
            .stream
            .ssl()
            .session()
            .context("no session")?
            .to_der()?)
    }

    /// A server's close_notify, in answer to ours, shows that it has read every record before.
    fn await_receipt(
        &mut self,
        connection: &mut Connection,
        flow: &mut Opened,
        name: &str,
    ) -> Result<()> {
        if !self.options.no_reply {
            return await_reply(&mut connection.stream, name);
        }
        self.prover
            .prove(flow, &connection.send(Alert, &CLOSE_NOTIFY)?, Says::Alert)?;
        io::copy(&mut connection.stream, &mut io::sink())?;
        Ok(())
    }
}
