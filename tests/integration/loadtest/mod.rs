//! `stocklock loadtest`: its driver, and its verdict on flawed servers and on the real one.

mod driver;
mod mock;
mod scenarios;
mod verdict;

use std::process::Output;

async fn loadtest(url: &str, flags: &[&str]) -> Output {
    let mut command = crate::support::stocklock(&["loadtest", "--url", url]);
    // A proxy that the load test must ignore.
    let closed = format!(
        "http://127.0.0.1:{}",
        stocklock::embedded::free_port().unwrap()
    );
    command.env("ALL_PROXY", closed).args(flags);
    command.output().await.unwrap()
}

fn report(output: &Output) -> serde_json::Value {
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("no report: {output:?}"))
}
