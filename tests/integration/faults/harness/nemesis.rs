//! The servers under test, and the faults that strike them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use stocklock::embedded::{Postgres, Redis};
use stocklock::txlock::RedisHandle;
use tokio::time::sleep;

use crate::servers::{self, eventually};
use crate::support::{Api, BackendWatch, Deployment, Guards, Instance, Proxy};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    EndInstance(Signal),
    FreezeInstance,
    KillPostgres,
    LoseCommitReply,
    BlackHole,
    ReadOnlySpell,
    LockTable,
    SmallRedis,
    KillRedis,
    FreezeRedis,
    WipeRedis,
}

pub const FAULTS: [Fault; 12] = [
    Fault::EndInstance(Signal::SIGKILL),
    Fault::EndInstance(Signal::SIGTERM),
    Fault::FreezeInstance,
    Fault::KillPostgres,
    Fault::LoseCommitReply,
    Fault::BlackHole,
    Fault::ReadOnlySpell,
    Fault::LockTable,
    Fault::SmallRedis,
    Fault::KillRedis,
    Fault::FreezeRedis,
    Fault::WipeRedis,
];

/// Stands in for a load balancer: a restarted instance has a new port.
pub type Addresses = Arc<Mutex<Vec<Api>>>;

pub struct Cluster {
    instances: Vec<Instance>,
    /// One for each instance, between it and Postgres.
    proxies: Vec<Proxy>,
    addresses: Addresses,
    pub deployment: Deployment,
    postgres: Postgres,
}

impl Cluster {
    pub async fn start(guards: Guards) -> Self {
        let postgres = servers::postgres().await;
        let deployment = Deployment::on(postgres.create_database("shop").await.unwrap()).await;
        deployment.remove(guards).await;
        let mut cluster = Self {
            instances: vec![],
            proxies: vec![],
            addresses: Addresses::default(),
            deployment,
            postgres,
        };
        for index in 0..3 {
            cluster.proxies.push(
                Proxy::start(&cluster.deployment.database_url, cluster.postgres.port()).await,
            );
            cluster.start_instance(index).await;
        }
        cluster
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses.clone()
    }

    async fn start_instance(&mut self, index: usize) {
        let instance = self
            .deployment
            .start_with(&[("DATABASE_URL", &self.proxies[index].url)])
            .await;
        self.instances.insert(index, instance);
        *self.addresses.lock().unwrap() = self
            .instances
            .iter()
            .map(|instance| Api::clone(instance))
            .collect();
    }

    /// Strikes with each of `faults` in a random order, spread over `progress` from 0 to 1.
    pub async fn torment(&mut self, seed: u64, faults: &[Fault], progress: impl Fn() -> f64) {
        let (mut random, mut faults) = (StdRng::seed_from_u64(seed), faults.to_vec());
        faults.shuffle(&mut random);
        let backends = BackendWatch::start(&self.deployment);
        let steps = faults.len() as f64 + 1.0;
        for (fault, step) in faults.into_iter().map(Some).chain([None]).zip(1..) {
            while progress() < f64::from(step) / steps {
                sleep(Duration::from_millis(20)).await;
            }
            if let Some(fault) = fault {
                sleep(Duration::from_millis(random.random_range(0..300))).await;
                self.strike(fault, &mut random).await;
                self.until_sales_resume(fault).await;
                backends.assert_within_limits();
            }
        }
    }

    /// Every instance commits again, and a client gets a new order.
    async fn until_sales_resume(&self, fault: Fault) {
        let what = format!("sales resume after {fault:?}");
        for instance in &self.instances {
            // A refusal is stored under its key, and changes nothing that the checks compare.
            eventually(&what, async || {
                instance.buy("shirt", 1_000_000).await.status == 409
            })
            .await;
            eventually(&what, async || instance.get("/readyz").await.status == 200).await;
        }
        let orders = async || self.deployment.count("SELECT count(*) FROM orders").await;
        let before = orders().await;
        eventually(&what, async || orders().await > before).await;
    }

    async fn strike(&mut self, fault: Fault, random: &mut StdRng) {
        let victim = random.random_range(0..self.instances.len());
        // Either side of the lock's TTL and of the idle-transaction timeout.
        let outage = sleep(Duration::from_millis(random.random_range(200..3500)));
        let redis = &mut self.deployment.redis;
        match fault {
            Fault::EndInstance(signal) => {
                let exit = self.instances.remove(victim).end(signal).await;
                assert_eq!(exit.success(), signal == Signal::SIGTERM);
                self.start_instance(victim).await;
            }
            Fault::FreezeInstance => {
                self.instances[victim].signal(Signal::SIGSTOP);
                outage.await;
                self.instances[victim].signal(Signal::SIGCONT);
            }
            Fault::KillPostgres => {
                self.postgres.kill().await.unwrap();
                self.postgres.restart().await.unwrap();
            }
            Fault::LoseCommitReply => self.proxies.iter().for_each(Proxy::lose_next_commit_reply),
            Fault::BlackHole => self.proxies[victim].black_hole(),
            Fault::ReadOnlySpell => {
                self.deployment.set_read_only(true).await;
                outage.await;
                self.deployment.set_read_only(false).await;
            }
            Fault::LockTable => {
                let mut blocker = self.deployment.db.begin().await.unwrap();
                let lock = sqlx::query("LOCK TABLE stock").execute(&mut *blocker);
                lock.await.unwrap();
                outage.await;
                // So that some spells outlast the timeout of a query.
                sleep(Duration::from_secs(3)).await;
                blocker.rollback().await.unwrap();
            }
            Fault::SmallRedis => {
                tell(redis, &["CONFIG", "SET", "maxmemory", "1mb"]).await;
                outage.await;
                tell(redis, &["CONFIG", "SET", "maxmemory", "0"]).await;
                // The stream may be trimmed to fit. Without it, the relay sends every event again.
                tell(redis, &["FLUSHALL"]).await;
            }
            Fault::KillRedis => {
                redis.kill().await.unwrap();
                outage.await;
                redis.restart().await.unwrap();
            }
            Fault::FreezeRedis => {
                redis.signal(Signal::SIGSTOP).unwrap();
                outage.await;
                redis.signal(Signal::SIGCONT).unwrap();
            }
            Fault::WipeRedis => tell(redis, &["FLUSHALL"]).await,
        }
    }
}

async fn tell(redis: &Redis, command: &[&str]) {
    let mut redis = RedisHandle::open(&redis.url())
        .unwrap()
        .with_timeout(Duration::from_secs(30));
    redis::Cmd::new()
        .arg(command)
        .exec_async(&mut redis)
        .await
        .unwrap();
}
