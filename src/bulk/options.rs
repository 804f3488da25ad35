//! How a file is imported: the same options as flags and as query parameters.

use serde::{Deserialize, Serialize};
use utoipa::IntoParams;

use crate::domain::Note;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize, IntoParams)]
#[group(id = "options")]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// Check the file and count its changes, but change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// When the shelf was counted: a time with its zone, or `now`. Required once a SKU has shipped
    #[arg(long, value_name = "TIME")]
    pub counted_at: Option<String>,
    /// Read a heading as a column, as in `on_hand=Bestand` or `on_hand:Bestand`. Repeatable. Without
    /// a heading, that column is not read
    #[arg(long, value_name = "COLUMN=HEADING")]
    pub column: Vec<String>,
    /// Apply the good rows, and report the others as skipped
    #[arg(long)]
    pub skip_bad_rows: bool,
    /// Accept a file that has unknown columns and no quantity column
    #[arg(long)]
    pub ignore_unknown: bool,
    /// Let a SKU with held or sold units draw more from a pool
    #[arg(long)]
    pub ignore_earlier_sales: bool,
    /// Shown on each movement of the import
    #[arg(long, value_parser = Note::new)]
    #[param(value_type = Option<String>)]
    pub reason: Option<Note>,
}
