//! Just enough DNS to ask a question.

const PADDING_BLOCK: usize = 128;

pub fn wire_name(name: &str) -> Vec<u8> {
    let labels = name.split_terminator('.').chain([""]);
    labels
        .flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat())
        .collect()
}

/// A padded query for the name's address, after its length.
pub fn query(name: &str) -> Vec<u8> {
    let header = [0x12, 0x34, 1, 0, 0, 1, 0, 0, 0, 0, 0, 1];
    let type_and_class = [0, 1, 0, 1];
    let opt_record = [0, 0, 41, 0x10, 0, 0, 0, 0, 0];
    let mut message = [&header[..], &wire_name(name), &type_and_class, &opt_record].concat();

    let len = (message.len() + 6).next_multiple_of(PADDING_BLOCK);
    let padding = (len - message.len() - 6) as u16;
    message.extend(
        [padding + 4, 12, padding]
            .into_iter()
            .flat_map(u16::to_be_bytes),
    );
    message.resize(len, 0);
    [&(len as u16).to_be_bytes()[..], &message].concat()
}

pub fn mentions(replies: &[u8], name: &str) -> bool {
    let name = wire_name(name);
    replies
        .windows(name.len())
        .any(|window| window.eq_ignore_ascii_case(&name))
}
