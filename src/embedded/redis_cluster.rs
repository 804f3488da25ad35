use anyhow::ensure;
use futures_util::future::try_join_all;

use super::server::{PATIENCE, poll};
use super::{Account, Folder, Options, Redis, free_port};

const SLOTS: usize = 16_384;
const PRIMARIES: usize = 3;

/// A private Redis Cluster of three primaries with a replica each. Needs Redis 7 or later.
pub struct RedisCluster {
    /// The primaries, and then their replicas in the same order.
    pub nodes: Vec<Redis>,
}

impl RedisCluster {
    /// Returns once every slot is served, and every replica could take over.
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let password = Folder::temporary()?.password(&Account::current())?;
        let start = async |_| {
            let bus_port = free_port()?.to_string();
            let options = options.clone().set("cluster-enabled", "yes");
            let options = options.set("cluster-port", &bus_port);
            // Otherwise a replica that has received no write yet counts as still loading.
            let options = options.set("repl-ping-replica-period", "1");
            let node = Redis::start_in(Folder::temporary()?, password.clone(), options).await?;
            anyhow::Ok((node, bus_port))
        };
        let started = try_join_all((0..2 * PRIMARIES).map(start)).await?;
        let (nodes, bus_ports): (Vec<_>, Vec<_>) = started.into_iter().unzip();

        for (n, node) in nodes.iter().enumerate() {
            node.query::<()>(&["CLUSTER", "SET-CONFIG-EPOCH", &(n + 1).to_string()])?;
            if n < PRIMARIES {
                let slots = [n * SLOTS / PRIMARIES, (n + 1) * SLOTS / PRIMARIES - 1];
                let [first, last] = slots.map(|slot| slot.to_string());
                node.query::<()>(&["CLUSTER", "ADDSLOTSRANGE", &first, &last])?;
            }
            for (other, bus_port) in nodes[..n].iter().zip(&bus_ports) {
                let port = other.port().to_string();
                node.query::<()>(&["CLUSTER", "MEET", "127.0.0.1", &port, bus_port])?;
            }
        }
        let cluster = Self { nodes };
        let nodes = &cluster.nodes;
        cluster.until_all_list("connected", nodes.len()).await?;
        for (primary, replica) in nodes.iter().zip(&nodes[PRIMARIES..]) {
            let id: String = primary.query(&["CLUSTER", "MYID"])?;
            replica.query::<()>(&["CLUSTER", "REPLICATE", &id])?;
        }
        cluster.until_all_list("slave", PRIMARIES).await?;
        let is_ready = |node: &Redis| {
            let state: String = node.query(&["CLUSTER", "INFO"])?;
            let link: String = node.query(&["INFO", "replication"])?;
            Ok(state.contains("cluster_state:ok") && !link.contains("master_link_status:down"))
        };
        cluster.until_all(is_ready).await?;
        Ok(cluster)
    }

    /// The URL of each node. They contain the password.
    pub fn urls(&self) -> Vec<String> {
        self.nodes.iter().map(Redis::url).collect()
    }

    /// Waits until every node knows `count` nodes whose description has `word`.
    async fn until_all_list(&self, word: &str, count: usize) -> anyhow::Result<()> {
        self.until_all(|node| {
            let list: String = node.query(&["CLUSTER", "NODES"])?;
            Ok(!list.contains("handshake") && list.matches(word).count() == count)
        })
        .await
    }

    async fn until_all(
        &self,
        is_true: impl Fn(&Redis) -> anyhow::Result<bool>,
    ) -> anyhow::Result<()> {
        for node in &self.nodes {
            let is_done = poll(PATIENCE, || is_true(node)).await?;
            ensure!(is_done, "the Redis Cluster did not form");
        }
        Ok(())
    }
}
