//! Base OT and the SoftSpoken extension.
