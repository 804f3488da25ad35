//! Turns the text of a file into one command per row.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::columns::{self, Column, SKU};
use super::{MOST_ROWS, cells};
use crate::domain::{Code, Command, ImportRow, Map, Problem, Request, RowError, Sku, StockPatch};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down the header may be, below titles and notes.
const HEADER_WITHIN: usize = 50;
/// As many as a spreadsheet has.
const MOST_COLUMNS: usize = 16_384;
const MOST_ERRORS: usize = 100;

pub struct Row {
    /// As a spreadsheet numbers it.
    pub number: u64,
    pub sku: Sku,
    pub request: Request,
}

pub struct Sheet {
    pub rows: Vec<Row>,
    pub ignored_columns: Vec<String>,
}

/// The faults found in a file, of which the first are kept.
#[derive(Default)]
pub struct Faults {
    first: Vec<RowError>,
    count: usize,
}

impl Faults {
    pub fn add(&mut self, row: u64, column: &str, code: Code, detail: impl Into<String>) {
        self.count += 1;
        if self.first.len() < MOST_ERRORS {
            self.first.push(RowError {
                row,
                column: column.into(),
                code,
                detail: detail.into(),
            });
        }
    }

    /// A file that only clashes with the live stock is a 409; any other fault makes it a 422.
    pub fn into_result(mut self) -> Result<(), Problem> {
        self.first.sort_by_key(|error| error.row);
        let Some(RowError {
            row,
            column,
            code,
            detail,
        }) = self.first.first()
        else {
            return Ok(());
        };
        let only_clashes = self.first.iter().all(|error| error.code.status() == 409);
        let code = if only_clashes {
            *code
        } else {
            Code::InvalidRequest
        };
        let more = if self.count > 1 {
            format!(" (and {} more)", self.count - 1)
        } else {
            String::new()
        };
        let mut problem = code.because(format!(
            "nothing was imported: row {row}, {column}: {detail}{more}"
        ));
        problem.facts.errors = self.first;
        Err(problem)
    }
}

pub fn read(text: &str) -> Result<Sheet, Problem> {
    let (mut records, header) = find_header(text)?;
    let layout = Layout::of(&header)?;
    let (mut rows, mut faults) = (Vec::new(), Faults::default());
    let mut first_seen: Map<Sku, u64> = Map::default();
    let mut record = StringRecord::new();
    while let Some(number) = records.next(&mut record) {
        if record.iter().all(|cell| cell.trim().is_empty()) || record == header {
            continue;
        }
        if rows.len() + faults.count >= MOST_ROWS {
            return Err(Code::TooLarge.because(format!("a file may have at most {MOST_ROWS} rows")));
        }
        let Some((sku, patch)) = layout.read(&record, number, &mut faults) else {
            continue;
        };
        let first = *first_seen.entry(sku.clone()).or_insert(number);
        if first != number {
            faults.add(
                number,
                SKU,
                Code::InvalidRequest,
                format!("{sku} is a duplicate of row {first}"),
            );
        }
        rows.push(Row {
            number,
            sku: sku.clone(),
            request: Command::Import(
                sku,
                Box::new(ImportRow {
                    patch: *patch,
                    ..ImportRow::default()
                }),
            )
            .into(),
        });
    }
    if records.ends_inside_quotes() {
        faults.add(
            records.row,
            SKU,
            Code::InvalidRequest,
            "a quotation mark in this row is never closed",
        );
    }
    faults.into_result()?;
    Ok(Sheet {
        rows,
        ignored_columns: layout.ignored,
    })
}

/// Records with their row numbers, which count the empty lines that the CSV reader skips.
struct Records<'a> {
    text: &'a [u8],
    separator: u8,
    reader: Reader<&'a [u8]>,
    row: u64,
    last_start: usize,
}

impl<'a> Records<'a> {
    fn new(text: &'a [u8], separator: u8) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text);
        Self {
            text,
            separator,
            reader,
            row: 0,
            last_start: 0,
        }
    }

    fn next(&mut self, record: &mut StringRecord) -> Option<u64> {
        let start = usize::try_from(self.reader.position().byte()).ok()?;
        // A flexible reader of valid UTF-8 in memory has no error to give.
        self.reader.read_record(record).ok().filter(|more| *more)?;
        let (before, rest) = self.text.split_at_checked(start)?;
        let breaks = rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n'));
        let skipped = breaks.filter(|byte| **byte == b'\n').count() as u64;
        let ends_last_row = before.ends_with(b"\r") && rest.starts_with(b"\n");
        self.row += 1 + skipped - u64::from(ends_last_row);
        self.last_start = start;
        Some(self.row)
    }

    /// An open quote swallows the rest of a file without an error: see if it would swallow more.
    fn ends_inside_quotes(&self) -> bool {
        let longer = [
            self.text.get(self.last_start..).unwrap_or_default(),
            b"\nmore",
        ]
        .concat();
        Records::new(&longer, self.separator)
            .reader
            .records()
            .count()
            == 1
    }
}

/// The row and separator that give the most known columns, one of them the SKU.
fn find_header(text: &str) -> Result<(Records<'_>, StringRecord), Problem> {
    let mut best = None;
    let mut most = 0;
    for separator in SEPARATORS {
        let (mut records, mut record) = (
            Records::new(text.as_bytes(), separator),
            StringRecord::new(),
        );
        for _ in 0..HEADER_WITHIN {
            if records.next(&mut record).is_none() {
                break;
            }
            let known: Vec<&str> = record
                .iter()
                .take(MOST_COLUMNS)
                .filter_map(columns::named)
                .map(|column| column.name)
                .collect();
            if known.contains(&SKU) && known.len() > most.max(1) {
                most = known.len();
                best = Some((records, record));
                break;
            }
        }
    }
    let detail = "no header row: the file needs a column named sku, and another such as total";
    best.ok_or_else(|| Code::InvalidRequest.because(detail))
}

struct Layout {
    /// By position; `None` where the heading is unknown.
    columns: Vec<Option<&'static Column>>,
    sku_position: usize,
    ignored: Vec<String>,
}

impl Layout {
    fn of(header: &StringRecord) -> Result<Self, Problem> {
        if header.len() > MOST_COLUMNS {
            return Err(
                Code::TooLarge.because(format!("a file may have at most {MOST_COLUMNS} columns"))
            );
        }
        let (mut columns, mut ignored, mut used) = (Vec::new(), Vec::new(), Vec::new());
        for heading in header.iter().map(str::trim) {
            let column = columns::named(heading)
                .filter(|column| column.read.is_some() || column.name == SKU);
            match column {
                Some(Column { name, .. }) if used.contains(name) => {
                    return Err(Code::InvalidRequest
                        .because(format!("the header has the column {name} twice")));
                }
                Some(Column { name, .. }) => used.push(name),
                None if heading.is_empty() => {}
                None => ignored.push(heading.to_owned()),
            }
            columns.push(column);
        }
        let is_sku = |column: &Option<&Column>| column.is_some_and(|column| column.name == SKU);
        Ok(Self {
            sku_position: columns.iter().position(is_sku).unwrap_or_default(),
            columns,
            ignored,
        })
    }

    fn read(
        &self,
        record: &StringRecord,
        row: u64,
        faults: &mut Faults,
    ) -> Option<(Sku, Box<StockPatch>)> {
        let (mut sku, mut patch) = (None, Box::<StockPatch>::default());
        // A short row leaves the missing fields as they are.
        for (cell, column) in record.iter().zip(&self.columns) {
            let Some(Column { name, read, .. }) = column else {
                continue;
            };
            let result = match read {
                Some(read) => read(cell, &mut patch),
                None => cells::sku(cell).map(|found| sku = Some(found)),
            };
            if let Err(detail) = result {
                faults.add(row, name, Code::InvalidRequest, detail);
            }
        }
        if self.sku_position >= record.len() {
            faults.add(row, SKU, Code::InvalidRequest, "is missing");
        }
        if record
            .iter()
            .skip(self.columns.len())
            .any(|cell| !cell.trim().is_empty())
        {
            let detail = "has more cells than the header: put quotes round text or numbers that contain the separator";
            faults.add(
                row,
                &format!("cell {}", self.columns.len() + 1),
                Code::InvalidRequest,
                detail,
            );
        }
        Some((sku?, patch))
    }
}
