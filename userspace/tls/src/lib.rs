//! TLS record framing, hello parsing and the key schedule.
