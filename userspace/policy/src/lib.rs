//! Reads configuration, lists and rules.
