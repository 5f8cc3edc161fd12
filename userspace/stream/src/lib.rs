//! TCP reassembly, the gate and the Mode trait.
