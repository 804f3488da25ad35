//! Lets many look-ups share one query.
//!
//! A look-up only joins a query that starts after it arrived, so it never misses a write that
//! was acknowledged before. A damaged row fails only the look-ups that name it.

use std::marker::PhantomData;
use std::sync::Arc;

use futures_util::TryFutureExt;
use tokio::runtime::Handle;
use tower::ServiceBuilder;

use super::{Failure, Pool};
use crate::domain::{Map, Problem};
use crate::txlock::{
    Blame, Error, Group, GroupCommit, GroupCommitLayer, GroupError, GroupOptions, GroupRequest,
};

/// The rows of a whole query, among which are those that one look-up asked for.
pub type Found<K, V> = Result<Arc<Map<K, V>>, Problem>;

pub trait Shareable: Send + Sync + 'static {}
impl<T: Send + Sync + 'static> Shareable for T {}

struct Lookup<K, V>(Vec<K>, PhantomData<V>);

impl<K: Shareable, V: Shareable> GroupRequest for Lookup<K, V> {
    type Key = std::convert::Infallible;
    type Response = Arc<Map<K, V>>;
    type Error = sqlx::Error;

    fn keys(&self) -> impl IntoIterator<Item = Self::Key> {
        None
    }

    fn weight(&self) -> usize {
        self.0.len()
    }

    fn blame(error: &Error<sqlx::Error>) -> Blame {
        match error {
            Error::Inner(error) if Failure::of(error) == Failure::Rejected => Blame::BadRequest,
            _ => Blame::Server,
        }
    }
}

pub struct SharedQuery<K: Shareable, V: Shareable>(GroupCommit<Lookup<K, V>>);

impl<K: Shareable + Clone + Ord, V: Shareable> SharedQuery<K, V> {
    /// `query` gets distinct keys, and runs on `runtime`, one at a time.
    pub fn new<F>(
        pool: &Pool,
        runtime: &Handle,
        query: impl Fn(Pool, Vec<K>) -> F + Clone + Send + 'static,
    ) -> Self
    where
        F: Future<Output = sqlx::Result<Map<K, V>>> + Send + 'static,
    {
        let pool = pool.clone();
        let run = move |group: Group<Lookup<K, V>>| {
            let lookups = group.requests();
            let mut keys = Vec::from_iter(lookups.iter().flat_map(|lookup| &lookup.0).cloned());
            keys.sort_unstable();
            keys.dedup();
            query(pool.clone(), keys)
                .map_ok(move |found| std::iter::repeat_n(Arc::new(found), lookups.len()).collect())
                .inspect_err(super::failure::log_failure)
                .map_err(Error::Inner)
        };
        let options = GroupOptions {
            groups_max: 1,
            ..GroupOptions::default()
        };
        let layer = GroupCommitLayer::new(options).run_on(runtime.clone());
        Self(ServiceBuilder::new().layer(layer).service_fn(run))
    }

    pub async fn get(&self, key: K) -> Found<K, V> {
        self.0
            .submit_one(Lookup(vec![key], PhantomData))
            .await
            .map_err(problem)
    }

    /// One result for each list of keys, in order. An empty list costs nothing.
    pub async fn get_each(&self, lists: Vec<Vec<K>>) -> Vec<Found<K, V>> {
        let is_asked = Vec::from_iter(lists.iter().map(|keys| !keys.is_empty()));
        let asked = lists.into_iter().filter(|keys| !keys.is_empty());
        let lookups = asked.map(|keys| Lookup(keys, PhantomData)).collect();
        let (mut results, nothing) = (self.0.submit(lookups).await.into_iter(), Arc::default());
        let result = |is_asked: bool| match is_asked.then(|| results.next()).flatten() {
            Some(result) => result.map_err(problem),
            None => Ok(Arc::clone(&nothing)),
        };
        is_asked.into_iter().map(result).collect()
    }
}

fn problem(error: GroupError<sqlx::Error>) -> Problem {
    if let GroupError::Failed(error) = error
        && let Error::Inner(error) = &*error
    {
        return Failure::problem(error);
    }
    Problem::overloaded()
}
