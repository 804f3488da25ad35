//! Applies a file, all or nothing, through the same decision function as any other write.
//!
//! A first pass without locks finds the faults and the rows that change. Only those rows are
//! then locked, decided again and written, so sales of the others go on.

use std::time::Duration;

use encoding_rs::Encoding;
use sqlx::{Connection, Executor, PgConnection};

use super::columns::ON_HAND;
use super::pass::{self, Failed, Pass};
use super::report::{Report, RowNote, refuse_unless_skipped};
use super::sheet::{self, Row, Sheet};
use super::{Options, suspect_skus};
use crate::domain::{Changes, Code, Imported, LastCount, Map, Origin, Problem, Sku, WorkingSet};
use crate::store::load::{self, Rows};
use crate::store::{BEGIN_WRITE, Database, Write};

const TIMEOUT: Duration = Duration::from_secs(300);
const ATTEMPTS_MAX: usize = 5;
/// One snapshot, so that a SKU's stock row and its last count are from the same moment.
/// JIT is off, as compiling a query over a large array takes longer than running it.
const BEGIN_READ: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL jit = off";

pub async fn import(
    database: &Database,
    file: impl AsRef<[u8]> + Send + 'static,
    encoding: &'static Encoding,
    options: Options,
    origin: Origin,
) -> Result<Report, Problem> {
    let reading = options.clone();
    let parsing =
        tokio::task::spawn_blocking(move || sheet::read(file.as_ref(), encoding, &reading));
    let Sheet { mut rows, report } = parsing.await.map_err(|_| Problem::overloaded())??;
    for row in &mut rows {
        row.set_origin(&origin, options.reason.as_ref());
    }
    // Pools come before what draws from them, and members before choices, wherever they are in the file.
    rows.sort_by_key(|row| {
        let patch = row.content().map(|row| &row.patch);
        let members = patch.and_then(|patch| patch.choose_from.as_ref());
        let pools = patch.and_then(|patch| patch.draws_from.as_ref());
        let has_members = members.is_some_and(|members| !members.is_empty());
        (has_members, pools.is_some_and(|pools| !pools.is_empty()))
    });

    let work = async {
        for _ in 0..ATTEMPTS_MAX {
            let mut db = database.writes.connect().await?;
            let outcome = attempt(&mut db, &rows, &options).await;
            let _ = db.close().await;
            match outcome {
                Ok(pass) => return Ok(finish(report, pass)),
                Err(Failed::Problem(problem)) => return Err(problem),
                Err(Failed::Contended) => {}
            }
        }
        Err(Code::Overloaded.because("others kept the file's rows busy; nothing was imported"))
    };
    tokio::time::timeout(TIMEOUT, work)
        .await
        .map_err(|_| Problem::outcome_unknown())?
}

async fn attempt<'a>(
    db: &mut PgConnection,
    rows: &'a [Row],
    options: &Options,
) -> Result<Pass<'a>, Failed> {
    let mut rows: Vec<&Row> = rows.iter().collect();
    let mut reading = db.begin_with(BEGIN_READ).await?;
    let set = pass::load(&mut reading, &rows, Rows::Read).await?;
    let suspects = suspect_skus::take(&mut reading, &mut rows, &set).await?;
    let mut first = pass::run(&mut reading, set, &rows, Rows::Read).await?;
    reading.rollback().await?;
    first.faults.extend(suspects);
    refuse_unless_skipped(&first.faults, options)?;
    if options.dry_run {
        return Ok(first);
    }

    let results = first.results.iter();
    let changed = results.filter(|(_, result)| *result != Imported::Unchanged);
    let rows: Vec<&Row> = changed.map(|(row, _)| *row).collect();
    for row in &rows {
        first.counts.remove(&row.sku);
    }
    let mut second = apply(db, &rows, first.counts, options).await?;
    second.faults.extend(first.faults);
    Ok(second)
}

/// `counts` are those of the unchanged rows, whose times are stored without their stock rows.
async fn apply<'a>(
    db: &mut PgConnection,
    rows: &[&'a Row],
    counts: Map<Sku, LastCount>,
    options: &Options,
) -> Result<Pass<'a>, Failed> {
    if rows.is_empty() && counts.is_empty() {
        return Ok(Pass::default());
    }
    let mut transaction = db.begin_with(BEGIN_WRITE).await?;
    // An import waits for a row lock and keeps the locks that it has. A group of orders soon times
    // out and releases its locks, so the import always makes progress.
    transaction
        .execute("SET LOCAL lock_timeout = 10000")
        .await?;
    load::lock_catalogue(&mut transaction).await?;
    if !counts.is_empty() {
        let changes = Changes {
            counts,
            ..Changes::default()
        };
        let write = Write::new(&WorkingSet::default(), &changes, std::iter::empty())?;
        pass::send(&mut transaction, Some(write)).await?;
    }
    let set = pass::load(&mut transaction, rows, Rows::Locked).await?;
    let pass = pass::run(&mut transaction, set, rows, Rows::Locked).await?;
    refuse_unless_skipped(&pass.faults, options)?;
    transaction.commit().await.map_err(|error| {
        tracing::warn!(%error, "an import's commit was not acknowledged");
        Problem::outcome_unknown()
    })?;
    Ok(pass)
}

fn finish(mut report: Report, pass: Pass) -> Report {
    for (row, result) in pass.results {
        match result {
            Imported::Created => report.created += 1,
            Imported::Updated => report.updated += 1,
            Imported::Unchanged => {}
            Imported::Short { shortfall } => {
                report.updated += 1;
                report.short.push(RowNote {
                    row: row.number,
                    sku: Some(row.sku.clone()),
                    column: ON_HAND.into(),
                    code: Some(Code::BelowCommitted.name().into()),
                    detail: format!(
                        "{} has {shortfall} fewer units than are held or sold; the sale is paused",
                        row.sku
                    ),
                    shortfall: Some(shortfall),
                });
            }
        }
    }
    report.choices = pass.choices;
    report
        .skipped
        .extend(pass.faults.into_iter().map(Into::into));
    report.skipped.sort_by_key(|note| note.row);
    report.short.sort_by_key(|note| note.row);
    report.unchanged = report.rows - report.created - report.updated - report.skipped.len();
    report
}
