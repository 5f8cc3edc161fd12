//! Benchmarks, timed beside the Spartan baseline.

fn main() {}
