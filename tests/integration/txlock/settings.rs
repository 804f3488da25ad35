//! Settings that cannot work are refused, without their passwords.

use std::time::Duration;

use stocklock::txlock::*;

#[test]
fn names_round_trip() {
    for kind in BackendKind::ALL {
        assert_eq!(kind.to_string().parse::<BackendKind>().unwrap(), kind);
    }
    let error = "etcd".parse::<BackendKind>().unwrap_err().to_string();
    assert!(error.contains("redis, sentinel, cluster, redlock, postgres, zookeeper, off"));
}

#[tokio::test]
async fn bad_settings_are_refused() {
    let (node, bad) = (
        "redis://:hunter2@127.0.0.1:1",
        "redis://:hunter2@127.0.0.1:port",
    );
    let cases: [(_, &[&str], _); 10] = [
        (BackendKind::Redis, &[], "exactly one URL"),
        (BackendKind::Redis, &[bad], "invalid Redis setting"),
        (BackendKind::Sentinel, &[], "at least one Sentinel"),
        (BackendKind::Cluster, &[], "at least one cluster node"),
        (BackendKind::Cluster, &[bad], "invalid Redis setting"),
        (BackendKind::Redlock, &[node], "three or more"),
        (BackendKind::Redlock, &[node, node, node], "all different"),
        (BackendKind::Postgres, &[bad], "Postgres URL is invalid"),
        (BackendKind::Zookeeper, &[node], "zookeeper"),
        (BackendKind::Redis, &[node], "ttl must be"),
    ];
    for (backend, urls, expected) in cases {
        let settings = LockSettings {
            backend,
            urls: urls.iter().map(|url| url.to_string()).collect(),
            options: LockOptions {
                ttl: Duration::ZERO,
                ..LockOptions::default()
            },
            ..LockSettings::default()
        };
        let error = Locks::from_settings(&settings).unwrap_err().to_string();
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{error}"
        );
    }
}
