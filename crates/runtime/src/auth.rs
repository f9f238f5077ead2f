//! Who is calling: bearer tokens for our audience, checked by TokenReview.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use http::HeaderMap;
use k8s_openapi::api::authentication::v1::{TokenReview, TokenReviewSpec};
use kube::Api;
use kube::api::PostParams;
use tokio::sync::Semaphore;
use tonic::Status;

use crate::listener::Tab;

/// A token for any other audience, such as the API server's, is refused: we must not be able to replay it.
pub const AUDIENCE: &str = "nhiguard";

const ACCEPTED_FOR: Duration = Duration::from_secs(60);
const REFUSED_FOR: Duration = Duration::from_secs(5);
/// While the API server is away, a token that it accepted this recently still serves.
const ACCEPTED_IN_OUTAGE_FOR: Duration = Duration::from_secs(600);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_CACHED: usize = 1024;
const MAX_TOKEN: usize = 8192;
const MAX_REVIEWS: usize = 8;

type Cache = HashMap<Box<str>, (Instant, Option<Arc<str>>)>;

/// Has each call of `services` show a token before any of its body is read. With `only`, it must be that user's.
pub fn require(services: Router, client: kube::Client, only: Option<String>) -> Router {
    let authenticator = Arc::new(Authenticator::new(client, &[AUDIENCE]));
    services.route_layer(from_fn(move |request: Request, next: Next| {
        let (authenticator, only) = (authenticator.clone(), only.clone());
        async move {
            match (authenticator.caller(request.headers()).await, only) {
                (Err(status), _) => return status.into_http(),
                (Ok(caller), Some(only)) if *caller != only => {
                    return Status::permission_denied(format!("only {only} may call this, not {caller}")).into_http();
                }
                (Ok(_), Some(_)) => request.extensions().get().into_iter().for_each(Tab::waive),
                (Ok(_), None) => {}
            }
            next.run(request).await
        }
    }))
}

pub struct Authenticator {
    audiences: &'static [&'static str],
    reviews: Api<TokenReview>,
    cache: Mutex<Cache>,
    /// Unknown callers must not be able to flood the API server through us.
    in_flight: Semaphore,
}

impl Authenticator {
    /// It takes a token for any of `audiences`.
    pub fn new(client: kube::Client, audiences: &'static [&'static str]) -> Self {
        Self { audiences, reviews: Api::all(client), cache: Mutex::default(), in_flight: Semaphore::new(MAX_REVIEWS) }
    }

    /// The caller's username.
    pub async fn caller(&self, headers: &HeaderMap) -> Result<Arc<str>, Status> {
        let header = headers.get("authorization").and_then(|value| value.to_str().ok());
        let token = header
            .and_then(|value| value.strip_prefix("Bearer "))
            .filter(|token| (1..=MAX_TOKEN).contains(&token.len()));
        let token = token.ok_or_else(|| {
            Status::unauthenticated("send `authorization: Bearer TOKEN`, with a token for the audience nhiguard")
        })?;
        let cached = self
            .cache
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .get(token)
            .map(|(at, user)| (at.elapsed(), user.clone()));
        let user = match cached {
            Some((age, user)) if age < if user.is_some() { ACCEPTED_FOR } else { REFUSED_FOR } => user,
            stale => match (self.review(token).await, stale) {
                (Ok(user), _) => user,
                (Err(_), Some((age, Some(user)))) if age < ACCEPTED_IN_OUTAGE_FOR => Some(user),
                (Err(why), _) => return Err(Status::unavailable(format!("cannot check the token: {why}"))),
            },
        };
        user.ok_or_else(|| Status::unauthenticated("the token is not valid for the audience nhiguard"))
    }

    async fn review(&self, token: &str) -> Result<Option<Arc<str>>, String> {
        let audiences = Some(self.audiences.iter().map(|&audience| audience.to_owned()).collect());
        let spec = TokenReviewSpec { token: Some(token.to_owned()), audiences };
        let ask = async {
            let _permit = self.in_flight.acquire().await;
            self.reviews.create(&PostParams::default(), &TokenReview { spec, ..TokenReview::default() }).await
        };
        let review = tokio::time::timeout(REVIEW_TIMEOUT, ask).await.map_err(|_| crate::NO_ANSWER)?;
        let status = review.map_err(|error| crate::chain(&error))?.status.unwrap_or_default();
        let valid = status.authenticated == Some(true)
            && status.audiences.iter().flatten().any(|audience| self.audiences.contains(&audience.as_str()));
        let user: Option<Arc<str>> = status.user.and_then(|user| user.username).filter(|_| valid).map(Into::into);

        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        if cache.len() >= MAX_CACHED {
            cache.retain(|_, (at, user)| user.is_some() && at.elapsed() < ACCEPTED_FOR);
        }
        if cache.len() < MAX_CACHED {
            cache.insert(token.into(), (Instant::now(), user.clone()));
        }
        Ok(user)
    }
}
