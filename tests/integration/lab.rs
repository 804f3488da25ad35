//! The lab reproduces each mistake, and each cure works.

use stocklock::lab::experiment;

#[tokio::test]
async fn every_mistake_goes_wrong_and_every_cure_holds() {
    let lost = "1 sale missing from the stock count";
    let refused = "1 buyer turned away with stock left";
    // (sold, left) when broken, the problem, and (sold, left) when cured.
    let expected = [
        ("local-lock", (100, 1), lost, (100, 0)),
        ("early-unlock", (100, 1), lost, (100, 0)),
        ("joined-transaction", (100, 1), lost, (100, 0)),
        ("leaked-lock", (99, 1), refused, (100, 0)),
        ("expired-lease", (100, 1), lost, (100, 0)),
        ("blind-unlock", (100, 1), lost, (100, 0)),
        ("self-deadlock", (99, 1), refused, (100, 0)),
        ("second-writer", (100, 1), lost, (100, 0)),
        (
            "early-message",
            (100, 0),
            "1 message about no order",
            (100, 0),
        ),
        (
            "lost-message",
            (100, 0),
            "1 order with no message",
            (100, 0),
        ),
        ("double-click", (100, 0), "1 buyer charged twice", (99, 1)),
        ("optimistic-only", (99, 1), refused, (100, 0)),
    ];

    let reports = experiment(None, |_| Ok(())).await.unwrap();

    assert_eq!(reports.len(), expected.len() + 1);
    for (report, (name, broken, problem, cured)) in reports.iter().zip(expected) {
        println!("{report}");
        assert_eq!(report.scenario, name);
        assert_eq!((report.broken.sold, report.broken.left), broken);
        assert_eq!(report.broken.problems, [problem]);
        assert_eq!((report.cured.sold, report.cured.left), cured);
        assert!(report.as_expected);
        assert_ne!(report.broken.code, report.cured.code);
        for run in [&report.broken, &report.cured] {
            let took_part = |worker| run.timeline.iter().any(|event| event.worker == worker);
            assert!(took_part('A') && took_part('B'));
        }
    }
    let early_unlock = &reports[1];
    assert_eq!(early_unlock.broken.code[3], "a.unlock_by_hand().await?;");
    let cure = "a.locked(async || a.transaction(&sell).await).await";
    assert_eq!(early_unlock.cured.code, [cure]);

    let (classic, grouped) = (&reports[12].broken, &reports[12].cured);
    println!("{}", reports[12]);
    assert_eq!((classic.sold, classic.left, classic.commits), (100, 0, 100));
    assert_eq!((grouped.sold, grouped.left), (100, 0));
    assert!(grouped.commits <= 20 && reports[12].as_expected);
}

#[tokio::test]
async fn a_lost_lease_is_shown_without_a_log_line() {
    let mut lab = crate::support::stocklock(&["lab", "blind-unlock"]);
    let output = lab.env("STOCKLOCK_LOG", "info").output().await.unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    assert!(
        output
            .stdout
            .ends_with(b"1 of 1 scenarios went as expected.\n")
    );
}

#[tokio::test]
async fn an_unknown_scenario_is_refused() {
    let error = experiment(Some("nope"), |_| Ok(())).await.unwrap_err();
    assert_eq!(error.to_string(), "there is no such scenario");
}
