//! Gives committed events their positions in the feed.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::connections::Connections;
use super::sql::{self, Head};
use crate::txlock::outage::Outage;

/// Between rounds, so that the sequencer's commits do not compete with those of the application.
const ROUND_PAUSE: Duration = Duration::from_millis(15);
/// Other instances wake nobody here. While the feed is quiet, it is checked this often.
const IDLE_POLL: Duration = Duration::from_millis(150);
const QUIET_AFTER: Duration = Duration::from_millis(500);

/// The head of the feed, or why a round failed.
type Round = Result<i64, Arc<sqlx::Error>>;

pub struct Sequencer {
    pool: Arc<dyn Connections>,
    /// When the last round started, and its result. Locked while a round runs.
    last_round: Mutex<(Instant, Round)>,
    pub head: watch::Sender<Head>,
}

impl Sequencer {
    pub fn new(pool: Arc<dyn Connections>, head: Head) -> Self {
        Self {
            pool,
            last_round: Mutex::new((Instant::now(), Ok(head.position))),
            head: watch::Sender::new(head),
        }
    }

    /// Numbers all that has committed. Callers share rounds, so together they use one connection.
    pub async fn round(&self) -> Round {
        let asked = Instant::now();
        let mut last = self.last_round.lock().await;
        if last.0 <= asked {
            let started = Instant::now();
            let round = sql::sequence(&*self.pool).await.map_err(Arc::new);
            if let Ok(head) = round {
                self.head
                    .send_if_modified(|known| std::mem::replace(known, head) != head);
            }
            *last = (started, round.map(|head| head.position));
        }
        last.1.clone()
    }

    pub async fn run(&self, committed: &Notify) {
        let mut outage = Outage::of("numbering events");
        let (mut head, mut moved_at) = (0, Instant::now());
        loop {
            match outage.watch(self.round().await) {
                Some(new) if new != head => (head, moved_at) = (new, Instant::now()),
                Some(_) => {}
                None => sleep(IDLE_POLL).await,
            }
            sleep(ROUND_PAUSE).await;
            if moved_at.elapsed() > QUIET_AFTER {
                let _ = timeout(IDLE_POLL, committed.notified()).await;
            }
        }
    }
}
