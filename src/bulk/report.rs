//! What an import tells: its report, or the faults that refuse the file.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Options;
use crate::domain::{Code, Problem, RowError, Sku};

const ERRORS_MAX: usize = 100;
/// Messages quote cells, which can be of any length.
const QUOTED_CHARS_MAX: usize = 600;

/// `rows = created + updated + unchanged`, plus the entries of `skipped`.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    pub dry_run: bool,
    pub rows: usize,
    pub created: usize,
    pub updated: usize,
    pub unchanged: usize,
    /// The choices that the `location` column created, or gave more members.
    pub choices: usize,
    /// Headings that were read as a column of another name.
    pub read_as: Vec<Renamed>,
    /// Columns that are unknown, or that hold live counters.
    pub ignored_columns: Vec<String>,
    /// Rows without a quantity, and with `skip_bad_rows` those that have a fault.
    pub skipped: Vec<RowNote>,
    /// Counts below what is promised. Their SKUs are paused.
    pub short: Vec<RowNote>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportedHeading)]
pub struct Renamed {
    pub heading: String,
    pub column: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportedRow)]
pub struct RowNote {
    /// The row as a spreadsheet numbers it, from 1.
    pub row: u64,
    pub sku: Option<Sku>,
    pub column: String,
    /// As in an error. Null if the row only lacks a quantity.
    pub code: Option<String>,
    pub detail: String,
    /// How many promised units a short count lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shortfall: Option<i64>,
}

/// Why a row cannot be applied.
#[derive(Clone, Debug)]
pub struct Fault {
    pub sku: Option<Sku>,
    pub error: RowError,
}

impl Fault {
    pub fn new(row: u64, sku: Option<&Sku>, column: &str, problem: Problem) -> Self {
        Self {
            sku: sku.cloned(),
            error: RowError {
                row,
                column: column.into(),
                code: problem.code,
                detail: shorten(&problem.detail),
            },
        }
    }

    pub fn invalid(row: u64, sku: Option<&Sku>, column: &str, detail: impl Into<String>) -> Self {
        Self::new(row, sku, column, Code::InvalidRequest.because(detail))
    }
}

impl From<Fault> for RowNote {
    fn from(Fault { sku, error }: Fault) -> Self {
        Self {
            row: error.row,
            sku,
            column: error.column,
            code: Some(error.code.name().into()),
            detail: error.detail,
            shortfall: None,
        }
    }
}

/// Refuses a file that has faults: with a 409 if it only clashes with the live stock, else a 422.
pub fn refuse(faults: &[Fault]) -> Result<(), Problem> {
    let mut errors: Vec<&RowError> = faults.iter().map(|fault| &fault.error).collect();
    errors.sort_by_key(|error| error.row);
    let Some(first) = errors.first() else {
        return Ok(());
    };
    let only_clashes = errors.iter().all(|error| error.code.status() == 409);
    let code = if only_clashes {
        first.code
    } else {
        Code::InvalidRequest
    };
    let more = match errors.len() - 1 {
        0 => String::new(),
        more => format!(" (and {more} more)"),
    };
    let mut problem = code.because(format!(
        "nothing was imported: row {}, {}: {}{more}",
        first.row, first.column, first.detail
    ));
    problem.facts.errors = errors.into_iter().take(ERRORS_MAX).cloned().collect();
    Err(problem)
}

/// As [`refuse`], for faults that the user may choose to skip.
pub fn refuse_unless_skipped(faults: &[Fault], options: &Options) -> Result<(), Problem> {
    if options.skip_bad_rows {
        return Ok(());
    }
    refuse(faults).map_err(|mut problem| {
        problem.detail += ". To apply any good rows, use --skip-bad-rows, or ?skip_bad_rows=true";
        problem
    })
}

pub fn shorten(text: &str) -> String {
    match text.char_indices().nth(QUOTED_CHARS_MAX) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
