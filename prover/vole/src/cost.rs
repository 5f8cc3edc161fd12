//! Counts a statement's correlations ahead of proving it.

use veilgate_circuit::{Byte, Circuit, Statement};

use crate::evaluator::MASK_CORRELATIONS;

/// The correlations that a proof of `statement` needs. Exact, unless the statement uses
/// `strip_zeros` or `assert_table_entry`, which count as their dearer defaults.
pub fn cost<S: Statement<()>>(statement: &S) -> usize {
    let mut counter = Counter(0);
    statement
        .run(&mut counter)
        .map_or(0, |_| counter.0 + MASK_CORRELATIONS)
}

struct Counter(usize);

impl Circuit for Counter {
    type Bit = ();

    fn bind(&mut self, _public: &[u8]) {}

    #[inline]
    fn constant(&self, _value: bool) {}

    #[inline]
    fn witness(&mut self, _value: bool) {
        self.0 += 1;
    }

    #[inline]
    fn peek(&self, (): ()) -> bool {
        false
    }

    #[inline]
    fn xor(&mut self, (): (), (): ()) {}

    #[inline]
    fn assert_and(&mut self, (): (), (): (), (): ()) {}

    #[inline]
    fn sbox(&mut self, input: &Byte<()>) -> Byte<()> {
        self.0 += input.len();
        *input
    }
}
