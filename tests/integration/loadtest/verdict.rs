use std::process::Output;

use serde_json::{Value, json};

use super::mock::{Flaw, shop};
use super::{loadtest, report};

async fn against(flaw: Flaw, flags: &[&str]) -> Output {
    let sizes = ["--stock=20", "--buyers=60", "--concurrency=8"];
    loadtest(&shop(flaw).await, &[&sizes, flags].concat()).await
}

fn failed_checks(report: &Value) -> Vec<&str> {
    let checks = report["checks"].as_array().unwrap().iter();
    checks
        .filter(|check| check["ok"] == false)
        .map(|check| check["name"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn a_correct_server_passes_even_if_it_loses_answers() {
    for (flaw, lost) in [(Flaw::None, Value::Null), (Flaw::LosesAnswers, json!(20))] {
        let output = against(flaw, &["--json"]).await;
        let report = report(&output);
        assert!(output.status.success(), "{report:#}");
        assert_eq!(
            (&report["orders"], &report["refusals"]),
            (&json!(20), &json!(40))
        );
        assert_eq!(report["statuses"]["503"], lost);
    }
}

#[tokio::test]
async fn each_flaw_fails_its_check() {
    let cases: [(Flaw, &[&str]); 6] = [
        (Flaw::Oversells, &["not_oversold", "counters"]),
        (Flaw::Undersells, &["not_undersold"]),
        (Flaw::ForgetsKeys, &["no_duplicates"]),
        (Flaw::RepeatsIds, &["no_duplicates"]),
        (Flaw::DeductsTwice, &["not_undersold", "counters"]),
        (Flaw::FailsAudit, &["audit"]),
    ];
    for (flaw, expected) in cases {
        let output = against(flaw, &["--json"]).await;
        assert_eq!(output.status.code(), Some(1), "{flaw:?}");
        assert_eq!(failed_checks(&report(&output)), expected, "{flaw:?}");
    }
}

#[tokio::test]
async fn an_outcome_that_stays_unknown_fails_and_the_page_escapes_the_answer() {
    let page = tempfile::NamedTempFile::new().unwrap();
    let flags = ["--patience=1", "--html", page.path().to_str().unwrap()];
    let output = against(Flaw::StaysUnavailable, &flags).await;
    assert_eq!(output.status.code(), Some(1));
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(
        text.contains("60 buyers unanswered") && text.contains("<b>down</b>"),
        "{text}"
    );

    let page = std::fs::read_to_string(page).unwrap();
    assert!(
        page.contains("FAIL") && page.contains("down") && !page.contains("<b>"),
        "{page}"
    );
    assert_eq!(page.matches("<svg").count(), 3);
}

#[tokio::test]
async fn mistakes_get_advice() {
    let closed = format!(
        "http://127.0.0.1:{}",
        stocklock::embedded::free_port().unwrap()
    );
    let with_password = closed.replace("//", "//user:hunter2@");
    let cases: [(&str, &[&str], &str); 4] = [
        (&closed, &[], "stocklock dev"),
        (&closed, &["--skew=-1"], "--skew"),
        ("not a url", &[], "must look like"),
        (&with_password, &[], "STOCKLOCK_API_KEY"),
    ];
    for (url, flags, advice) in cases {
        let output = loadtest(url, flags).await;
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success());
        assert!(
            error.contains(advice) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_report_leads_with_what_was_sold() {
    for (flaw, headline) in [
        (Flaw::None, "20 of 20 sold, 0 left"),
        (Flaw::Undersells, "19 of 20 sold, 1 left"),
        (Flaw::Oversells, "21 of 20 sold, 1 too many"),
    ] {
        let page = tempfile::NamedTempFile::new().unwrap();
        let output = against(flaw, &["--html", page.path().to_str().unwrap()]).await;
        let text = String::from_utf8(output.stdout).unwrap();
        assert_eq!(text.lines().next(), Some(headline));
        let page = std::fs::read_to_string(page).unwrap();
        assert!(page.contains(headline) && page.contains(" UTC<"), "{page}");
    }
}
