/// Why a session must end.
#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("a proof failed its check: {0}")]
    FailedCheck(#[from] veilgate_vole::Error),
    #[error("the agent broke the protocol: {0}")]
    Protocol(&'static str),
    #[error("too much memory is held for proofs")]
    Overload,
    #[error("the memory for proofs is used up, and this session holds the most")]
    Evicted,
    #[error("the session has already failed")]
    Failed,
}

impl SessionError {
    pub fn is_failed_check(&self) -> bool {
        matches!(self, Self::FailedCheck(_))
    }
}
