//! Applies a file, all or nothing, through the same decision function as any other write.
//!
//! A first pass without locks finds the faults and the rows that change. Only those rows are
//! then locked, decided again and written, so sales of the others go on.

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use sqlx::{Connection, Executor, PgConnection};
use utoipa::ToSchema;

use super::sheet::{self, Faults, Row, Sheet};
use super::{accidents, columns};
use crate::domain::{Answer, Books, Code, Decision, Problem, Sku, decide};
use crate::engine::load_bystanders;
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
        let mut statuses = pass(&mut connection, &rows, Rows::Read).await?;
        if !options.dry_run {
            let mut changes = statuses.iter().map(|status| *status != UNCHANGED);
            rows.retain(|_| changes.next().unwrap_or(true));
            statuses = apply(&mut connection, &rows).await?;
        }
        let _ = connection.close().await;
        Ok::<_, Problem>(statuses)
    };
    let statuses = tokio::time::timeout(LONGEST, work)
        .await
        .map_err(|_| Problem::outcome_unknown())??;
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    let (created, updated) = (count(CREATED), count(UPDATED));
    Ok(Report {
        dry_run: options.dry_run,
        rows: total,
        created,
        updated,
        unchanged: total - created - updated,
        ignored_columns,
    })
}

const CREATED: u16 = 201;
const UPDATED: u16 = 200;
const UNCHANGED: u16 = 204;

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

async fn apply(db: &mut PgConnection, rows: &[Row]) -> Result<Vec<u16>, Problem> {
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let mut transaction = db.begin_with(BEGIN_WRITE).await?;
    // Unlike a group, an import has nothing better to do than to wait for a row.
    transaction
        .execute("SET LOCAL lock_timeout = 10000")
        .await?;
    load::lock_catalogue(&mut transaction).await?;
    let statuses = pass(&mut transaction, rows, Rows::Locked).await?;
    transaction.commit().await.map_err(|error| {
        tracing::warn!(%error, "an import's commit was not acknowledged");
        Problem::outcome_unknown()
    })?;
    Ok(statuses)
}

/// Decides every row and returns its status. With the rows locked, it also writes them.
async fn pass(db: &mut PgConnection, rows: &[Row], access: Rows) -> Result<Vec<u16>, Problem> {
    let mut books = load_books(db, rows, access).await?;
    let mut faults = match access {
        Rows::Read => accidents::find(db, rows, &books).await?,
        Rows::Locked => Faults::default(),
    };
    let mut statuses = Vec::with_capacity(rows.len());
    let mut previous = None;
    for chunk in rows.chunks(CHUNK) {
        let deciding = async {
            tokio::task::yield_now().await;
            let Decision { answers, changes } =
                decide(&mut books, chunk.iter().map(|row| &row.request));
            for (row, answer) in chunk.iter().zip(&answers) {
                note_refusal(&mut faults, row, answer);
                statuses.push(answer.status);
            }
            let changed = changes
                .stocks
                .keys()
                .filter_map(|sku| books.stocks.get(sku));
            Ok((access == Rows::Locked).then(|| Write::new(&books, &changes, changed)))
        };
        // Postgres writes one chunk while the next is decided.
        ((), previous) = tokio::try_join!(send(db, previous.take()), deciding)?;
    }
    send(db, previous).await?;
    faults.into_result().map(|()| statuses)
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

async fn load_books(db: &mut PgConnection, rows: &[Row], access: Rows) -> sqlx::Result<Books> {
    let mut books = Books::default();
    let mut skus: Vec<Sku> = rows.iter().map(|row| row.sku.clone()).collect();
    skus.sort_unstable();
    for chunk in skus.chunks(10 * CHUNK) {
        books
            .stocks
            .extend(load::by_sku(load::stocks(db, chunk, access).await?));
    }
    // Pools are only read: the catalogue lock keeps them from gaining pools of their own.
    let mut pools: Vec<Sku> = rows
        .iter()
        .flat_map(|row| books.skus_of(&row.request.command))
        .collect();
    pools.retain(|pool| skus.binary_search(pool).is_err());
    pools.sort_unstable();
    pools.dedup();
    books
        .stocks
        .extend(load::by_sku(load::stocks(db, &pools, Rows::Read).await?));
    load_bystanders(db, &mut books, rows.iter().map(|row| &row.request)).await?;
    books.now = load::clock(db).await?;
    Ok(books)
}

/// A refusal's detail starts with the field that it is about, which is the column.
fn note_refusal(faults: &mut Faults, row: &Row, answer: &Answer) {
    let Some(code) = answer.code else {
        return;
    };
    let problem: serde_json::Value = serde_json::from_str(&answer.body).unwrap_or_default();
    let detail = problem["detail"].as_str().unwrap_or_default();
    let (column, detail) = match detail.split_once(": ") {
        Some((field, detail)) if columns::named(field).is_some() => (field, detail),
        _ => ("draws_from", detail),
    };
    faults.add(row.number, column, code, detail);
}
