//! The leases that decide which instance relays to each sink.
//!
//! One task claims and renews all leases of this instance, so more sinks need no more queries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::connections::Connections;
use super::sql::{self, Renewal, ServerStart, SinkRecord};

const LEASE: Duration = Duration::from_secs(4);
const RENEW_EVERY: Duration = Duration::from_secs(1);
const SAVE_EVERY: Duration = Duration::from_millis(200);
const CLAIM_EVERY: Duration = Duration::from_millis(500);

type Request = (String, oneshot::Sender<Lease>);

#[derive(Clone)]
pub struct Leases(mpsc::UnboundedSender<Request>);

/// The right to relay to one sink. Dropping it saves the progress and frees the sink.
pub struct Lease {
    pub progress: Progress,
    expires: watch::Receiver<Instant>,
    granted_by: ServerStart,
    server: watch::Receiver<ServerStart>,
}

/// A sink's record, ahead of what is saved in Postgres.
#[derive(Clone)]
pub struct Progress(watch::Sender<SinkRecord>);

impl Progress {
    /// All of the record.
    pub fn get(&self) -> SinkRecord {
        self.0.borrow().clone()
    }

    /// The sink has every event up to this one.
    pub fn position(&self) -> i64 {
        self.0.borrow().position
    }

    /// Records that the sink has every event up to `position`. It is saved within 200 ms.
    pub fn move_to(&self, position: i64) {
        self.0.send_modify(|record| record.position = position);
    }

    /// Stops delivery until an operator sets `disabled` to false in the table `sinks`.
    pub fn disable(&self) {
        self.0.send_modify(|record| record.disabled = true);
    }

    /// Records why the sink fails or waits.
    pub fn set_error(&self, error: Option<String>) {
        // Postgres refuses a NUL, and the failed renewal would cost every sink its lease.
        let error = error.map(|text| text.replace('\0', ""));
        self.0.send_modify(|record| record.error = error);
    }
}

impl Leases {
    /// Also returns the task that serves it, which frees all sinks at `shutdown`.
    pub fn new(
        pool: Arc<dyn Connections>,
        server: watch::Receiver<ServerStart>,
        shutdown: CancellationToken,
    ) -> (Self, impl Future<Output = ()>) {
        let (sender, requests) = mpsc::unbounded_channel();
        let renewer = Renewer {
            pool,
            server,
            requests,
            wanted: HashMap::default(),
            held: HashMap::default(),
        };
        (Self(sender), renewer.run(shutdown))
    }

    /// Waits until this instance has the lease. `None` at shutdown.
    pub async fn acquire(&self, sink: &str) -> Option<Lease> {
        let (grant, granted) = oneshot::channel();
        self.0.send((sink.into(), grant)).ok()?;
        granted.await.ok()
    }
}

impl Lease {
    /// Waits until the lease has run out or was taken away, or another server has taken over.
    pub async fn lost(&self) {
        let (mut expires, mut server) = (self.expires.clone(), self.server.clone());
        let ran_out = async {
            loop {
                let deadline = *expires.borrow_and_update();
                if !matches!(timeout_at(deadline, expires.changed()).await, Ok(Ok(()))) {
                    return;
                }
            }
        };
        tokio::select! {
            () = ran_out => {}
            _ = server.wait_for(|server| *server != self.granted_by) => {}
        }
    }
}

struct Held {
    owner: Uuid,
    server: ServerStart,
    progress: Progress,
    saved: SinkRecord,
    /// Closed once the relay has dropped its [`Lease`].
    expires: watch::Sender<Instant>,
}

struct Renewer {
    pool: Arc<dyn Connections>,
    server: watch::Receiver<ServerStart>,
    requests: mpsc::UnboundedReceiver<Request>,
    wanted: HashMap<String, oneshot::Sender<Lease>>,
    held: HashMap<String, Held>,
}

impl Renewer {
    async fn run(mut self, shutdown: CancellationToken) {
        shutdown.run_until_cancelled(self.serve()).await;
        let release = async {
            join_all(self.held.values().map(|held| held.expires.closed())).await;
            self.renew(true).await
        };
        let _ = timeout(RENEW_EVERY, release).await;
    }

    /// A failed query is repeated in the next round. The sequencer logs a database that is away.
    async fn serve(&mut self) {
        let (mut renew_at, mut claim_at) = (Instant::now(), Instant::now());
        loop {
            let now = Instant::now();
            let is_due = now >= renew_at;
            if self.renew(is_due).await.is_ok() && is_due {
                renew_at = now + RENEW_EVERY;
            }
            if now >= claim_at {
                let _ = self.claim().await;
                claim_at = now + CLAIM_EVERY;
            }
            tokio::select! {
                () = sleep(SAVE_EVERY) => {}
                Some((name, grant)) = self.requests.recv() => {
                    self.wanted.insert(name, grant);
                    claim_at = now;
                }
            }
            while let Ok((name, grant)) = self.requests.try_recv() {
                self.wanted.insert(name, grant);
            }
        }
    }

    /// Saves the sinks that have changed or were released, and with `all` the others too.
    async fn renew(&mut self, all: bool) -> sqlx::Result<()> {
        let mut renewals = Vec::new();
        for (name, held) in &self.held {
            let (record, is_released) = (held.progress.get(), held.expires.is_closed());
            if all || is_released || record != held.saved {
                renewals.push(Renewal {
                    name: name.clone(),
                    owner: held.owner,
                    server: held.server,
                    is_released,
                    record,
                });
            }
        }
        if renewals.is_empty() {
            return Ok(());
        }
        let expires = Instant::now() + LEASE;
        let renewed = sql::renew(&*self.pool, &renewals, LEASE).await?;
        for renewal in renewals {
            let is_over = renewal.is_released || renewal.record.disabled;
            if is_over || !renewed.contains(&renewal.name) {
                self.held.remove(&renewal.name);
            } else if let Some(held) = self.held.get_mut(&renewal.name) {
                held.saved = renewal.record;
                held.expires.send_replace(expires);
            }
        }
        Ok(())
    }

    async fn claim(&mut self) -> sqlx::Result<()> {
        self.wanted.retain(|_, grant| !grant.is_closed());
        // The progress under an earlier lease is saved first.
        let names = self.wanted.keys().filter(|it| !self.held.contains_key(*it));
        let names = Vec::from_iter(names.map(String::as_str));
        if names.is_empty() {
            return Ok(());
        }
        let (owner, expires) = (Uuid::new_v4(), Instant::now() + LEASE);
        let server = *self.server.borrow();
        for (name, record) in sql::claim(&*self.pool, &names, owner, server, LEASE).await? {
            let held = Held {
                owner,
                server,
                progress: Progress(watch::Sender::new(record.clone())),
                saved: record,
                expires: watch::Sender::new(expires),
            };
            if let Some(grant) = self.wanted.remove(&name) {
                let _ = grant.send(Lease {
                    progress: held.progress.clone(),
                    expires: held.expires.subscribe(),
                    granted_by: server,
                    server: self.server.clone(),
                });
            }
            self.held.insert(name, held);
        }
        Ok(())
    }
}
