//! Runs each statement in the clear and through the vole engine, and demands one verdict.

use veilgate_circuit::{Plain, Statement};
use veilgate_statements::ClientKeys;
use veilgate_statements::opening::Opening;
use veilgate_statements::record::{Claim, Record};
use veilgate_vole::{Bit, ProveError, Prover, Verifier, exchange};

struct Engine(Prover, Verifier);

impl Engine {
    /// Forces a proof even of a false statement, so that the verdict is the verifier's.
    fn run<S: Statement<Bit>>(
        &mut self,
        proved: &S,
        verified: &S,
    ) -> Option<(S::Output, S::Output)> {
        let (proof, output) = loop {
            exchange(&mut self.0, &mut self.1).unwrap();
            match self.0.dangerous_prove_even_if_false(proved) {
                Err(ProveError::Short { .. }) => continue,
                outcome => break outcome.ok()?,
            }
        };
        let pending = self.1.accept(proof).unwrap();
        Some((output, self.1.verify(pending, verified).ok()?))
    }
}

pub struct Connection {
    engine: Engine,
    plain: ClientKeys<bool>,
    prover: ClientKeys<Bit>,
    verifier: ClientKeys<Bit>,
}

impl Connection {
    pub fn open(opening: &Opening) -> Option<Self> {
        let (verifier, first) = Verifier::new([5; 32]);
        let mut engine = Engine(Prover::new([5; 32]), verifier);
        engine.0.receive(&first).unwrap();
        engine.0.reserve(veilgate_vole::cost(opening));
        let plain = Plain::default().evaluate(opening);
        let proved = engine.run(
            opening,
            &Opening {
                witness: None,
                ..*opening
            },
        );
        assert_eq!(plain.is_some(), proved.is_some(), "the engines disagree");
        let (prover, verifier) = proved?;
        Some(Self {
            engine,
            plain: plain?,
            prover,
            verifier,
        })
    }

    /// After a refusal the session is dead.
    pub fn send(&mut self, record: &[u8], claim: Claim) -> bool {
        let public = match claim {
            Claim::Query { root, .. } => Claim::Query { root, tree: None },
            other => other,
        };
        let plain = Plain::default().evaluate(&Record {
            keys: &self.plain,
            record,
            claim,
        });
        let proved = self.engine.run(
            &Record {
                keys: &self.prover,
                record,
                claim,
            },
            &Record {
                keys: &self.verifier,
                record,
                claim: public,
            },
        );
        assert_eq!(plain.is_some(), proved.is_some(), "the engines disagree");
        let Some((plain, (prover, verifier))) = plain.zip(proved) else {
            return false;
        };
        self.plain.advance(plain);
        self.prover.advance(prover);
        self.verifier.advance(verifier);
        true
    }
}
