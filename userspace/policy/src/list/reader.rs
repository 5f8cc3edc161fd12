//! Reads one list file into the table, and keeps its report.

use std::path::Path;

use super::precedence::{Action, Effect};
use super::report::{Report, Skip, Skipped};
use super::syntax::Parser;
use super::table::Table;
use crate::{Error, text};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Block,
    Allow,
}

/// Where the parsers put what they find.
pub(super) struct Sink<'a> {
    table: &'a mut Table,
    report: Report,
    role: Role,
    file: u16,
    /// The line on which the current rule began.
    pub(super) line: u32,
}

impl Sink<'_> {
    pub(super) fn add(&mut self, name: &str, mut effect: Effect) -> Result<(), Skip> {
        if self.role == Role::Allow {
            effect.action = Action::Allow;
        }
        if is_ipv4_like(name) {
            return Err(Skip::Address);
        }
        if self
            .table
            .push(name, effect, self.file, self.line)
            .is_none()
        {
            return Err(if name.contains('*') {
                Skip::Pattern
            } else {
                Skip::NotAName
            });
        }
        if effect.blocks() && !effect.cancels {
            self.report.blocking += 1;
        } else {
            self.report.allowing += 1;
        }
        if !self.report.formats.contains(&effect.format) {
            self.report.formats.push(effect.format);
        }
        Ok(())
    }

    pub(super) fn has_rules(&self) -> bool {
        !self.report.formats.is_empty()
    }

    pub(super) fn skip(&mut self, reason: Skip, line: &str) {
        let first = || Skipped {
            count: 0,
            line: self.line,
            example: text::excerpt(text::trim(line)),
        };
        self.report
            .skipped
            .entry(reason)
            .or_insert_with(first)
            .count += 1;
    }
}

fn is_ipv4_like(name: &str) -> bool {
    name.bytes()
        .all(|byte| byte.is_ascii_digit() || byte == b'.')
        && name.split('.').count() == 4
}

pub(super) fn read(path: &Path, file: u16, role: Role, table: &mut Table) -> Result<Report, Error> {
    let report = Report {
        path: path.to_owned(),
        ..Report::default()
    };
    let mut sink = Sink {
        table,
        report,
        role,
        file,
        line: 0,
    };
    let mut parser = Parser::default();
    let mut filled_lines = 0;
    let mut lone_word = false;
    text::for_each_line(path, |number, raw| {
        let line = text::trim(raw);
        if line.is_empty() {
            return Ok(());
        }
        text::refuse_markup(line)?;
        filled_lines += 1;
        lone_word = filled_lines == 1 && line.bytes().all(|byte| byte.is_ascii_alphanumeric());
        parser.line(number, line, raw.starts_with([' ', '\t']), &mut sink)?;
        sink.table.check_size()
    })?;
    parser
        .finish()
        .map_err(|message| Error::at_line(path, sink.line, message))?;

    // What a failed download leaves behind must not pass for a list that blocks nothing.
    if filled_lines == 0 && role == Role::Block {
        return Err(Error::in_file(
            path,
            "empty: download it again, or put a # comment in it if that is meant",
        ));
    }
    if lone_word {
        let message =
            "one word, not a list: download it again, or write *.WORD for a top-level domain";
        return Err(Error::in_file(path, message));
    }
    if !sink.has_rules() {
        refuse_if_nothing_understood(&sink.report)?;
    }
    Ok(sink.report)
}

fn refuse_if_nothing_understood(report: &Report) -> Result<(), Error> {
    let is_list_syntax = |reason: &Skip| {
        matches!(
            reason,
            Skip::Pattern | Skip::Modifier | Skip::Cosmetic | Skip::Localhost
        )
    };
    let (understood, rest): (Vec<_>, Vec<_>) = report
        .skipped
        .iter()
        .partition(|(reason, _)| is_list_syntax(reason));
    let lines = |reasons: &[(&Skip, &Skipped)]| {
        reasons
            .iter()
            .map(|(_, skipped)| skipped.count)
            .sum::<usize>()
    };
    match rest.iter().max_by_key(|(_, skipped)| skipped.count) {
        // Any text has a few lines that could be patterns.
        Some((reason, Skipped { line, example, .. })) if lines(&rest) >= lines(&understood) => {
            let message = format!(
                "{reason}: \"{example}\"; no line of this file is a rule for a name, so it is not a list"
            );
            Err(Error::at_line(&report.path, *line, message))
        }
        _ => Ok(()),
    }
}
