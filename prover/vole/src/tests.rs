use veilgate_circuit::{Circuit, Statement, Unprovable};
use veilgate_ot::Block;

use crate::witness::{Side, Writer};
use crate::{Bit, Error, Prover, Verifier, exchange};

mod challenges;
mod gadgets;
mod session;

fn connect(reserve: usize) -> (Prover, Verifier) {
    let (mut verifier, first) = Verifier::new([3; 32]);
    let mut prover = Prover::new([3; 32]);
    prover.receive(&first).unwrap();
    prover.reserve(reserve);
    exchange(&mut prover, &mut verifier).unwrap();
    (prover, verifier)
}

fn verify<S: Statement<Bit>>(
    verifier: &mut Verifier,
    proof: Vec<u8>,
    statement: &S,
) -> Result<S::Output, Error> {
    let pending = verifier.accept(proof)?;
    verifier.verify(pending, statement)
}

/// Lies about one committed bit, and is otherwise consistent: only a constraint can catch it.
struct Liar {
    writer: Writer,
    until_lie: isize,
}

impl Liar {
    fn at(index: usize) -> Self {
        Self {
            writer: Writer::default(),
            until_lie: index as isize,
        }
    }
}

impl From<Liar> for Vec<u8> {
    fn from(liar: Liar) -> Self {
        liar.writer.into()
    }
}

impl Side for Liar {
    const KNOWS_VALUES: bool = true;

    fn one(&self) -> Block {
        self.writer.one()
    }

    fn commit(&mut self, correlation: Block, value: Block) -> Block {
        self.until_lie -= 1;
        self.writer
            .commit(correlation, value ^ Block::mask(self.until_lie == -1))
    }

    fn commit_sbox(&mut self, correlations: [Block; 8], input: &[Block; 8]) -> [Block; 8] {
        let honest = Writer::default().commit_sbox(correlations, input);
        std::array::from_fn(|bit| self.commit(correlations[bit], honest[bit]))
    }

    fn absorb_into(&mut self, transcript: &mut blake3::Hasher) {
        self.writer.absorb_into(transcript);
    }
}

/// "I know two bits whose product is 1", bound to some public bytes.
struct Product(bool, &'static [u8]);

impl Statement<Bit> for Product {
    type Output = Bit;

    fn run<C: Circuit<Bit = Bit>>(&self, c: &mut C) -> Result<Bit, Unprovable> {
        c.bind(self.1);
        let (a, b) = (c.witness(self.0), c.witness(true));
        c.assert_and(a, b, c.constant(true));
        Ok(a)
    }
}
