//! Lets many look-ups share one query.
//!
//! A look-up only joins a query that starts after it arrived, so it never misses a write that
//! was acknowledged before.

use std::hash::Hash;

use tokio::sync::{mpsc, oneshot};

use crate::domain::{Map, Problem};
use crate::store::{Halves, Pool};

const QUEUE_CAPACITY: usize = 16_384;
const MOST_PER_QUERY: usize = 2_000;

type Lookup<K, V> = (K, oneshot::Sender<Result<Option<V>, Problem>>);

pub struct Coalesced<K, V>(mpsc::Sender<Lookup<K, V>>);

impl<K, V> Coalesced<K, V>
where
    K: Clone + Ord + Hash + Send + 'static,
    V: Clone + Send + 'static,
{
    pub fn spawn<F>(pool: Pool, load: fn(Pool, Vec<K>) -> F) -> Self
    where
        F: Future<Output = sqlx::Result<Map<K, V>>> + Send + 'static,
    {
        let (queue, mut arrivals) = mpsc::channel::<Lookup<K, V>>(QUEUE_CAPACITY);
        tokio::spawn(async move {
            let mut lookups = Vec::new();
            while arrivals.recv_many(&mut lookups, MOST_PER_QUERY).await > 0 {
                let mut parts = Halves::of(lookups.len());
                while let Some(size) = parts.next_size() {
                    let keys = lookups[..size].iter().map(|(key, _)| key.clone());
                    let mut keys: Vec<K> = keys.collect();
                    keys.sort_unstable();
                    keys.dedup();
                    let found = match load(pool.clone(), keys).await {
                        Err(error) if parts.split(size, &error) => continue,
                        other => other.map_err(Problem::from),
                    };
                    for (key, reply) in lookups.drain(..size) {
                        let value = found.as_ref().map(|found| found.get(&key).cloned());
                        let _ = reply.send(value.map_err(Problem::clone));
                    }
                }
            }
        });
        Self(queue)
    }

    pub async fn get(&self, key: K) -> Result<Option<V>, Problem> {
        let (reply, value) = oneshot::channel();
        self.0
            .try_send((key, reply))
            .map_err(|_| Problem::overloaded())?;
        value.await.map_err(|_| Problem::overloaded())?
    }
}
