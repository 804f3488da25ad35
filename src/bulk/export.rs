//! Writes the catalogue a page at a time, so memory is bounded and no connection waits on a reader.

use futures_util::{Stream, stream};

use super::columns::COLUMNS;
use crate::domain::{Code, Problem};
use crate::store::Pool;
use crate::store::stock::{self, Filter, Listing};

const PAGE: usize = 5_000;
/// Without it, Excel reads the file in the local code page.
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub fn export(pool: Pool, filter: Filter) -> impl Stream<Item = Result<Vec<u8>, Problem>> {
    stream::try_unfold(Some(filter), move |filter| page(pool.clone(), filter))
}

async fn page(
    pool: Pool,
    filter: Option<Filter>,
) -> Result<Option<(Vec<u8>, Option<Filter>)>, Problem> {
    let Some(filter) = filter else {
        return Ok(None);
    };
    let listing = pool
        .run(async |db| stock::list(db, &filter, PAGE as i64).await)
        .await?;
    let bytes = render(&listing, filter.after.is_none())
        .map_err(|error| Code::Unavailable.because(format!("cannot write the file: {error}")))?;
    let last = listing.stocks.get(PAGE - 1);
    let next = last.map(|last| Filter {
        after: Some(last.sku.clone()),
        ..filter
    });
    Ok(Some((bytes, next)))
}

fn render(listing: &Listing, is_first: bool) -> csv::Result<Vec<u8>> {
    let mut bytes = if is_first {
        BYTE_ORDER_MARK.to_vec()
    } else {
        Vec::new()
    };
    // Quotes keep a cell whole in a spreadsheet that splits on another separator.
    let mut file = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(&mut bytes);
    let columns = COLUMNS
        .iter()
        .filter_map(|column| Some((column.name, column.write?)));
    if is_first {
        file.write_record(columns.clone().map(|(name, _)| name))?;
    }
    for stock in &listing.stocks {
        let view = listing.view(stock);
        file.write_record(columns.clone().map(|(_, write)| write(&view)))?;
    }
    file.flush()?;
    drop(file);
    Ok(bytes)
}
