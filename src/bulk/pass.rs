//! One pass over a file's rows: load, decide and, with the rows locked, write.

use sqlx::PgConnection;

use super::columns::{LOCATION, SKU};
use super::report::{Fault, refuse};
use super::sheet::Row;
use crate::domain::{
    BrokenInvariant, Decision, ImportRow, Imported, LastCount, Map, Outcome, Problem, Request, Sku,
    StockPatch, Success, WorkingSet, decide,
};
use crate::store::load::{self, Rows};
use crate::store::{Failure, Write};

/// Rows per statement. Bounds the size of an outbox row, and of a pause for other tasks.
const CHUNK: usize = 2_000;

#[derive(Default)]
pub struct Pass<'a> {
    /// The rows that have no fault.
    pub results: Vec<(&'a Row, Imported)>,
    pub faults: Vec<Fault>,
    pub counts: Map<Sku, LastCount>,
    pub choices: usize,
}

pub enum Failed {
    /// Another writer was in the way, so a new attempt can work.
    Contended,
    Problem(Problem),
}

impl From<Problem> for Failed {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

impl From<BrokenInvariant> for Failed {
    fn from(error: BrokenInvariant) -> Self {
        Self::Problem(error.into())
    }
}

impl From<sqlx::Error> for Failed {
    fn from(error: sqlx::Error) -> Self {
        match Failure::of(&error) {
            Failure::Conflict | Failure::Locked => Self::Contended,
            _ => Self::Problem(error.into()),
        }
    }
}

pub async fn load(db: &mut PgConnection, rows: &[&Row], access: Rows) -> sqlx::Result<WorkingSet> {
    let mut set = WorkingSet::default();
    let named = rows
        .iter()
        .flat_map(|row| row.choice().into_iter().chain([&row.sku]));
    let skus = sorted(named);
    for chunk in skus.chunks(10 * CHUNK) {
        let stocks = load::stocks(db, chunk, access).await?;
        set.stocks.extend(load::by_sku(stocks));
    }
    // Pools and members are only read: the catalogue lock keeps their own links as they are.
    let requests: Vec<&Request> = rows.iter().map(|row| &row.request).collect();
    let mut sources = Vec::new();
    for request in &requests {
        sources.extend(
            request
                .command
                .catalogue_edit()
                .into_iter()
                .flat_map(|(_, new)| new),
        );
    }
    sources.extend(set.stocks.values().flat_map(|stock| stock.sources()));
    sources.retain(|source| skus.binary_search(source).is_err());
    let sources = sorted(sources.into_iter());
    load::stocks_and_pools(db, &mut set.stocks, &sources, Rows::Read).await?;
    set.now = load::clock(db).await?;
    load::related_rows(db, &mut set, requests.iter().copied()).await?;
    Ok(set)
}

fn sorted<'a>(skus: impl Iterator<Item = &'a Sku>) -> Vec<Sku> {
    let mut skus: Vec<Sku> = skus.cloned().collect();
    skus.sort_unstable();
    skus.dedup();
    skus
}

/// Decides the rows, and then the choices that their locations make.
pub async fn run<'a>(
    db: &mut PgConnection,
    mut set: WorkingSet,
    rows: &[&'a Row],
    access: Rows,
) -> Result<Pass<'a>, Failed> {
    let mut pass = decide_all(db, &mut set, rows, access).await?;
    let choices = choice_rows(&set, &pass.results);
    let joined = decide_all(db, &mut set, &Vec::from_iter(&choices), access).await?;
    // Their members are decided already, so these cannot be skipped.
    refuse(&joined.faults)?;
    pass.choices = joined.results.len();
    Ok(pass)
}

/// One row for each choice that lacks members, so that it changes once however many it gains.
fn choice_rows(set: &WorkingSet, results: &[(&Row, Imported)]) -> Vec<Row> {
    let mut joining: Map<&Sku, Vec<&Row>> = Map::default();
    for (row, _) in results {
        if let Some(choice) = row.choice() {
            let stock = set.stocks.get(choice);
            if stock.is_none_or(|stock| !stock.rules.choose_from.contains(&row.sku)) {
                joining.entry(choice).or_default().push(row);
            }
        }
    }
    let rows = joining.into_iter().filter_map(|(choice, mut rows)| {
        rows.sort_by_key(|row| row.number);
        let (first, stock) = (rows.first()?, set.stocks.get(choice));
        let old = stock.iter().flat_map(|stock| &stock.rules.choose_from);
        let members = old.chain(rows.iter().map(|row| &row.sku));
        let patch = StockPatch {
            name: first
                .content()?
                .patch
                .name
                .clone()
                .filter(|_| stock.is_none()),
            choose_from: Some(members.cloned().collect()),
            ..StockPatch::default()
        };
        let row = ImportRow {
            patch,
            ..ImportRow::default()
        };
        let mut row = Row::new(first.number, choice.clone(), row);
        row.set_origin(
            &first.request.origin,
            first.content()?.patch.reason.as_ref(),
        );
        Some(row)
    });
    let mut rows: Vec<Row> = rows.collect();
    rows.sort_by_key(|row| row.number);
    rows
}

async fn decide_all<'a>(
    db: &mut PgConnection,
    set: &mut WorkingSet,
    rows: &[&'a Row],
    access: Rows,
) -> Result<Pass<'a>, Failed> {
    let mut pass = Pass::default();
    let mut previous = None;
    for chunk in rows.chunks(CHUNK) {
        let deciding = async {
            tokio::task::yield_now().await;
            let Decision { outcomes, changes } = decide(set, chunk.iter().map(|row| &row.request))?;
            for (row, outcome) in chunk.iter().zip(outcomes) {
                match outcome {
                    Outcome::Succeeded(Success::Imported(result)) => {
                        pass.results.push((row, result));
                    }
                    Outcome::Refused(problem) => pass.faults.push(fault(row, &problem)),
                    other => return Err(BrokenInvariant(format!("a row gave {other:?}")).into()),
                }
            }
            let changed = changes.stocks.keys().filter_map(|sku| set.stocks.get(sku));
            let write = (access == Rows::Locked).then(|| Write::new(set, &changes, changed));
            pass.counts.extend(changes.counts);
            Ok(write.transpose()?)
        };
        // Postgres writes one chunk while the next is decided.
        ((), previous) = tokio::try_join!(send(db, previous.take()), deciding)?;
    }
    send(db, previous).await?;
    Ok(pass)
}

fn fault(row: &Row, problem: &Problem) -> Fault {
    let column = match problem.field {
        Some("choose_from") if row.choice().is_some() => LOCATION,
        field => field.unwrap_or(SKU),
    };
    let problem = problem.code.because(problem.detail_without_field());
    Fault::new(row.number, Some(&row.sku), column, problem)
}

pub async fn send(db: &mut PgConnection, write: Option<Write>) -> Result<(), Failed> {
    if let Some(write) = write
        && !write.run(db).await?
    {
        return Err(Failed::Contended);
    }
    Ok(())
}
