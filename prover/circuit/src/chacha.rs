//! The ChaCha20 block function (RFC 8439).

use zeroize::Zeroizing;

use crate::{Byte, Circuit, bits};

pub const BLOCK_LEN: usize = 64;

const QUARTERS: [[usize; 4]; 8] = [
    [0, 4, 8, 12],
    [1, 5, 9, 13],
    [2, 6, 10, 14],
    [3, 7, 11, 15],
    [0, 5, 10, 15],
    [1, 6, 11, 12],
    [2, 7, 8, 13],
    [3, 4, 9, 14],
];

pub fn block<C: Circuit>(
    c: &mut C,
    key: &[Byte<C::Bit>],
    counter: &[C::Bit; 32],
    nonce: &[Byte<C::Bit>; 12],
) -> Vec<Byte<C::Bit>> {
    assert_eq!(key.len(), 32);
    let constants = bits::constant_bytes(c, b"expand 32-byte k");
    // Little-endian bytes, flattened, are already a word's bits in order.
    let input = Zeroizing::new(
        [
            constants.as_flattened(),
            key.as_flattened(),
            counter,
            nonce.as_flattened(),
        ]
        .concat(),
    );
    let input: &[[C::Bit; 32]] = input.as_chunks().0;
    let mut state = Zeroizing::new(input.to_vec());
    for [p, q, r, s] in QUARTERS.into_iter().cycle().take(80) {
        for (sum, addend, mixed, rotation) in
            [(p, q, s, 16), (r, s, q, 12), (p, q, s, 8), (r, s, q, 7)]
        {
            state[sum] = c.add(&state[sum], &state[addend]);
            state[mixed] = bits::xor(c, &state[mixed], &state[sum]);
            // The least significant bit comes first, so this rotates the word to the left.
            state[mixed].rotate_right(rotation);
        }
    }
    for (word, start) in state.iter_mut().zip(input) {
        *word = c.add(word, start);
    }
    state.as_flattened().as_chunks().0.to_vec()
}
