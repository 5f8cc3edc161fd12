//! An OpenSSL provider that hands TLS 1.3 secrets to the agent.
