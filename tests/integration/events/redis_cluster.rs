//! Locks, the event stream and the queue on a Redis Cluster of three primaries with replicas.

use std::collections::BTreeSet;
use std::time::Duration;

use redis::AsyncCommands;
use serde_json::Value;
use stocklock::embedded::{Options, Redis, RedisCluster};
use stocklock::txlock::RedisHandle;

use super::support::*;
use crate::servers::eventually;
use crate::support::{Deployment, Instance, count_status, rush};

const QUEUE: &str = "stocklock:orders";
const RESULTS: &str = "stocklock:orders:results";
const LOCKS: &str = "{stocklock:locks}:fence";

struct Shop {
    instances: [Instance; 2],
    cluster: RedisCluster,
    _deployment: Deployment,
}

impl Shop {
    /// Its instances connect as the user that the docs show.
    async fn open() -> Self {
        let options = Options::temporary().set("cluster-node-timeout", "2000");
        let (deployment, cluster) = tokio::join!(Deployment::new(), RedisCluster::start(options));
        let cluster = cluster.unwrap();
        let more = ["~{stocklock:*", "+cluster|slots", "+asking"];
        let user = |node| documented_user(node, &more);
        let urls = Vec::from_iter(cluster.nodes.iter().map(user)).join(",");
        let settings = [
            ("STOCKLOCK_LOCK_BACKEND", "cluster"),
            ("STOCKLOCK_LOCK_URLS", &urls),
            ("STOCKLOCK_QUEUE_STREAM", QUEUE),
        ];
        let start = || deployment.start_with(&settings);
        Self {
            instances: tokio::join!(start(), start()).into(),
            cluster,
            _deployment: deployment,
        }
    }

    fn redis(&self) -> RedisHandle {
        let handle = RedisHandle::cluster(&self.cluster.urls()).unwrap();
        handle.with_timeout(Duration::from_secs(30))
    }

    /// The JSON in the first field of each entry; none while the stream's node is away.
    async fn entries(&self, stream: &str) -> Vec<Value> {
        let entries: Vec<(String, Vec<String>)> =
            self.redis().xrange_all(stream).await.unwrap_or_default();
        let parse = |(_, fields): (_, Vec<String>)| serde_json::from_str(&fields[1]).unwrap();
        entries.into_iter().map(parse).collect()
    }

    async fn enqueue(&self, commands: impl IntoIterator<Item = String>) {
        let mut redis = self.redis();
        for command in commands {
            let fields = [("command", command)];
            let add = async || {
                redis
                    .xadd::<_, _, _, _, ()>(QUEUE, "*", &fields)
                    .await
                    .is_ok()
            };
            eventually("the command is queued", add).await;
        }
    }

    /// Queues 20 orders, and waits until each is confirmed.
    async fn sells_from_the_queue(&self) {
        let keys = BTreeSet::from_iter((0..20).map(|_| uuid::Uuid::new_v4().to_string()));
        self.enqueue(keys.iter().map(|key| place(key, "gig"))).await;
        eventually("each command has its result", async || {
            let results = self.entries(RESULTS).await;
            let confirmed = results.iter().filter(|result| result["status"] == 201);
            let confirmed = confirmed.map(|result| text(result, "idempotency_key").to_owned());
            keys.is_subset(&confirmed.collect())
        })
        .await;
    }

    async fn uses_locks(&self) {
        for api in &self.instances {
            let before = api.metric("lock_acquisitions_total").await;
            eventually("the instance takes locks", async || {
                api.buy("gig", 1).await.expect(201);
                api.metric("lock_acquisitions_total").await > before
                    && api.metric("lock_up").await == 1.0
            })
            .await;
        }
    }

    async fn assert_nothing_is_lost_or_denied(&self) {
        let api = &self.instances[0];
        let has_all = async || self.entries(STREAM).await == feed(api).await;
        eventually("the stream is the feed", has_all).await;
        assert_feed_matches_orders(api).await;
        for node in self.live_nodes() {
            let denied: Vec<redis::Value> = node.query(&["ACL", "LOG"]).unwrap();
            assert!(denied.is_empty(), "{denied:?}");
        }
    }

    fn live_nodes(&self) -> impl Iterator<Item = &Redis> {
        let nodes = self.cluster.nodes.iter();
        nodes.filter(|node| node.pid().is_some())
    }

    /// The index of the primary that has `key`. Every other node redirects.
    fn owner(&self, key: &str) -> usize {
        let has_it = |node: &Redis| node.query::<u32>(&["EXISTS", key]).is_ok();
        self.cluster.nodes.iter().position(has_it).unwrap()
    }

    /// Moves the slot of `key` to the next primary, as `redis-cli --cluster` does, and runs
    /// `meanwhile` when only one of its keys has moved.
    async fn migrate(&self, key: &str, meanwhile: impl Future<Output = ()>) {
        let (nodes, owner) = (&self.cluster.nodes, self.owner(key));
        let (from, to) = (&nodes[owner], &nodes[(owner + 1) % 3]);
        let slot: u16 = from.query(&["CLUSTER", "KEYSLOT", key]).unwrap();
        let (slot, port) = (slot.to_string(), to.port().to_string());
        let set_slot = |on: &Redis, state, other: &Redis| {
            let id: String = other.query(&["CLUSTER", "MYID"]).unwrap();
            let command = ["CLUSTER", "SETSLOT", &slot, state, &id];
            on.query::<()>(&command).unwrap();
        };
        let move_one = || {
            let list = ["CLUSTER", "GETKEYSINSLOT", &slot, "1"];
            let key = from.query::<Vec<String>>(&list).unwrap().pop()?;
            let command = ["MIGRATE", "127.0.0.1", &port, &key, "0", "30000"];
            let command = [&command[..], &["AUTH", to.password()]].concat();
            from.query::<()>(&command).unwrap();
            Some(key)
        };
        set_slot(to, "IMPORTING", from);
        set_slot(from, "MIGRATING", to);
        move_one().unwrap();
        meanwhile.await;
        while move_one().is_some() {}
        set_slot(to, "NODE", to);
        set_slot(from, "NODE", to);
    }
}

#[tokio::test]
async fn two_instances_sell_out_under_the_lock_and_the_streams_keep_their_names() {
    let shop = Shop::open().await;
    let [one, _] = &shop.instances;
    one.create("gig", 1_000).await;
    shop.uses_locks().await;
    shop.enqueue(["{}".into()]).await;
    shop.sells_from_the_queue().await;
    assert_eq!(shop.entries("stocklock:orders:dead").await.len(), 1);

    one.create("last", 300).await;
    let replies = rush(600, |n| shop.instances[n % 2].buy("last", 1)).await;
    let counts = [201, 409].map(|status| count_status(&replies, status));
    assert_eq!(counts, [300, 300]);
    shop.assert_nothing_is_lost_or_denied().await;
    let bookmarks = "{stocklock:events}:bookmarks";
    assert!(shop.redis().exists::<_, bool>(bookmarks).await.unwrap());
    assert_eq!(shop.redis().xlen::<_, u32>(QUEUE).await.unwrap(), 0);
}

#[tokio::test]
async fn a_sale_goes_on_while_each_slot_moves_and_each_primary_fails() {
    let mut shop = Shop::open().await;
    let [one, two] = &shop.instances;
    one.create("gig", 1_000_000).await;
    let sale = Sale::start(&[one, two], "gig");
    shop.uses_locks().await;
    shop.sells_from_the_queue().await;

    for key in [LOCKS, STREAM, QUEUE, RESULTS] {
        let meanwhile = async {
            shop.enqueue([place(key, "gig")]).await;
            sale.sells_more().await;
        };
        shop.migrate(key, meanwhile).await;
        shop.uses_locks().await;
        shop.sells_from_the_queue().await;
    }

    let owners = BTreeSet::from([LOCKS, STREAM, QUEUE, RESULTS].map(|key| shop.owner(key)));
    for primary in owners {
        shop.cluster.nodes[primary].kill().await.unwrap();
        sale.sells_more().await;
        eventually("the replica has taken over", async || {
            let info = |node: &Redis, words| node.query::<String>(words).unwrap();
            let is_ok = |node| info(node, &["CLUSTER", "INFO"]).contains("cluster_state:ok");
            info(&shop.cluster.nodes[primary + 3], &["INFO", "replication"]).contains("role:master")
                && shop.live_nodes().all(is_ok)
        })
        .await;
        shop.uses_locks().await;
        shop.sells_from_the_queue().await;
    }
    sale.end().await;
    shop.assert_nothing_is_lost_or_denied().await;
}

#[tokio::test]
async fn the_back_end_for_one_node_names_the_right_one_for_a_cluster() {
    let node = Redis::start(Options::temporary().set("cluster-enabled", "yes"));
    let (deployment, node) = tokio::join!(Deployment::new(), node);
    let node = node.unwrap();
    let serve_all = ["CLUSTER", "ADDSLOTSRANGE", "0", "16383"];
    node.query::<()>(&serve_all).unwrap();
    let api = deployment.start_with(&[("REDIS_URL", &node.url())]).await;
    until_sink_error(&api, "redis", "use the lock back end `cluster`").await;
}
