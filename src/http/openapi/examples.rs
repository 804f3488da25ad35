//! The examples of `/docs`, which work one after another on an empty database.

use serde_json::{Value, json};
use utoipa::openapi::link::LinkBuilder;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::{RefOr, Required};

use crate::domain::{Code, Problem, Sku};

const SKU: &str = "early-bird";

/// The operations in the order in which the page lists them. Any other comes last in its tag.
const SEQUENCE: &[&str] = &[
    "create_stock",
    "get_stock",
    "list_stock",
    "patch_stock",
    "adjust_stock",
    "import_stock",
    "transfer_stock",
    "list_movements",
    "export_stock",
    "place_order",
    "get_order",
    "edit_order",
    "extend_order",
    "confirm_order",
    "ship_order",
    "refund_order",
    "place_batch",
    "cancel_order",
    "run_commands",
    "list_orders",
    "report_sales",
    "erase_customer",
    "list_events",
    "create_webhook",
    "list_webhooks",
    "get_webhook",
    "rotate_webhook_secret",
    "replay_webhook",
    "list_webhook_failures",
    "discard_webhook_failure",
    "delete_webhook",
    "replay_sink",
    "delete_sink",
];

/// An operation, where its answer has an id, and the operations that go on with that id.
const LINKS: [(&str, &str, &[&str]); 3] = [
    (
        "place_order",
        "/id",
        &[
            "get_order",
            "edit_order",
            "extend_order",
            "confirm_order",
            "ship_order",
            "refund_order",
        ],
    ),
    ("place_batch", "/results/1/body/id", &["cancel_order"]),
    (
        "create_webhook",
        "/id",
        &[
            "get_webhook",
            "rotate_webhook_secret",
            "replay_webhook",
            "list_webhook_failures",
            "discard_webhook_failure",
            "delete_webhook",
        ],
    ),
];

pub fn add(operation: &mut Operation) {
    let name = operation.operation_id.clone().unwrap_or_default();
    let place = SEQUENCE.iter().position(|step| *step == name);
    let extensions = operation.extensions.get_or_insert_default();
    extensions.insert("x-order".into(), place.unwrap_or(SEQUENCE.len()).into());
    add_parameters(operation, &name);
    add_responses(operation, &name);
    if let (Some(RefOr::T(request)), Some(body)) = (&mut operation.request_body, body(&name))
        && let Some(RefOr::T(content)) = request.content.values_mut().next()
    {
        content.example = Some(body);
    }
}

/// The request bodies that depend on earlier steps. The others have their example in their schema.
fn body(operation: &str) -> Option<Value> {
    let items = json!([{"sku": SKU, "quantity": 2}]);
    Some(match operation {
        "import_stock" => json!("sku,name,total\ngeneral,General admission,250\n"),
        "transfer_stock" => json!({"from": "general", "to": SKU, "quantity": 10}),
        "place_order" => json!({"items": items, "hold_seconds": 600}),
        // The page puts in tomorrow.
        "extend_order" => json!({"expires_at": "2030-05-02T10:00:00Z"}),
        "place_batch" => json!({"orders": [
            {"idempotency_key": "batch-1-a", "items": items},
            {"idempotency_key": "batch-1-b", "items": items, "hold_seconds": 600},
        ]}),
        "run_commands" => json!({"commands": [
            {"idempotency_key": "commands-1-a", "adjust": {"sku": SKU, "delta": 2}},
            {"idempotency_key": "commands-1-b", "place": {"items": items}},
        ]}),
        _ => return None,
    })
}

fn add_parameters(operation: &mut Operation, name: &str) {
    for parameter in operation.parameters.iter_mut().flatten() {
        let RefOr::T(parameter) = parameter else {
            continue;
        };
        let example = match (parameter.name.as_str(), &parameter.parameter_in) {
            ("sku", ParameterIn::Path) => json!(SKU),
            ("Idempotency-Key", _) if parameter.required == Required::True => {
                json!(format!("{name}-1"))
            }
            _ => continue,
        };
        *parameter = ParameterBuilder::from(parameter.clone())
            .example(Some(example))
            .build();
    }
}

fn add_responses(operation: &mut Operation, name: &str) {
    for (status, response) in &mut operation.responses.responses {
        let RefOr::T(response) = response else {
            continue;
        };
        if let Some(RefOr::T(content)) = response.content.get_mut("application/problem+json") {
            content.example = problem(status).map(|problem| json!(problem));
        }
        let links = LINKS
            .iter()
            .filter(|(source, ..)| *source == name && status.starts_with('2'));
        for (_, pointer, targets) in links {
            for target in *targets {
                let id = format!("$response.body#{pointer}");
                let link = LinkBuilder::new().operation_id(*target).parameter("id", id);
                response
                    .links
                    .insert(target.to_string(), RefOr::T(link.build()));
            }
        }
    }
}

fn problem(status: &str) -> Option<Problem> {
    let sku = Sku::new(SKU).ok()?;
    Some(match status {
        "400" => Code::MalformedRequest.because("Idempotency-Key: send only one"),
        "401" => {
            Code::Unauthorized.because("send a valid API key as `Authorization: Bearer <key>`")
        }
        "403" => Code::Forbidden.because("this call needs an admin key"),
        "404" => Problem::no_such_sku(&sku),
        "408" => Code::RequestTimeout.because("the body did not arrive in time"),
        "409" => Code::InsufficientStock
            .because(format!("{sku} has 0 available and the order needs 2"))
            .about(&sku),
        "410" => Code::CursorExpired
            .because("retention has removed events that follow 41; the oldest cursor is 900"),
        "412" => Code::VersionMismatch.because("If-Match: the SKU has changed"),
        "413" => Code::TooLarge.because("the body may have at most 262144 bytes"),
        "415" => {
            Code::UnsupportedMediaType.because("send the header `Content-Type: application/json`")
        }
        "422" => Code::InvalidRequest.because("items[0].quantity: must be at least 1"),
        "500" => {
            Code::InternalError.because("the service failed on this request; nothing was changed")
        }
        "503" => Code::Unavailable.because("Postgres is read-only"),
        _ => return None,
    })
}
