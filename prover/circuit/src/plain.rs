//! Evaluates a statement in the clear: the reference for every engine.

use crate::{Circuit, Statement};

#[derive(Debug, Default)]
pub struct Plain {
    witnesses: usize,
    flipped: Option<usize>,
    violated: bool,
}

impl Plain {
    /// A prover that lies about witness number `index`, and makes the best of it afterwards.
    pub fn flipping(index: usize) -> Self {
        Self {
            flipped: Some(index),
            ..Self::default()
        }
    }

    /// The statement's output, if it is true.
    pub fn evaluate<S: Statement<bool>>(&mut self, statement: &S) -> Option<S::Output> {
        statement.run(self).ok().filter(|_| self.satisfied())
    }

    pub fn satisfied(&self) -> bool {
        !self.violated
    }

    pub fn witnesses(&self) -> usize {
        self.witnesses
    }
}

impl Circuit for Plain {
    type Bit = bool;

    fn bind(&mut self, _public: &[u8]) {}

    #[inline]
    fn constant(&self, value: bool) -> bool {
        value
    }

    #[inline]
    fn witness(&mut self, value: bool) -> bool {
        let lie = self.flipped == Some(self.witnesses);
        self.witnesses += 1;
        value ^ lie
    }

    #[inline]
    fn peek(&self, bit: bool) -> bool {
        bit
    }

    #[inline]
    fn xor(&mut self, a: bool, b: bool) -> bool {
        a ^ b
    }

    #[inline]
    fn assert_and(&mut self, a: bool, b: bool, product: bool) {
        self.violated |= (a & b) != product;
    }
}
