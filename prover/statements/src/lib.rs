//! What an agent proves about its TLS records.
