//! Text files as people save and download them, read a block at a time.

use std::fmt::{self, Write};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use crate::Error;

const MIB: u64 = 1 << 20;
const MAX_TEXT: u64 = 2048 * MIB;
const MAX_LINE: u64 = MIB;
const BLOCK: u64 = MIB / 4;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Lists shrink to between a third and a twentieth; a decompression bomb, to a thousandth.
const MAX_EXPANSION: u64 = 100;
const ALWAYS_EXPANDED: u64 = 16 * MIB;
const EXCERPT_CHARS: usize = 80;

/// Displays a value with its control characters escaped, so that it stays text on one line.
pub struct Printable<T>(pub T);

impl<T: fmt::Display> fmt::Display for Printable<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|c| match c {
            '"' | '\'' | '\\' => f.write_char(c),
            _ => write!(f, "{}", c.escape_debug()),
        })
    }
}

/// The start of a line, short enough to quote.
pub(crate) fn excerpt(line: &str) -> String {
    match line.char_indices().nth(EXCERPT_CHARS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line.to_owned(),
    }
}

/// Trims white space, and the byte-order marks that joining files leaves inside one.
pub(crate) fn trim(line: &str) -> &str {
    line.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Yields valid UTF-8: a byte-order mark selects UTF-16, and stray bytes become U+FFFD.
fn decode(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(bytes)
}

/// Reads a whole file of at most `limit` bytes.
pub fn read_small(path: &Path, limit: u64) -> Result<String, Error> {
    let mut text = String::new();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .and_then(|_| decode(&bytes[..]).read_to_string(&mut text))
        .map_err(|error| Error::in_file(path, error))?;
    if bytes.len() as u64 > limit {
        return Err(Error::in_file(
            path,
            format!("larger than the limit of {} KiB", limit >> 10),
        ));
    }
    if text.contains('\0') {
        return Err(Error::in_file(path, "not a text file: save it as UTF-8"));
    }
    Ok(text)
}

/// Opens a file that may be gzipped, and gives the most text that it may hold.
fn open(path: &Path) -> io::Result<(Box<dyn Read>, u64)> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    if size > MAX_TEXT {
        return Err(io::Error::other(format!(
            "larger than the limit of {} MiB",
            MAX_TEXT / MIB
        )));
    }
    let mut magic = Vec::new();
    file.by_ref()
        .take(GZIP_MAGIC.len() as u64)
        .read_to_end(&mut magic)?;
    let gzipped = magic == GZIP_MAGIC;
    let bytes = io::Cursor::new(magic).chain(file);
    Ok(if gzipped {
        let limit = (size * MAX_EXPANSION).clamp(ALWAYS_EXPANDED, MAX_TEXT);
        (Box::new(decode(MultiGzDecoder::new(bytes))), limit)
    } else {
        (Box::new(decode(bytes)), MAX_TEXT)
    })
}

/// Calls `visit` with each line's number and text. LF, CRLF and CR all end a line.
/// A message returned by `visit` becomes an error at that line.
pub(crate) fn for_each_line(
    path: &Path,
    mut visit: impl FnMut(u32, &str) -> Result<(), String>,
) -> Result<(), Error> {
    let (mut reader, limit) = open(path).map_err(|error| Error::in_file(path, error))?;
    let mut buffer = Vec::new();
    let mut total = 0;
    let mut number = 1;
    loop {
        let read = reader
            .by_ref()
            .take(BLOCK)
            .read_to_end(&mut buffer)
            .map_err(|error| {
                let damaged = error.raw_os_error().is_none();
                let hint = if damaged {
                    " (the gzip data is cut short or damaged: download it again)"
                } else {
                    ""
                };
                Error::in_file(path, format!("{error}{hint}"))
            })?;
        total += read as u64;
        if total > limit {
            let message = format!(
                "expands past the limit of {} MiB for this file",
                limit / MIB
            );
            return Err(Error::in_file(path, message));
        }
        if memchr::memchr(0, &buffer).is_some() {
            let message = "not a text file: save it as UTF-8, and unpack any archive but gzip";
            return Err(Error::in_file(path, message));
        }

        let whole = if read == 0 {
            buffer.len()
        } else {
            whole_lines(&buffer)
        };
        let mut text =
            str::from_utf8(&buffer[..whole]).map_err(|error| Error::in_file(path, error))?;
        while !text.is_empty() {
            let end = memchr::memchr2(b'\n', b'\r', text.as_bytes()).unwrap_or(text.len());
            let (line, rest) = text.split_at(end);
            check_length(line.len())
                .and_then(|()| visit(number, line))
                .map_err(|message| Error::at_line(path, number, message))?;
            number += 1;
            text = rest
                .strip_prefix("\r\n")
                .or(rest.get(1..))
                .unwrap_or_default();
        }
        if read == 0 {
            return Ok(());
        }
        buffer.drain(..whole);
        check_length(buffer.len().saturating_sub(1))
            .map_err(|message| Error::at_line(path, number, message))?;
    }
}

/// The length of the lines known to be complete. A final CR may be half of a CRLF.
fn whole_lines(buffer: &[u8]) -> usize {
    let settled = buffer.strip_suffix(b"\r").unwrap_or(buffer);
    memchr::memrchr2(b'\n', b'\r', settled).map_or(0, |end| end + 1)
}

fn check_length(line: usize) -> Result<(), String> {
    if line as u64 > MAX_LINE {
        return Err(format!(
            "line longer than the limit of {} MiB",
            MAX_LINE / MIB
        ));
    }
    Ok(())
}

/// Refuses the web page that a failed download leaves in place of a list.
pub(crate) fn refuse_markup(line: &str) -> Result<(), String> {
    match line.as_bytes() {
        [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', ..] => Err(
            "an HTML page, not a list: download it again, from the address of the raw file".into(),
        ),
        _ => Ok(()),
    }
}
