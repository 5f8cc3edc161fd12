//! The tokens that are outstanding and the agents that are enrolled.
//!
//! Both are in one file, so a token is spent and its agent enrolled in one step. The daemon and
//! `veilgate token` take turns at it under the state directory's lock.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use veilgate_protocol::store::{StateDir, StoreError};
use veilgate_protocol::{EnrolmentToken, Fingerprint, Identity, Secret, SecretHash};

const FILE: &str = "enrolment.toml";
const MAX_TOKENS: usize = 10_000;
pub const MAX_ENROLLED: u32 = 50_000;

#[derive(Debug, thiserror::Error)]
pub enum EnrolmentError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{MAX_TOKENS} tokens are outstanding, which is the limit: use them or let them expire")]
    TooManyTokens,
    #[error("{MAX_ENROLLED} agents are enrolled, which is the limit: remove some from {FILE}")]
    TooManyAgents,
}

/// Times are in seconds since 1970.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Register {
    tokens: Vec<Token>,
    agents: BTreeMap<Fingerprint, Agent>,
}

#[derive(Serialize, Deserialize)]
struct Token {
    hash: SecretHash,
    uses_left: u32,
    expires: u64,
}

#[derive(Serialize, Deserialize)]
struct Agent {
    enrolled: u64,
}

impl Token {
    fn is_valid(&self, now: SystemTime) -> bool {
        self.uses_left > 0 && seconds(now) < self.expires
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs()
}

/// Makes a token, and the gateway's identity too if it has none yet.
pub fn issue_token(
    state_dir: &Path,
    uses: u32,
    lifetime: Duration,
    now: SystemTime,
) -> Result<EnrolmentToken, EnrolmentError> {
    let gateway = Identity::load_or_create(state_dir)?.fingerprint();
    let state = StateDir::open(state_dir)?;
    let _lock = state.lock()?;
    let mut register: Register = state.load(FILE)?.unwrap_or_default();
    register.tokens.retain(|token| token.is_valid(now));
    if register.tokens.len() >= MAX_TOKENS {
        return Err(EnrolmentError::TooManyTokens);
    }
    let secret = Secret::random().map_err(StoreError::from)?;
    register.tokens.push(Token {
        hash: secret.hash(),
        uses_left: uses,
        expires: seconds(now + lifetime),
    });
    state.save(FILE, &register)?;
    Ok(EnrolmentToken { gateway, secret })
}

/// What the file says of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Known,
    NewlyEnrolled,
    Unknown,
    BadToken,
}

/// Tells one version of the file from another.
type Stamp = Option<(u64, u64, i64, i64)>;

/// The daemon's view of the file, which it reads again whenever it has changed.
pub(crate) struct Enrolments {
    state: StateDir,
    cached: Option<(Stamp, Register)>,
}

impl Enrolments {
    pub fn open(state_dir: &Path) -> Result<Self, EnrolmentError> {
        let mut enrolments = Self {
            state: StateDir::open(state_dir)?,
            cached: None,
        };
        enrolments.current()?;
        Ok(enrolments)
    }

    /// Looks a key up, and enrols it if the secret allows. A known key spends no token.
    pub fn check(
        &mut self,
        key: Fingerprint,
        secret: Option<&Secret>,
        now: SystemTime,
    ) -> Result<Standing, EnrolmentError> {
        let _lock = self.state.lock()?;
        let register = self.current()?;
        if register.agents.contains_key(&key) {
            return Ok(Standing::Known);
        }
        let Some(hash) = secret.map(Secret::hash) else {
            return Ok(Standing::Unknown);
        };
        let Some(index) = register
            .tokens
            .iter()
            .position(|token| token.hash == hash && token.is_valid(now))
        else {
            return Ok(Standing::BadToken);
        };
        if register.agents.len() >= MAX_ENROLLED as usize {
            return Err(EnrolmentError::TooManyAgents);
        }
        // Out of the cache, so that an enrolment that cannot be saved does not count.
        let mut register = std::mem::take(register);
        self.cached = None;
        register.tokens[index].uses_left -= 1;
        register.tokens.retain(|token| token.is_valid(now));
        register.agents.insert(
            key,
            Agent {
                enrolled: seconds(now),
            },
        );
        self.state.save(FILE, &register)?;
        Ok(Standing::NewlyEnrolled)
    }

    fn current(&mut self) -> Result<&mut Register, StoreError> {
        let file = fs::metadata(self.state.path(FILE)).ok();
        let stamp = file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        let register = match self.cached.take() {
            Some((cached, register)) if cached == stamp => register,
            _ => self.state.load(FILE)?.unwrap_or_default(),
        };
        Ok(&mut self.cached.insert((stamp, register)).1)
    }
}

#[cfg(test)]
mod tests;
