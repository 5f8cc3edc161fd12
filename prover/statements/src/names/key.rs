//! A name's key: its wire format backwards, in lower case, with a separator for each length byte.
//!
//! `www.Example.com` becomes `moc|elpmaxe|www|`, then zeros. A name is below another exactly if the
//! other's key is a prefix of its own. Lower case leaves `B` and `C` unused, so XOR with `B` keeps 0
//! and 1 free for the padding and the separator, whatever bytes a label holds.

use veilgate_circuit::{Byte, Circuit, Wire, bits};

use super::MAX_NAME;

pub(super) const SEPARATOR: u8 = 1;
const RELABELLING: u8 = b'B';
const MAX_LABEL: u8 = 63;

/// Appends the key without its zeros, if `wire` is exactly one name.
pub(super) fn append(wire: &[u8], keys: &mut Vec<u8>) -> Option<()> {
    let labels = wire
        .strip_suffix(&[0])
        .filter(|labels| labels.len() < MAX_NAME)?;
    keys.extend(
        labels
            .iter()
            .rev()
            .map(|byte| byte.to_ascii_lowercase() ^ RELABELLING),
    );
    let (end, mut place) = (keys.len(), 0);
    while let Some(&length) = labels.get(place) {
        keys[end - 1 - place] = (1..=MAX_LABEL).contains(&length).then_some(SEPARATOR)?;
        place += 1 + usize::from(length);
    }
    (place == labels.len()).then_some(())
}

/// Whether `key` is made of whole labels, none empty, and could fit in a name.
pub(super) fn is_well_formed(key: &[u8]) -> bool {
    let mut previous = SEPARATOR;
    let mut sound = key.len() < MAX_NAME;
    for &symbol in key {
        sound &= symbol > SEPARATOR || (symbol == SEPARATOR && previous != SEPARATOR);
        previous = symbol;
    }
    sound && previous == SEPARATOR
}

/// A parsed name of secret length at the start of `bytes`, with three flags for each byte.
pub(crate) struct WireName<'a, B> {
    pub(crate) bytes: &'a [Byte<B>],
    pub(crate) in_label: Vec<B>,
    /// The length byte of a label that is not the root.
    pub(crate) label_start: Vec<B>,
    /// Set for exactly one byte, the name's last.
    pub(crate) root: Vec<B>,
}

impl<B: Wire> WireName<'_, B> {
    /// The key, filled up with zeros, at least one, to the length of `bytes`.
    pub(super) fn key<C: Circuit<Bit = B>>(&self, c: &mut C) -> Vec<Byte<B>> {
        let mut backwards = Vec::with_capacity(self.bytes.len());
        for (place, byte) in self.bytes.iter().enumerate().rev() {
            let lower = to_lower_case(c, byte);
            let relabelled = bits::xor(c, &lower, &bits::constant(c, RELABELLING.into()));
            let mut symbol = bits::keep_if(c, self.in_label[place], &relabelled);
            bits::xor_constant_if(c, self.label_start[place], &mut symbol, SEPARATOR.into());
            backwards.push(symbol);
        }
        // The root and all that followed it are now leading zeros.
        let zeros: Vec<B> = std::iter::once(c.constant(false))
            .chain(self.root.iter().rev().copied())
            .collect();
        c.strip_zeros(&backwards, &zeros)
    }
}

/// `A` to `Z` are `010` and then 1 to 26 in five bits.
fn to_lower_case<C: Circuit>(c: &mut C, byte: &Byte<C::Bit>) -> Byte<C::Bit> {
    let [one, two, four, eight, sixteen, case, letters, high] = *byte;
    let three = c.and(one, two);
    let one_or_two = bits::parity(c, &[one, two, three]);
    let above_0 = bits::any(c, &[one_or_two, four, eight, sixteen]);
    let above_2 = bits::or(c, four, three);
    let above_10 = c.and(eight, above_2);
    let above_26 = c.and(sixteen, above_10);
    let in_alphabet = c.xor(above_0, above_26);
    let conditions = [letters, c.not(case), c.not(high)];
    let is_upper = conditions
        .into_iter()
        .fold(in_alphabet, |all, condition| c.and(all, condition));
    let mut lower = *byte;
    lower[5] = c.xor(case, is_upper);
    lower
}

#[cfg(test)]
mod tests {
    use veilgate_circuit::Plain;

    use super::*;

    #[test]
    fn only_ascii_capitals_are_folded() {
        let c = &mut Plain::default();
        for byte in 0..=255u8 {
            let lower = to_lower_case(c, &bits::constant(c, byte.into()));
            assert_eq!(bits::peek(c, &lower) as u8, byte.to_ascii_lowercase());
        }
    }
}
