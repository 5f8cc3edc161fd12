//! Checks keys against the enrolment file, on a thread of its own because that may wait for the disk.

use std::io;
use std::sync::mpsc::{self, SyncSender};
use std::time::SystemTime;

use veilgate_protocol::{Fingerprint, Secret};
use veilgate_reactor::{Sender, Token};

use super::crowd::MAX_VISITORS;
use super::door::ToDoor;
use crate::enrolment::Enrolments;
use crate::{Error, threads};

/// The thread ends when this is dropped.
pub(crate) struct Clerk(SyncSender<(Token, Fingerprint, Option<Secret>)>);

impl Clerk {
    pub fn start(
        mut enrolments: Enrolments,
        door: Sender<ToDoor>,
        failures: &Sender<Error>,
    ) -> io::Result<Self> {
        let (sender, checks) = mpsc::sync_channel::<(_, _, Option<Secret>)>(MAX_VISITORS);
        threads::spawn("clerk".into(), failures, move || {
            for (stream, key, secret) in checks {
                let standing = enrolments.check(key, secret.as_ref(), SystemTime::now());
                door.send_anyway(ToDoor::Checked {
                    stream,
                    key,
                    standing,
                });
            }
            Ok(())
        })?;
        Ok(Self(sender))
    }

    /// Returns false if too many checks are waiting. Otherwise [`ToDoor::Checked`] follows.
    pub(super) fn check(&self, stream: Token, key: Fingerprint, secret: Option<Secret>) -> bool {
        self.0.try_send((stream, key, secret)).is_ok()
    }
}
