//! The OpenAPI document: what the handlers declare, plus what all of them share.

mod examples;

use axum::http::Method;
use utoipa::OpenApi as _;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, RefOr, ResponseBuilder, Schema, Server};

use super::Role;
use crate::domain::{Code, Problem};

#[derive(utoipa::OpenApi)]
#[openapi(
    info(description = "Deducts tickets and inventory without overselling.\n\n\
        Errors are `application/problem+json` with a stable `code`. After a 503 or a lost \
        connection, send the same request with the same `Idempotency-Key` again.\n\n\
        The examples work from top to bottom on an empty database, and `/docs` carries each new id \
        to the calls that need it. Give the webhook a URL of your own. Two calls have nothing to \
        remove there: giving up on an event, and forgetting a sink."),
    components(schemas(Problem)),
    tags(
        (name = "stock", description = "SKUs, their counters and their rules"),
        (name = "orders", description = "Take stock, and give it back"),
        (name = "events", description = "What changed, for other systems"),
        (name = "operations", description = "Health, metrics and the audit"),
    )
)]
struct Base;

pub fn document() -> OpenApi {
    let mut document = Base::openapi().merge_from(super::routes().into_openapi());
    // Relative to the document, so that it holds under a path prefix.
    document.servers = Some(vec![Server::new(".")]);
    let api_key = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(
        "An admin key may make every call. Each call lists the other roles that may: `checkout`, \
         `read` or `metrics`. `stocklock dev` needs no key.",
    ));
    let components = document.components.get_or_insert_default();
    components.add_security_scheme("api_key", SecurityScheme::Http(api_key.build()));
    for (path, item) in &mut document.paths.paths {
        for operation in item.get.iter_mut() {
            add_readers(operation, path);
            complete(operation, &[]);
        }
        for operation in [&mut item.post, &mut item.delete].into_iter().flatten() {
            complete(operation, &[408, 409, 413, 415]);
        }
        for operation in item.patch.iter_mut() {
            complete(operation, &[408, 409, 412, 413, 415]);
        }
    }
    document
}

/// A handler declares `admin` or `checkout`; the roles that only read follow from its path.
fn add_readers(operation: &mut Operation, path: &str) {
    let readers = [Role::Read, Role::Metrics].into_iter();
    let readers = readers.filter(|role| role.may_call(Role::Admin, &Method::GET, path));
    if let Some(security) = &mut operation.security {
        security.extend(readers.map(|role| SecurityRequirement::new("api_key", [role.name()])));
    }
}

fn complete(operation: &mut Operation, statuses: &[u16]) {
    if operation.security.is_some() {
        add_errors(operation, statuses);
    }
    forbid_null_body(operation);
    examples::add(operation);
}

/// The errors of every route that needs an API key, and those with `statuses`.
fn add_errors(operation: &mut Operation, statuses: &[u16]) {
    for status in [400, 401, 403, 404, 422, 500, 503].iter().chain(statuses) {
        let codes = Code::ALL.iter().filter(|code| code.status() == *status);
        let codes: Vec<String> = codes.map(|code| format!("`{}`", code.name())).collect();
        let problem = Content::new(Some(Ref::from_schema_name("Problem")));
        let response = ResponseBuilder::new()
            .description(codes.join(", "))
            .content("application/problem+json", problem);
        operation
            .responses
            .responses
            .entry(status.to_string())
            .or_insert(response.into());
    }
}

/// utoipa calls an optional body "this or null", and clients generated from that cannot omit it.
fn forbid_null_body(operation: &mut Operation) {
    let Some(RefOr::T(body)) = &mut operation.request_body else {
        return;
    };
    for content in body.content.values_mut() {
        if let RefOr::T(Content { schema, .. }) = content
            && let Some(RefOr::T(Schema::OneOf(choice))) = schema
        {
            let mut items = choice.items.iter();
            *schema = items.find(|item| matches!(item, RefOr::Ref(_))).cloned();
        }
    }
}
