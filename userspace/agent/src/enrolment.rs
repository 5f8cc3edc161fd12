//! Who the agent is and which gateway it trusts.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use veilgate_policy::{AgentConfig, Token};
use veilgate_protocol::store::{StateDir, StoreError};
use veilgate_protocol::{
    ChannelError, Connector, EnrolmentToken, Fingerprint, Hello, Identity, SecretHash, TokenError,
    VERSION,
};

const FILE: &str = "gateway.toml";

#[derive(Debug, thiserror::Error)]
pub enum EnrolmentError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    TokenFile(#[from] veilgate_policy::Error),
    #[error("the configured token is {0}")]
    Token(#[from] TokenError),
    #[error(
        "{0:?} holds no enrolment: run `veilgate token` on the gateway and set `token` or `token_file`"
    )]
    NoToken(PathBuf),
    #[error("cannot set up the control channel: {0}")]
    Channel(#[from] ChannelError),
}

/// A completed enrolment.
#[derive(PartialEq, Serialize, Deserialize)]
struct Stored {
    gateway_key: Fingerprint,
    token_hash: SecretHash,
}

impl Stored {
    fn of(token: &EnrolmentToken) -> Self {
        Self {
            gateway_key: token.gateway,
            token_hash: token.secret.hash(),
        }
    }
}

/// The agent's key, the gateway's pinned key, and a token that is yet to be used.
pub struct Enrolment {
    state: StateDir,
    key: Fingerprint,
    connector: Connector,
    unused_token: Option<EnrolmentToken>,
}

impl Enrolment {
    pub fn from_config(config: &AgentConfig) -> Result<Self, EnrolmentError> {
        let token = match &config.token {
            // The file has done its job and may be gone.
            Some(Token::File(path)) if !path.exists() && config.state_dir.join(FILE).exists() => {
                None
            }
            token => token.as_ref().map(Token::read).transpose()?,
        };
        Self::open(&config.state_dir, token.as_deref())
    }

    /// A token is used once. One that differs from the last enrols the same key again, with
    /// whichever gateway it names.
    pub fn open(state_dir: &Path, token: Option<&str>) -> Result<Self, EnrolmentError> {
        let token: Option<EnrolmentToken> = token.map(str::parse).transpose()?;
        let state = StateDir::open(state_dir)?;
        let stored: Option<Stored> = state.load(FILE)?;
        let unused_token = token.filter(|token| Some(Stored::of(token)) != stored);
        let gateway = match (&unused_token, stored) {
            (Some(token), _) => token.gateway,
            (None, Some(stored)) => stored.gateway_key,
            (None, None) => return Err(EnrolmentError::NoToken(state_dir.into())),
        };
        // The key is on disk before it is enrolled, so a crash cannot waste the token.
        let identity = Identity::load_or_create(state_dir)?;
        let connector = Connector::new(&identity, gateway)?;
        Ok(Self {
            state,
            key: identity.fingerprint(),
            connector,
            unused_token,
        })
    }

    pub(crate) fn key(&self) -> Fingerprint {
        self.key
    }

    pub(crate) fn connector(&self) -> &Connector {
        &self.connector
    }

    pub(crate) fn hello(&self) -> Hello {
        Hello {
            version: VERSION,
            secret: self.unused_token.as_ref().map(|token| token.secret.clone()),
        }
    }

    /// Records that the gateway knows this agent's key.
    pub(crate) fn welcomed(&mut self) -> Result<(), StoreError> {
        match self.unused_token.take() {
            Some(token) => self.state.save(FILE, &Stored::of(&token)),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests;
