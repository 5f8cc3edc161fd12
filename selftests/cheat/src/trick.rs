//! The ways to send a query.

use clap::ValueEnum;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Trick {
    /// One query and its proof, which is honest if the name is allowed.
    Plain,
    /// The same on a resumed connection.
    Resume,
    /// The same after a KeyUpdate and its proof.
    KeyUpdate,
    /// The same, with the query sent ahead of an allowed one, backwards, and proved late.
    OutOfOrder,
    /// Never claims the connection.
    NoClaim,
    /// Claims it and proves nothing.
    NoOpening,
    /// Proves the opening alone.
    NoProof,
    /// Opens with another handshake secret.
    WrongKey,
    /// Hides the query in the handshake, between Finished and a second Finished.
    DecoyFinished,
    /// Offers early data, so that the server skips a record and counts differently.
    EarlyData,
    /// Puts a record before Finished without that offer.
    SkippedRecord,
    /// Sends the query two bytes at a time, as "alerts".
    AsAlert,
    /// Sends an allowed query's proof again.
    Replay,
    /// Sends the proof of an allowed query on another connection.
    OtherFlow,
    /// Proves an allowed query that was never sent.
    OtherRecord,
    /// Puts the query behind an allowed one in one record.
    TwoQueries,
    /// Passes a KeyUpdate off as an alert, to send under keys that the gateway does not track.
    HiddenKeyUpdate,
    /// Lets an allowed query die on the way, and retransmits the real one in its place.
    Retransmission,
    /// Answers its own ClientHello in the server's name, and claims that handshake.
    ForgedFlight,
    /// Waits for a new policy, says that it has switched, and proves under the old one.
    StalePolicy,
    /// Proves under an empty policy of its own.
    OwnPolicy,
    /// The same, naming the gateway's policy.
    DisguisedPolicy,
    /// Sends random bytes for a proof.
    Garbage,
    /// Sends half a proof.
    Truncated,
}
