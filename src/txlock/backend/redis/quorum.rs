//! Sends one operation to every node, and returns as soon as the majority is known.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use redis::RedisResult;
use tokio::sync::oneshot;

use super::{
    RedisHandle,
    node::{self, Asker, Op, Reply},
};
use crate::txlock::LockError;

pub enum Vote {
    /// A majority agreed; the number in the last reply.
    Carried(u64),
    /// The replies that refused.
    Refused(Vec<Reply>),
}

pub struct Quorum {
    nodes: Arc<[RedisHandle]>,
    asker: Arc<Asker>,
    /// Per node, closes when its latest operation ends. A release must not overtake an acquire.
    latest: Vec<Option<oneshot::Receiver<()>>>,
}

impl Quorum {
    pub fn new(nodes: Arc<[RedisHandle]>, asker: Arc<Asker>) -> Self {
        let latest = nodes.iter().map(|_| None).collect();
        Self {
            nodes,
            asker,
            latest,
        }
    }

    pub async fn vote(
        &mut self,
        op: Op,
        ticket: u64,
        agrees: fn(&Reply) -> bool,
    ) -> Result<Vote, LockError> {
        let majority = self.nodes.len() / 2 + 1;
        let mut replies = self.send(op, ticket);
        let (mut agreed, mut refusals, mut failure) = (0, Vec::new(), None);
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(reply) if agrees(&reply) => {
                    agreed += 1;
                    if agreed == majority {
                        return Ok(Vote::Carried(reply.number));
                    }
                }
                Ok(reply) => refusals.push(reply),
                Err(error) => failure = Some(error),
            }
            let answered = agreed + refusals.len();
            if agreed + replies.len() < majority && answered >= majority {
                return Ok(Vote::Refused(refusals));
            }
        }
        Err(failure.map_or_else(|| LockError::unavailable("no node"), LockError::unavailable))
    }

    fn send(
        &mut self,
        op: Op,
        ticket: u64,
    ) -> FuturesUnordered<BoxFuture<'static, RedisResult<Reply>>> {
        let alone = self.nodes.len() == 1;
        let send = |(node, latest): (&RedisHandle, &mut Option<oneshot::Receiver<()>>)| {
            let (node, asker) = (node.clone(), self.asker.clone());
            let (ended, next) = oneshot::channel();
            let previous = latest.replace(next);
            let call = async move {
                let _ended = ended;
                if let Some(previous) = previous {
                    let _ = previous.await;
                }
                node::run(&node, &asker, op, ticket).await
            };
            if alone {
                return call.boxed();
            }
            // A slow node finishes in the background.
            let task = tokio::spawn(call);
            async { task.await.map_err(std::io::Error::from)? }.boxed()
        };
        self.nodes.iter().zip(&mut self.latest).map(send).collect()
    }
}
