//! The sales report.

use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_DISPOSITION, CONTENT_TYPE, VARY};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::auth::Admin;
use super::extract::Query;
use super::respond::ok;
use super::{Routes, State};
use crate::domain::{Code, Problem, Sku, Time};
use crate::reports::sales;
use crate::store::orders::sales::{Period, Row, Scope};

const SKUS_MAX: usize = 100;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(report_sales))
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    Csv,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct SalesQuery {
    /// Repeatable. A choice shows the sums of its members. All SKUs by default.
    #[serde(default)]
    #[param(value_type = Vec<String>, required = false, max_items = 100)]
    sku: Vec<Sku>,
    /// The start, rounded down to a whole minute.
    #[param(value_type = Option<String>, format = DateTime)]
    from: Option<Time>,
    /// The end, which is left out, rounded up to a whole minute.
    #[param(value_type = Option<String>, format = DateTime)]
    to: Option<Time>,
    /// `day` by default.
    #[param(inline)]
    by: Option<Period>,
    /// Where days and hours begin, such as `Europe/Berlin`. `UTC` by default.
    time_zone: Option<String>,
    /// `json` by default, unless the `Accept` header starts with `text/csv`.
    #[param(inline)]
    format: Option<Format>,
}

#[derive(Serialize, ToSchema)]
struct SalesReport {
    /// By period, then by SKU. Rows whose figures are all 0 are left out.
    data: Vec<Row>,
}

/// Report sales
///
/// Units sold, refunded and expired per SKU and period, up to the latest commit.
#[utoipa::path(get, path = "/v1/reports/sales", tag = "orders", security(("api_key" = ["admin"])),
    params(SalesQuery),
    responses((status = 200, description = "The report",
        content((SalesReport = "application/json"), (String = "text/csv")))))]
async fn report_sales(
    app: State,
    _: Admin,
    headers: HeaderMap,
    Query(query): Query<SalesQuery>,
) -> Result<Response, Problem> {
    let invalid = |why: &str| Code::InvalidRequest.because(format!("query parameter {why}"));
    if query.sku.len() > SKUS_MAX {
        return Err(invalid(&format!("sku: at most {SKUS_MAX} are allowed")));
    }
    if query.to.is_some() && query.from > query.to {
        return Err(invalid("to: must not be earlier than `from`"));
    }
    let scope = Scope {
        skus: query.sku,
        from: query.from,
        to: query.to,
        by: query.by.unwrap_or_default(),
        time_zone: query.time_zone.unwrap_or_else(|| "UTC".into()),
    };
    let _turn = app.reports.enter().await?;
    let data = sales::report(&app.engine.database.reads, scope).await?;
    let accept = headers.get(ACCEPT).map(|value| value.as_bytes());
    let accepts_csv =
        accept.is_some_and(|value| value.to_ascii_lowercase().starts_with(b"text/csv"));
    let response = if query.format.map_or(accepts_csv, |f| f == Format::Csv) {
        let headers = [
            (CONTENT_TYPE, "text/csv; charset=utf-8"),
            (CONTENT_DISPOSITION, "attachment; filename=\"sales.csv\""),
        ];
        (headers, sales::to_csv(&data)?).into_response()
    } else {
        ok(&SalesReport { data }).into_response()
    };
    Ok(([(VARY, "accept")], response).into_response())
}
