//! The yardstick: Spartan's NIZK, on one thread, at the size of Zombie's DNS circuit.

use std::num::NonZero;

use anyhow::anyhow;
use libspartan::{Instance, NIZK, NIZKGens};
use merlin::Transcript;
use serde_json::json;

use crate::cpu::own_time;
use crate::summary::percentile_ms;

const PUBLIC_INPUTS: usize = 10;
const TRANSCRIPT_LABEL: &[u8] = b"baseline";

#[derive(clap::Args)]
pub struct Args {
    /// The base-2 logarithm of the number of constraints, and of variables
    #[arg(long, default_value_t = 17, value_parser = 4..=24)]
    log_constraints: i64,
    /// How many proofs to take the median of
    #[arg(long, default_value = "5")]
    runs: NonZero<usize>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let size = 1 << args.log_constraints;
    let (instance, witness, inputs) = Instance::produce_synthetic_r1cs(size, size, PUBLIC_INPUTS);
    let generators = NIZKGens::new(size, size, PUBLIC_INPUTS);
    let transcript = || Transcript::new(TRANSCRIPT_LABEL);

    let (mut proving, mut verifying) = (Vec::new(), Vec::new());
    for _ in 0..args.runs.get() {
        let witness = witness.clone();
        let began = own_time()?;
        let proof = NIZK::prove(&instance, witness, &inputs, &generators, &mut transcript());
        let proved = own_time()?;
        proof
            .verify(&instance, &inputs, &mut transcript(), &generators)
            .map_err(|error| anyhow!("the baseline's proof is false: {error:?}"))?;
        verifying.push(own_time()? - proved);
        proving.push(proved - began);
    }
    let figures = json!({
        "constraints": size,
        "prove_ms": percentile_ms(&mut proving, 50),
        "verify_ms": percentile_ms(&mut verifying, 50),
    });
    println!("{figures}");
    Ok(())
}
