//! CSV records with the row numbers that a spreadsheet shows.

use std::io::{Read, Take};

use csv::{Reader, ReaderBuilder, StringRecord};

use crate::domain::{Code, Problem};

/// A record takes several times its length in memory.
const ROW_BYTES_MAX: u64 = 4 << 20;

pub struct Records<'a> {
    text: &'a [u8],
    separator: u8,
    reader: Reader<Take<&'a [u8]>>,
    row: u64,
    last_start: usize,
}

impl<'a> Records<'a> {
    pub fn new(text: &'a [u8], separator: u8) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.take(u64::MAX));
        Self {
            text,
            separator,
            reader,
            row: 0,
            last_start: 0,
        }
    }

    /// Reads the next record, and returns its row number.
    pub fn next(&mut self, record: &mut StringRecord) -> Result<Option<u64>, Problem> {
        let start = self.reader.position().byte() as usize;
        self.reader.get_mut().set_limit(ROW_BYTES_MAX);
        let outcome = self.reader.read_record(record);
        let row = self.row + 1 + self.empty_lines_at(start);
        if self.reader.get_ref().limit() == 0 {
            return Err(Code::TooLarge.because(format!(
                "row {row} has more than {ROW_BYTES_MAX} bytes: look for a quotation mark that is never closed"
            )));
        }
        if outcome.map_err(|error| Code::InvalidRequest.because(format!("row {row}: {error}")))? {
            (self.row, self.last_start) = (row, start);
            return Ok(Some(row));
        }
        Ok(None)
    }

    /// The CSV reader skips empty lines, and leaves the `\n` of a `\r\n` to the next record.
    fn empty_lines_at(&self, start: usize) -> u64 {
        let is_break = |at: &usize| matches!(self.text.get(*at), Some(b'\r' | b'\n'));
        let ends_pair = |at: usize| at > 0 && self.text[at - 1..=at] == *b"\r\n";
        let breaks = (start..).take_while(is_break);
        breaks.filter(|at| !ends_pair(*at)).count() as u64
    }

    /// The last row, if it has an open quote. That swallows the rest of a file without an error,
    /// so see if it would swallow more.
    pub fn unclosed_row(&self) -> Option<u64> {
        let last = self.text.get(self.last_start..).unwrap_or_default();
        let longer = [last, b"\nmore"].concat();
        let mut reader = Records::new(&longer, self.separator).reader;
        (reader.records().count() == 1).then_some(self.row)
    }
}
