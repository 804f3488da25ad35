//! Applies a file, all or nothing, through the same decision function as any other write.
//!
//! A first pass without locks finds the faults and the rows that change. Only those rows are
//! then locked, decided again and written, so sales of the others go on.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use sqlx::{Connection, Executor, PgConnection};
use utoipa::ToSchema;

use super::accidents;
use super::columns::SKU;
use super::sheet::{self, Faults, Row, Sheet};
use crate::domain::{
    BrokenInvariant, Changes, Code, Decision, Imported, LastCount, Map, Outcome, Problem, Request,
    Sku, Success, WorkingSet, decide,
};
use crate::store::load::{self, Rows};
use crate::store::{BEGIN_WRITE, Database, Write};

/// Rows per statement. Bounds the size of an outbox row, and of a pause for other tasks.
const CHUNK: usize = 2_000;
const LONGEST: std::time::Duration = std::time::Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Options {
    dry_run: bool,
    encoding: &'static Encoding,
}

impl Options {
    /// The charset is UTF-8 unless named. A byte order mark in the file overrides it.
    pub fn new(dry_run: bool, charset: Option<&str>) -> Result<Self, Problem> {
        let charset = charset.unwrap_or("utf-8");
        let unknown =
            || Code::UnsupportedMediaType.because(format!("{charset:?} is not a known charset"));
        Ok(Self {
            dry_run,
            encoding: Encoding::for_label(charset.as_bytes()).ok_or_else(unknown)?,
        })
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportReport)]
pub struct Report {
    pub dry_run: bool,
    pub rows: usize,
    pub created: usize,
    pub updated: usize,
    pub unchanged: usize,
    /// Columns that are unknown, or that hold live counters.
    pub ignored_columns: Vec<String>,
}

pub async fn import(
    database: &Database,
    file: impl AsRef<[u8]> + Send + 'static,
    options: Options,
) -> Result<Report, Problem> {
    let parsing = tokio::task::spawn_blocking(move || parse(file.as_ref(), options.encoding));
    let Sheet {
        mut rows,
        ignored_columns,
    } = parsing.await.map_err(|_| Problem::overloaded())??;
    // Pools come before the SKUs that draw from them, wherever they are in the file.
    rows.sort_by_key(|row| row.request.command.reshapes_catalogue());
    let total = rows.len();

    let work = async {
        let mut connection = database.writes.connect().await?;
        let mut decided = pass(&mut connection, &rows, Rows::Read).await?;
        if !options.dry_run {
            let mut results = decided.results.iter();
            rows.retain(|_| results.next() != Some(&Imported::Unchanged));
            for row in &rows {
                decided.counts.remove(&row.sku);
            }
            decided.results = apply(&mut connection, &rows, decided.counts).await?;
        }
        let _ = connection.close().await;
        Ok::<_, Problem>(decided.results)
    };
    let results = tokio::time::timeout(LONGEST, work)
        .await
        .map_err(|_| Problem::outcome_unknown())??;
    let count = |wanted| results.iter().filter(|result| **result == wanted).count();
    let created = count(Imported::Created);
    let updated = results.len() - created - count(Imported::Unchanged);
    Ok(Report {
        dry_run: options.dry_run,
        rows: total,
        created,
        updated,
        unchanged: total - created - updated,
        ignored_columns,
    })
}

#[derive(Default)]
struct Decided {
    /// One per row.
    results: Vec<Imported>,
    counts: Map<Sku, LastCount>,
}

fn parse(file: &[u8], encoding: &'static Encoding) -> Result<Sheet, Problem> {
    let (text, encoding, has_errors) = encoding.decode(file);
    if has_errors || text.contains('\0') {
        return Err(Code::InvalidRequest.because(format!(
            "the file is not {} text: save it as CSV UTF-8, or name its charset, such as windows-1252",
            encoding.name()
        )));
    }
    sheet::read(&text)
}

/// `counts` are those of the unchanged rows, whose times are stored without their stock rows.
async fn apply(
    db: &mut PgConnection,
    rows: &[Row],
    counts: Map<Sku, LastCount>,
) -> Result<Vec<Imported>, Problem> {
    if rows.is_empty() && counts.is_empty() {
        return Ok(Vec::new());
    }
    let mut transaction = db.begin_with(BEGIN_WRITE).await?;
    // Unlike a group, an import has nothing better to do than to wait for a row.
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
        send(&mut transaction, Some(write)).await?;
    }
    let decided = pass(&mut transaction, rows, Rows::Locked).await?;
    transaction.commit().await.map_err(|error| {
        tracing::warn!(%error, "an import's commit was not acknowledged");
        Problem::outcome_unknown()
    })?;
    Ok(decided.results)
}

/// Decides every row. With the rows locked, it also writes them.
async fn pass(db: &mut PgConnection, rows: &[Row], access: Rows) -> Result<Decided, Problem> {
    let mut set = load_rows(db, rows, access).await?;
    let mut faults = match access {
        Rows::Read => accidents::find(db, rows, &set).await?,
        Rows::Locked => Faults::default(),
    };
    let mut decided = Decided::default();
    let mut previous = None;
    for chunk in rows.chunks(CHUNK) {
        let deciding = async {
            tokio::task::yield_now().await;
            let Decision { outcomes, changes } =
                decide(&mut set, chunk.iter().map(|row| &row.request))?;
            for (row, outcome) in chunk.iter().zip(outcomes) {
                match outcome {
                    Outcome::Succeeded(Success::Imported(result)) => decided.results.push(result),
                    Outcome::Refused(problem) => {
                        let column = problem.field.unwrap_or(SKU);
                        faults.add(
                            row.number,
                            column,
                            problem.code,
                            problem.detail_without_field(),
                        );
                    }
                    other => return Err(BrokenInvariant(format!("a row gave {other:?}")).into()),
                }
            }
            let changed = changes.stocks.keys().filter_map(|sku| set.stocks.get(sku));
            let write = (access == Rows::Locked).then(|| Write::new(&set, &changes, changed));
            decided.counts.extend(changes.counts);
            Ok(write.transpose()?)
        };
        // Postgres writes one chunk while the next is decided.
        ((), previous) = tokio::try_join!(send(db, previous.take()), deciding)?;
    }
    send(db, previous).await?;
    faults.into_result().map(|()| decided)
}

async fn send(db: &mut PgConnection, write: Option<Write>) -> Result<(), Problem> {
    if let Some(write) = write
        && !write.run(db).await?
    {
        return Err(
            Code::Unavailable.because("a row changed during the import; nothing was imported")
        );
    }
    Ok(())
}

async fn load_rows(db: &mut PgConnection, rows: &[Row], access: Rows) -> sqlx::Result<WorkingSet> {
    let mut set = WorkingSet::default();
    let choices = rows
        .iter()
        .filter_map(|row| row.request.command.choice_joined());
    let mut skus: Vec<Sku> = rows
        .iter()
        .map(|row| &row.sku)
        .chain(choices)
        .cloned()
        .collect();
    skus.sort_unstable();
    skus.dedup();
    for chunk in skus.chunks(10 * CHUNK) {
        set.stocks
            .extend(load::by_sku(load::stocks(db, chunk, access).await?));
    }
    // Pools and members are only read: the catalogue lock keeps their own links as they are.
    let mut sources: Vec<Sku> = rows
        .iter()
        .flat_map(|row| set.skus_of(&row.request.command))
        .collect();
    sources.retain(|source| skus.binary_search(source).is_err());
    sources.sort_unstable();
    sources.dedup();
    load::stocks_and_pools(db, &mut set.stocks, &sources, Rows::Read).await?;
    set.now = load::clock(db).await?;
    let requests: Vec<&Request> = rows.iter().map(|row| &row.request).collect();
    load::related_rows(db, &mut set, requests.iter().copied()).await?;
    Ok(set)
}
