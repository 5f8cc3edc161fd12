//! The TLS settings towards resolvers.

use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::Path;

use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslContext, SslSession, SslVerifyMode, SslVersion};
use openssl::x509::X509;
use openssl::x509::verify::{X509CheckFlags, X509VerifyFlags};
use veilgate_policy::DnsConfig;

use crate::Error;

/// Offered alone, or a resolver that prefers its own order would pick AES-256.
const CHEAPEST_TO_PROVE: &str = "TLS_AES_128_GCM_SHA256";
const PROVABLE: &str = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
const MAX_CA_FILE: u64 = 16 << 20;

pub(super) struct Settings {
    context: SslContext,
    /// The user's own choice, which is never widened.
    suites: Option<String>,
}

impl Settings {
    pub fn new(config: &DnsConfig) -> Result<Self, Error> {
        let mut context = veilgate_openssl_provider::client_context()?;
        context.set_min_proto_version(Some(SslVersion::TLS1_3))?;
        context.set_verify(SslVerifyMode::PEER);
        match &config.ca_file {
            Some(path) => {
                let certificates = read_certificates(path).map_err(|error| Error::CaFile {
                    path: path.clone(),
                    error,
                })?;
                for certificate in certificates {
                    context.cert_store_mut().add_cert(certificate)?;
                }
                // The user may name an intermediate authority, or the resolver's own certificate.
                context
                    .verify_param_mut()
                    .set_flags(X509VerifyFlags::PARTIAL_CHAIN)?;
            }
            None => context.set_default_verify_paths()?,
        }
        Ok(Self {
            context: context.build(),
            suites: (!config.suites.is_empty()).then(|| config.suites.join(":")),
        })
    }

    pub fn can_widen(&self) -> bool {
        self.suites.is_none()
    }

    /// A connection that accepts only a certificate for `name`. `session` must come from an
    /// earlier connection to the same name.
    pub fn connection(
        &self,
        name: &str,
        all_suites: bool,
        session: Option<SslSession>,
    ) -> Result<Ssl, ErrorStack> {
        let mut ssl = Ssl::new(&self.context)?;
        let default = if all_suites {
            PROVABLE
        } else {
            CHEAPEST_TO_PROVE
        };
        ssl.set_ciphersuites(self.suites.as_deref().unwrap_or(default))?;
        if let Ok(address) = name.parse::<IpAddr>() {
            ssl.param_mut().set_ip(address)?;
        } else {
            ssl.set_hostname(name)?;
            ssl.param_mut().set_host(name)?;
            // RFC 8310, 8.1: only subjectAltName counts.
            let flags = X509CheckFlags::NO_PARTIAL_WILDCARDS | X509CheckFlags::NEVER_CHECK_SUBJECT;
            ssl.param_mut().set_hostflags(flags);
        }
        if let Some(session) = session {
            // SAFETY: the agent has one such context, so the session was made by this one.
            #[allow(unsafe_code)]
            unsafe {
                ssl.set_session(&session)?;
            }
        }
        Ok(ssl)
    }
}

fn read_certificates(path: &Path) -> io::Result<Vec<X509>> {
    let mut pem = Vec::new();
    File::open(path)?
        .take(MAX_CA_FILE + 1)
        .read_to_end(&mut pem)?;
    if pem.len() as u64 > MAX_CA_FILE {
        return Err(io::Error::other(format!(
            "it is larger than {} MB",
            MAX_CA_FILE >> 20
        )));
    }
    let certificates = X509::stack_from_pem(&pem)
        .ok()
        .filter(|found| !found.is_empty());
    certificates
        .ok_or_else(|| io::Error::other("it holds no certificate in PEM format, or a damaged one"))
}
