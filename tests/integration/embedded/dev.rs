//! How `stocklock dev` treats its children.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use stocklock::embedded::Folder;
use tokio::process::Command;

use super::is_listening;
use crate::servers::eventually;
use crate::support::{Instance, order_of, stocklock};

fn dev_on(data: &Path) -> Command {
    let mut command = stocklock(&["dev", "--listen=127.0.0.1:0", "--data-dir"]);
    command.arg(data).process_group(0);
    command
}

async fn order(dev: &Instance, key: &str) -> Value {
    let reply = dev
        .post_keyed("/v1/orders", key, order_of("sample-ticket", 1))
        .await;
    reply.expect(201).json
}

/// The ports of Postgres and Redis.
fn ports(data: &Path) -> [u16; 2] {
    let line = |file: PathBuf, index| {
        let text = std::fs::read_to_string(file).unwrap();
        text.lines()
            .nth(index)
            .unwrap()
            .trim_start_matches("port ")
            .parse()
            .unwrap()
    };
    [
        line(data.join("postgres/data/postmaster.pid"), 3),
        line(data.join("redis/redis.conf"), 1),
    ]
}

#[tokio::test]
async fn dev_keeps_its_data_and_no_child_however_it_ends() {
    let folder = Folder::temporary().unwrap();
    let data = folder.path().join("data");

    let dev = Instance::start(dev_on(&data)).await;
    let first = order(&dev, "first").await;
    let urls = data.join("urls.sh");
    let text = std::fs::read_to_string(&urls).unwrap();
    assert!(
        ports(&data)
            .iter()
            .all(|port| text.contains(&format!(":{port}")))
    );
    assert_eq!(urls.metadata().unwrap().mode() & 0o077, 0);
    let refused = dev_on(&data).output().await.unwrap();
    assert!(!refused.status.success());
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("already using"),
        "{refused:?}"
    );
    let before_the_kill = ports(&data);
    assert!(before_the_kill.into_iter().all(is_listening));
    dev.end(Signal::SIGKILL).await;
    eventually("the children end", async || {
        !before_the_kill.into_iter().any(is_listening)
    })
    .await;

    let dev = Instance::start(dev_on(&data)).await;
    assert_eq!(order(&dev, "first").await, first);
    let second = order(&dev, "second").await;
    dev.end(Signal::SIGKILL).await;

    // This start races with the shutdown of the previous children.
    let dev = Instance::start(dev_on(&data)).await;
    assert_eq!(order(&dev, "second").await, second);
    let before_ctrl_c = ports(&data);
    // A terminal signals the whole process group.
    killpg(Pid::from_raw(dev.pid().cast_signed()), Signal::SIGINT).unwrap();
    assert!(dev.end(Signal::SIGCONT).await.success());
    assert!(!before_ctrl_c.into_iter().any(is_listening));
}
