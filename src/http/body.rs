//! Reads request bodies within limits of size, time and memory.

use std::time::Duration;

use axum::body::BodyDataStream;
use axum::extract::Request;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_TYPE, EXPECT};
use futures_util::StreamExt;
use hyper::body::Body as _;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::domain::{Code, Problem};

const BODY_WAIT: Duration = Duration::from_secs(10);
const DISCARD_WAIT: Duration = Duration::from_millis(500);
/// A large body gets one more second for each of these.
const BYTES_PER_SECOND_MIN: usize = 256 << 10;
/// A body up to this size is always accepted.
const SMALL_BYTES: usize = 16 << 10;

/// The bytes that all larger bodies may use together. Only what has arrived counts, so a stalled upload takes little.
static MEMORY_BUDGET: Semaphore = Semaphore::const_new(96 << 20);

#[derive(Default)]
pub struct Body {
    bytes: Vec<u8>,
    permit: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub async fn read_body(request: Request, bytes_max: usize) -> Result<Body, Problem> {
    let expects_continue = request.headers().contains_key(EXPECT);
    let declared = request.body().size_hint().lower();
    let mut chunks = request.into_body().into_data_stream();
    let refusal = if declared > bytes_max as u64 {
        if expects_continue {
            return Err(too_large(bytes_max));
        }
        too_large(bytes_max)
    } else {
        let wait = BODY_WAIT + Duration::from_secs((bytes_max / BYTES_PER_SECOND_MIN) as u64);
        match timeout(wait, collect(&mut chunks, bytes_max)).await {
            Ok(Ok(body)) => return Ok(body),
            Ok(Err(refusal)) => refusal,
            Err(_) => return Err(Code::RequestTimeout.because("the body did not arrive in time")),
        }
    };
    // Closing on a client that is still sending would reset the connection before it reads why.
    let discard = async { while let Some(Ok(_)) = chunks.next().await {} };
    let _ = timeout(DISCARD_WAIT, discard).await;
    Err(refusal)
}

async fn collect(chunks: &mut BodyDataStream, bytes_max: usize) -> Result<Body, Problem> {
    let mut body = Body::default();
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Code::MalformedRequest.because("the body was cut short"))?;
        let length = body.bytes.len() + chunk.len();
        if length > bytes_max {
            return Err(too_large(bytes_max));
        }
        if length > SMALL_BYTES {
            let more = MEMORY_BUDGET.try_acquire_many(chunk.len() as u32);
            let more = more.map_err(|_| Problem::overloaded())?;
            match &mut body.permit {
                Some(permit) => permit.merge(more),
                None => body.permit = Some(more),
            }
        }
        body.bytes.extend_from_slice(&chunk);
    }
    Ok(body)
}

fn too_large(bytes_max: usize) -> Problem {
    Code::TooLarge.because(format!("the body may have at most {bytes_max} bytes"))
}

/// The media type in lower case, and the text of its parameters.
pub fn content_type(headers: &HeaderMap) -> (String, &str) {
    let value = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or_default();
    let (media_type, parameters) = value.split_once(';').unwrap_or((value, ""));
    (media_type.trim().to_ascii_lowercase(), parameters)
}

/// A body that is JSON by its type, or else empty. It is the call's whole input: a parameter
/// such as `?dry_run=true` must not be ignored.
pub async fn read_json(request: Request, bytes_max: usize) -> Result<Body, Problem> {
    let has_query = request.uri().query().is_some_and(|query| !query.is_empty());
    let (media_type, _) = content_type(request.headers());
    let is_json = media_type == "application/json" || media_type.ends_with("+json");
    let body = read_body(request, bytes_max).await?;
    if has_query {
        return Err(Code::InvalidRequest.because("this call takes no query parameter"));
    }
    if !body.bytes.is_empty() && !is_json {
        return Err(
            Code::UnsupportedMediaType.because("send the header `Content-Type: application/json`")
        );
    }
    Ok(body)
}
