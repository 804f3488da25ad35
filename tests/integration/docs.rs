//! The docs, run as a reader would.

use std::collections::BTreeSet;

use clap::CommandFactory;
use stocklock::embedded::find_program;

use crate::support::{ADMIN_KEY, one_instance};

#[tokio::test]
async fn the_tutorials_print_what_they_show_on_one_service() {
    let (_deployment, api) = one_instance().await;
    assert_prints_what_it_shows(&api.url, include_str!("../../docs/on-sale.md")).await;
    assert_prints_what_it_shows(&api.url, include_str!("../../docs/shop.md")).await;
}

async fn assert_prints_what_it_shows(url: &str, page: &str) {
    let blocks = page
        .split("```sh\n")
        .skip(1)
        .filter_map(|block| block.split("```").next());
    let script: String = blocks.collect();
    let shown: Vec<&str> = script
        .lines()
        .filter_map(|line| line.strip_prefix("#> "))
        .collect();

    let mut shell = tokio::process::Command::new("bash");
    shell
        .args(["-e", "-c", &script])
        .env("URL", url)
        .env("KEY", ADMIN_KEY)
        .env("no_proxy", "*");
    let output = shell.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        String::from_utf8(output.stdout)
            .unwrap()
            .lines()
            .collect::<Vec<_>>(),
        shown
    );
}

#[test]
fn the_example_env_file_and_the_manual_list_the_real_settings() {
    let command = stocklock::cli::Cli::command();
    let arguments = command
        .get_subcommands()
        .flat_map(|sub| sub.get_arguments())
        .chain(command.get_arguments());
    let real: BTreeSet<(&str, &str)> = arguments
        .filter_map(|argument| {
            let default = argument
                .get_default_values()
                .first()
                .and_then(|value| value.to_str());
            Some((argument.get_env()?.to_str()?, default.unwrap_or_default()))
        })
        .collect();

    let (service, _compose) = include_str!("../../.env.example")
        .split_once("# Only for docker compose")
        .unwrap();
    let assignments = service
        .lines()
        .filter_map(|line| line.trim_start_matches("# ").split_once('='));
    let example: BTreeSet<(&str, &str)> = assignments
        .filter(|(name, _)| !name.contains(' '))
        .collect();
    assert_eq!(example, real);

    let manual = include_str!("../../docs/configuration.md");
    for (name, _) in real {
        assert!(
            manual.contains(&format!("`{name}`")),
            "{name} is not in docs/configuration.md"
        );
    }
}

#[tokio::test]
async fn the_alert_rules_use_only_real_metrics() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 1).await;
    let metrics = api.get("/metrics").await.text;
    let words = include_str!("../../docs/alerts.yml")
        .split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let used: Vec<&str> = words
        .filter(|word| word.starts_with("stocklock_"))
        .collect();
    assert!(used.len() >= 8);
    for name in used {
        assert!(metrics.contains(name), "{name} is not a metric");
    }
}

async fn promtool(arguments: &[&str]) {
    let program = find_program(&["promtool"]).expect("no promtool: run scripts/setup");
    let mut command = tokio::process::Command::new(program);
    command
        .args(arguments)
        .current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = command.output().await.unwrap();
    let text = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&text)
    );
}

#[tokio::test]
async fn the_alert_rules_pass_their_unit_tests() {
    promtool(&["check", "rules", "docs/alerts.yml"]).await;
    promtool(&["test", "rules", "docs/alerts.test.yml"]).await;
    let rules = include_str!("../../docs/alerts.yml").lines();
    for alert in rules.filter_map(|line| line.trim().strip_prefix("- alert: ")) {
        let tests = include_str!("../../docs/alerts.test.yml");
        assert!(tests.contains(alert), "{alert} has no test");
    }
}

#[tokio::test]
async fn prometheus_can_read_the_metrics() {
    let (_deployment, api) = one_instance().await;
    api.create("gig", 1).await;
    api.buy("gig", 2).await.expect(409);
    let (metrics, blocks) = (api.get("/metrics").await.text, tempfile::tempdir().unwrap());
    // `check metrics` knows only the older format. The importer has the scraper's OpenMetrics
    // parser, and wants a time on each sample.
    let timed = |line: &str| match line.starts_with('#') {
        true => format!("{line}\n"),
        false => format!("{line} 1\n"),
    };
    let file = blocks.path().join("metrics");
    std::fs::write(&file, metrics.lines().map(timed).collect::<String>()).unwrap();
    let [file, blocks] = [&file, blocks.path()].map(|path| path.to_str().unwrap());
    promtool(&["tsdb", "create-blocks-from", "openmetrics", file, blocks]).await;
    assert!(std::fs::read_dir(blocks).unwrap().count() > 1);
}
