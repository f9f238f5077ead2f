//! Reads a request's body on its connection's tab.

use std::time::Duration;

use axum::Extension;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::{StatusCode, header};
use http_body_util::BodyExt;
use tonic::{Code, Status};

use super::tab::{Charge, Tab};

/// An API server gives up on a webhook long before.
const TIMEOUT: Duration = Duration::from_secs(10);

type Refusal = (StatusCode, Code, String);

/// Middleware that passes a request on once its body, of at most `limit` bytes, has arrived.
pub async fn whole_body(
    State(limit): State<usize>,
    Extension(tab): Extension<Tab>,
    request: Request,
    next: Next,
) -> Response {
    let (head, body) = request.into_parts();
    let is_grpc =
        head.headers.get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    match read_in_time(body, limit, &tab).await {
        // An answer may repeat the request, so the charge lasts as long as that does.
        Ok((whole, charge)) => {
            next.run(Request::from_parts(head, whole.into())).await.map(|body| holding(body, charge))
        }
        Err((_, code, why)) if is_grpc => Status::new(code, why).into_http(),
        Err((status, _, why)) => (status, why).into_response(),
    }
}

/// The same with no router, for an answer that is small whatever was asked.
pub async fn answer_body(body: Body, limit: usize, tab: &Tab, answer: impl FnOnce(&[u8]) -> Response) -> Response {
    match read_in_time(body, limit, tab).await {
        Ok((whole, _charge)) => answer(&whole),
        Err((status, _, why)) => (status, why).into_response(),
    }
}

async fn read_in_time(body: Body, limit: usize, tab: &Tab) -> Result<(Vec<u8>, Charge), Refusal> {
    let mut charge = tab.charge(0);
    let late = |_| {
        let why = format!("the request took over {TIMEOUT:?} to arrive");
        Err((StatusCode::REQUEST_TIMEOUT, Code::DeadlineExceeded, why))
    };
    let whole = tokio::time::timeout(TIMEOUT, read(body, limit, &mut charge)).await.unwrap_or_else(late)?;
    Ok((whole, charge))
}

async fn read(body: Body, limit: usize, charge: &mut Charge) -> Result<Vec<u8>, Refusal> {
    let (mut pieces, mut whole) = (body.into_data_stream(), Vec::new());
    while let Some(piece) = pieces.next().await {
        let piece = piece.map_err(|error| (StatusCode::BAD_REQUEST, Code::Aborted, error.to_string()))?;
        let length = whole.len() + piece.len();
        if length > limit {
            let why = format!("a request may have at most {limit} bytes");
            return Err((StatusCode::PAYLOAD_TOO_LARGE, Code::InvalidArgument, why));
        }
        // Room follows what has arrived, not the length that was announced, which costs a caller nothing.
        if length > whole.capacity() {
            let room = length.max(2 * whole.len()).min(limit);
            charge.raise_to(room);
            whole.reserve_exact(room - whole.len());
        }
        whole.extend_from_slice(&piece);
    }
    Ok(whole)
}

/// Keeps `charge` on the tab until the caller has taken the whole response.
pub(super) fn holding(body: Body, charge: Charge) -> Body {
    // Unlike `map_frame`, this leaves the body's length known.
    Body::new(body.map_err(move |error| {
        let _held = &charge;
        error
    }))
}
