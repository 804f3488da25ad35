//! A webhook receiver on loopback.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::support::without_repeats;
use crate::servers::eventually;

pub const ALLOW_LOOPBACK: (&str, &str) = ("STOCKLOCK_WEBHOOK_ALLOW_NETWORKS", "127.0.0.1/32");
/// In place of a status: the request gets no answer.
pub const HANG: u16 = 0;

#[derive(Clone)]
pub struct Call {
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    pub status: u16,
}

impl Call {
    /// By the verifier of the Standard Webhooks project.
    pub fn is_signed_with(&self, secret: &str) -> bool {
        let verifier = standardwebhooks::Webhook::new(secret).unwrap();
        verifier.verify(self.body.as_bytes(), &self.headers).is_ok()
    }

    pub fn events(&self) -> Vec<Value> {
        match serde_json::from_str(&self.body).unwrap() {
            Value::Array(events) => events,
            event => vec![event],
        }
    }
}

type Rule = Box<dyn Fn(&str) -> u16 + Send>;

pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<(Rule, Vec<Call>)>>,
    /// Sent with every answer.
    pub retry_after: watch::Sender<String>,
    /// While true, requests are recorded and wait for their answers.
    pub is_paused: watch::Sender<bool>,
    _server: AbortOnDropHandle<()>,
}

impl Receiver {
    pub async fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").await.unwrap())
    }

    pub fn on(listener: TcpListener) -> Self {
        let url = format!("http://{}/hook", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new((
            Box::new(|_: &str| 200_u16) as Rule,
            Vec::new(),
        )));
        let shared = state.clone();
        let (retry_after, wanted_delay) = watch::channel("0".to_owned());
        let (is_paused, pause) = watch::channel(false);
        let handle = async move |uri: Uri, headers: HeaderMap, body: String| {
            let status = {
                let (rule, calls) = &mut *shared.lock().unwrap();
                let (path, status) = (uri.path().into(), rule(&body));
                calls.push(Call {
                    path,
                    headers,
                    body,
                    status,
                });
                status
            };
            let _ = pause.clone().wait_for(|is_paused| !is_paused).await;
            let delay = wanted_delay.borrow().clone();
            match StatusCode::from_u16(status) {
                Ok(status) => (
                    status,
                    [("location", "/elsewhere".into()), ("retry-after", delay)],
                ),
                Err(_) => std::future::pending().await,
            }
        };
        let app = axum::Router::new().fallback(handle);
        let server = tokio::spawn(async { axum::serve(listener, app).await.unwrap() });
        Self {
            url,
            state,
            retry_after,
            is_paused,
            _server: AbortOnDropHandle::new(server),
        }
    }

    /// `rule` gives the status for a body.
    pub fn answer(&self, rule: impl Fn(&str) -> u16 + Send + 'static) {
        self.state.lock().unwrap().0 = Box::new(rule);
    }

    pub fn calls(&self) -> Vec<Call> {
        self.state.lock().unwrap().1.clone()
    }

    pub fn accepted(&self) -> Vec<Value> {
        let calls = self.calls().into_iter().filter(|call| call.status == 200);
        without_repeats(calls.flat_map(|call| call.events()).collect())
    }

    pub async fn until_accepted(&self, count: usize) -> Vec<Value> {
        let what = format!("{count} events are accepted");
        eventually(&what, async || self.accepted().len() >= count).await;
        self.accepted()
    }
}
