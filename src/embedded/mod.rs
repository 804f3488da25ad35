//! Private servers run as child processes, for `stocklock dev`, the lab, benchmarks and tests.
//!
//! Each listens on a free loopback port and ends with its parent, however the parent ends.
//! None is tied to the Tokio runtime that started it, so one can live in a `static`.
//!
//! ```no_run
//! # async fn example() -> anyhow::Result<()> {
//! use stocklock::embedded::{Options, Postgres, Redis};
//!
//! let postgres = Postgres::start(Options::temporary().set("max_connections", "50")).await?;
//! let database_url = postgres.create_database("shop").await?;
//! let mut redis = Redis::start(Options::temporary()).await?;
//! redis.kill().await?;
//! redis.restart().await?;
//! # Ok(()) }
//! ```

mod account;
mod folder;
mod locate;
mod options;
mod port;
mod postgres;
mod redis;
mod redis_cluster;
mod sentinel;
mod server;
mod zookeeper;

pub use self::redis::Redis;
pub use account::Account;
pub use folder::Folder;
pub use locate::{default_data_dir, find_program};
pub use options::Options;
pub use port::free_port;
pub use postgres::Postgres;
pub use redis_cluster::RedisCluster;
pub use sentinel::Sentinel;
pub use server::{Launch, Server};
pub use zookeeper::ZooKeeper;
