//! The Circuit trait, its gadgets and a plain evaluator.
