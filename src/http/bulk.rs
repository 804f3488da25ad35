//! CSV import and export.

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::routes;

use super::auth::Admin;
use super::body::{content_type, read_body};
use super::extract::Query;
use super::respond::ok;
use super::write::origin;
use super::{Routes, State};
use crate::bulk::{self, Options, Report};
use crate::domain::{Answer, Code, Problem, SaleState};
use crate::store::stock::Filter;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(import_stock))
        .routes(routes!(export_stock))
}

/// Import SKUs from CSV
///
/// Creates or updates by SKU, all or nothing. Only the columns in the file change. `total` sets the
/// total, and `on_hand` is a count of the shelf. A refusal lists its `errors` by row and column.
#[utoipa::path(post, path = "/v1/imports/stock", tag = "stock", security(("api_key" = ["admin"])),
    params(Options),
    request_body(content = String, content_type = "text/csv", example = "sku,name,total\nshirt-m,Tour shirt M,250\n"),
    responses((status = 200, description = "What changed", body = Report)))]
async fn import_stock(
    app: State,
    Admin(client): Admin,
    Query(options): Query<Options>,
    request: Request,
) -> Result<Answer, Problem> {
    let (media_type, parameters) = content_type(request.headers());
    if !matches!(
        media_type.as_str(),
        "text/csv" | "text/tab-separated-values"
    ) {
        return Err(Code::UnsupportedMediaType.because("send the header `Content-Type: text/csv`"));
    }
    let parameters = parameters.to_ascii_lowercase();
    let charset = parameters
        .split(';')
        .find_map(|parameter| parameter.trim().strip_prefix("charset="));
    let encoding = bulk::encoding(charset.map(|charset| charset.trim_matches('"')))?;
    let file = read_body(request, bulk::FILE_BYTES_MAX).await?;
    let _permit = app.imports.enter().await?;
    let report = bulk::import(
        &app.engine.database,
        file,
        encoding,
        options,
        origin(&client),
    )
    .await?;
    app.engine.committed.notify_one();
    Ok(ok(&report))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ExportQuery {
    #[param(inline)]
    sale_state: Option<SaleState>,
    /// Whether archived SKUs are exported too.
    #[serde(default)]
    archived: bool,
}

/// Export SKUs as CSV
///
/// With its `expected_total` and `version`, an import of the file cannot undo a later change.
#[utoipa::path(get, path = "/v1/exports/stock", tag = "stock", security(("api_key" = ["admin"])),
    params(ExportQuery),
    responses((status = 200, description = "The file", body = String, content_type = "text/csv")))]
async fn export_stock(
    app: State,
    _: Admin,
    Query(query): Query<ExportQuery>,
) -> Result<Response, Problem> {
    let filter = Filter {
        sale_state: query.sale_state,
        archived: query.archived,
        ..Filter::default()
    };
    let mut pages = bulk::export(app.engine.database.reads.clone(), filter).boxed();
    // Until the first page, a failure can still be an error response; later it aborts the body.
    let first = pages.next().await.transpose()?;
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (CONTENT_DISPOSITION, "attachment; filename=\"stock.csv\""),
    ];
    Ok((
        headers,
        Body::from_stream(stream::iter(first.map(Ok)).chain(pages)),
    )
        .into_response())
}
