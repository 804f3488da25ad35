//! Turns the text of a file into one command per row.

use csv::StringRecord;
use encoding_rs::Encoding;

use super::columns::{LOCATION, ON_HAND, SKU, Values};
use super::layout::Layout;
use super::report::{Fault, Report, RowNote, refuse, refuse_unless_skipped};
use super::{FILE_ROWS_MAX, Options, cells};
use crate::domain::{
    Code, Command, Count, CountedAt, ImportRow, Map, Note, Origin, Problem, Request, Sku,
};

pub struct Row {
    /// As a spreadsheet numbers it.
    pub number: u64,
    pub sku: Sku,
    pub request: Request,
}

impl Row {
    pub fn new(number: u64, sku: Sku, row: ImportRow) -> Self {
        let request = Command::Import(sku.clone(), Box::new(row)).into();
        Self {
            number,
            sku,
            request,
        }
    }

    /// Notes who sends it, and why.
    pub fn set_origin(&mut self, origin: &Origin, reason: Option<&Note>) {
        self.request.origin = origin.clone();
        if let Command::Import(_, row) = &mut self.request.command {
            row.patch.reason = reason.cloned();
        }
    }

    pub fn content(&self) -> Option<&ImportRow> {
        match &self.request.command {
            Command::Import(_, row) => Some(row),
            _ => None,
        }
    }

    /// The SKU in the row's own cell, if the row has a location.
    pub fn choice(&self) -> Option<&Sku> {
        self.request.command.choice_joined()
    }
}

pub struct Sheet {
    pub rows: Vec<Row>,
    /// All that the file alone tells.
    pub report: Report,
}

/// The charset is UTF-8 unless named. A byte order mark in the file overrides it.
pub fn encoding(charset: Option<&str>) -> Result<&'static Encoding, Problem> {
    let charset = charset.unwrap_or("utf-8");
    Encoding::for_label(charset.as_bytes()).ok_or_else(|| {
        Code::UnsupportedMediaType.because(format!("{charset:?} is not a known charset"))
    })
}

pub fn read(file: &[u8], encoding: &'static Encoding, options: &Options) -> Result<Sheet, Problem> {
    let (text, encoding, has_errors) = encoding.decode(file);
    if has_errors || text.contains('\0') {
        return Err(Code::InvalidRequest.because(format!(
            "the file is not {} text: save it as CSV UTF-8, or name its charset, such as windows-1252",
            encoding.name()
        )));
    }
    let counted_at = cells::counted_at(options.counted_at.as_deref().unwrap_or_default())
        .map_err(|why| Code::InvalidRequest.in_field("counted_at", why))?;
    let (layout, mut records) = Layout::find(&text, options)?;
    let mut reader = RowReader {
        is_count_file: layout.is_count_file(),
        layout: &layout,
        options,
        counted_at,
        first_rows: Map::default(),
        repeated: Map::default(),
        rows: Vec::new(),
        faults: Vec::new(),
        skipped: Vec::new(),
    };
    let (mut record, mut count) = (StringRecord::new(), 0);
    while let Some(number) = records.next(&mut record)? {
        if record.iter().all(|cell| cell.trim().is_empty()) || record == layout.header {
            continue;
        }
        count += 1;
        if count > FILE_ROWS_MAX {
            return Err(
                Code::TooLarge.because(format!("a file may have at most {FILE_ROWS_MAX} rows"))
            );
        }
        reader.read(&record, number);
    }
    // No option skips this fault, as it hides all later rows.
    if let Some(row) = records.unclosed_row() {
        let detail = "a quotation mark in this row is never closed";
        reader.faults.push(Fault::invalid(row, None, SKU, detail));
        refuse(&reader.faults)?;
    }
    let (rows, skipped) = reader.finish()?;
    let report = Report {
        dry_run: options.dry_run,
        rows: count,
        read_as: layout.renamed(),
        ignored_columns: layout.ignored(),
        skipped,
        ..Report::default()
    };
    Ok(Sheet { rows, report })
}

struct RowReader<'a> {
    layout: &'a Layout,
    options: &'a Options,
    is_count_file: bool,
    counted_at: Option<CountedAt>,
    first_rows: Map<Sku, u64>,
    /// For each row whose SKU comes again, where it does.
    repeated: Map<u64, u64>,
    rows: Vec<Row>,
    /// One per row at most.
    faults: Vec<Fault>,
    skipped: Vec<RowNote>,
}

/// A column, and what is wrong with its cell.
type CellError = (String, String);

impl RowReader<'_> {
    fn read(&mut self, record: &StringRecord, number: u64) {
        let (values, error) = self.values(record);
        let names = self.names(&values);
        let sku = names.as_ref().ok().map(|(sku, _)| sku.clone());
        let has_quantity_fault =
            |(column, _): &CellError| column == ON_HAND || !self.layout.has(column);
        if self.is_count_file && values.on_hand.is_none() && !error.iter().any(has_quantity_fault) {
            return self.skipped.push(RowNote {
                row: number,
                sku,
                column: ON_HAND.into(),
                code: None,
                detail: "is empty, or not stocked".into(),
                shortfall: None,
            });
        }
        let duplicate = sku.as_ref().and_then(|sku| {
            let first = *self.first_rows.entry(sku.clone()).or_insert(number);
            (first != number).then(|| {
                self.repeated.entry(first).or_insert(number);
                (SKU.into(), format!("{sku} is a duplicate of row {first}"))
            })
        });
        match names.and_then(|names| error.or(duplicate).map_or(Ok(names), Err)) {
            Ok((sku, choice)) => self
                .rows
                .push(Row::new(number, sku, self.row(values, choice))),
            Err((column, detail)) => {
                let fault = Fault::invalid(number, sku.as_ref(), &column, detail);
                self.faults.push(fault);
            }
        }
    }

    /// All that can be read, and the first error.
    fn values(&self, record: &StringRecord) -> (Values, Option<CellError>) {
        let (mut values, mut error) = (Values::default(), None);
        let mut has_count = false;
        for (column, position) in &self.layout.columns {
            // A short row leaves the missing fields as they are.
            let (Some(cell), Some(read)) = (record.get(*position), column.read) else {
                continue;
            };
            let is_empty = cell.trim().is_empty();
            if (is_empty && self.is_count_file) || (column.name == ON_HAND && has_count) {
                continue;
            }
            has_count |= column.name == ON_HAND;
            if let Err(detail) = read(cell, &mut values)
                && (error.is_none() || column.name == ON_HAND)
            {
                error = Some((column.name.into(), detail));
            }
        }
        let width = self.layout.header.len();
        if error.is_none()
            && record
                .iter()
                .skip(width)
                .any(|cell| !cell.trim().is_empty())
        {
            let detail = "has more cells than the header: put quotes round text or numbers that contain the separator";
            error = Some((format!("cell {}", width + 1), detail.into()));
        }
        (values, error)
    }

    /// The row's SKU, and the choice that it belongs to.
    fn names(&self, values: &Values) -> Result<(Sku, Option<Sku>), CellError> {
        if values.sku.is_empty() {
            return Err((SKU.into(), "is empty".into()));
        }
        // Shops export a SKU of digits as `'007`, so that a spreadsheet keeps it as text.
        let is_digits =
            |text: &&str| self.is_count_file && text.bytes().all(|b| b.is_ascii_digit());
        let text = values.sku.strip_prefix('\'').filter(is_digits);
        let sku = Sku::new(text.unwrap_or(&values.sku)).map_err(|why| (SKU.into(), why))?;
        if values.location.is_empty() {
            return Ok((sku, None));
        }
        let member = Sku::new(&format!("{sku}@{}", values.location))
            .map_err(|why| (LOCATION.into(), format!("with its SKU, it {why}")))?;
        Ok((member, Some(sku)))
    }

    fn row(&self, mut values: Values, member_of: Option<Sku>) -> ImportRow {
        values.patch.ignore_earlier_sales = self.options.ignore_earlier_sales;
        let at = values.counted_at.or(self.counted_at);
        ImportRow {
            patch: values.patch,
            count: values.on_hand.map(|units| Count { units, at }),
            member_of,
            exported_version: values.version,
        }
    }

    /// The good rows and the skipped ones.
    fn finish(mut self) -> Result<(Vec<Row>, Vec<RowNote>), Problem> {
        refuse_unless_skipped(&self.faults, self.options)?;
        // Nothing says which of two rows for one SKU is right.
        self.rows.retain(|Row { number, sku, .. }| {
            let Some(again) = self.repeated.get(number) else {
                return true;
            };
            let detail = format!("{sku} has a duplicate in row {again}");
            self.faults
                .push(Fault::invalid(*number, Some(sku), SKU, detail));
            false
        });
        self.skipped.extend(self.faults.into_iter().map(Into::into));
        Ok((self.rows, self.skipped))
    }
}
