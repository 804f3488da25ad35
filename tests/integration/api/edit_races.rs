//! An edit on one instance against a confirm, an expiry or an edit on another.

use serde_json::json;

use super::{edit, hold, items};
use crate::servers::eventually;
use crate::support::{CHECKOUT_KEY, Deployment, Guards, rush};

const CARTS: usize = 30;

#[derive(Clone, Copy, PartialEq)]
enum Rival {
    Confirm,
    Expiry,
    Edit,
}

/// Whether each pair has an outcome that the two would have had one after the other.
async fn is_consistent(rival: Rival, guards: Guards) -> bool {
    let deployment = Deployment::with(guards).await;
    let instances = deployment.start_two().await;
    let [one, other] = instances.each_ref().map(|it| it.with_key(CHECKOUT_KEY));
    let admin = &instances[0];
    admin.create("gig", 1_000).await;
    admin.buy("gig", 500).await.expect(201);
    hold(&other, None, &[("gig", 200)]).await.expect(201);
    let carts = rush(CARTS, |_| hold(&one, None, &[("gig", 1)])).await;

    let resize = async |api, n: usize, units| {
        edit(api, &carts[n], json!({"items": items(&[("gig", units)])})).await
    };
    let edits = rush(CARTS, |n| resize(&one, n, 3));
    let rivals = async {
        if rival == Rival::Expiry {
            // The edits have read live holds by now. Each cancel finds an overdue one, and expires it.
            eventually("the edits wait", async || {
                admin.metric("queue_depth").await >= CARTS as f64
            })
            .await;
            deployment
                .sql("UPDATE receipts SET expires_at = now() WHERE lines->0->>'quantity' = '1'")
                .await;
        }
        rush(CARTS, async |n| match rival {
            Rival::Confirm => {
                other
                    .post(&carts[n].order_path("/confirm"), json!({}))
                    .await
            }
            Rival::Expiry => other.post(&carts[n].order_path("/cancel"), json!({})).await,
            Rival::Edit => resize(&other, n, 2).await,
        })
        .await
    };
    let both = async { tokio::join!(edits, rivals) };
    let (edits, rivals) = deployment.while_stock_is_locked(&instances, both).await;

    let fits = edits
        .iter()
        .zip(&rivals)
        .all(|(edited, second)| match rival {
            Rival::Confirm => (edited.status == 200) != (second.status == 200),
            Rival::Expiry => second["revision"] == if edited.status == 200 { 2 } else { 1 },
            Rival::Edit => edited["revision"] != second["revision"],
        });
    assert!(
        edits
            .iter()
            .chain(&rivals)
            .all(|reply| [200, 409].contains(&reply.status))
    );
    fits && admin.get("/v1/audit").await["ok"] == true
}

#[tokio::test]
async fn an_edit_that_races_has_one_consistent_outcome() {
    for rival in [Rival::Confirm, Rival::Expiry, Rival::Edit] {
        assert!(is_consistent(rival, Guards::On).await);
    }
}

#[tokio::test]
async fn control_without_version_check_an_edit_and_a_confirm_both_win() {
    assert!(!is_consistent(Rival::Confirm, Guards::NoVersionCheck).await);
}

#[tokio::test]
async fn control_without_version_check_an_edit_and_an_expiry_miss_each_other() {
    assert!(!is_consistent(Rival::Expiry, Guards::NoVersionCheck).await);
}

#[tokio::test]
async fn control_without_version_check_two_edits_miss_each_other() {
    assert!(!is_consistent(Rival::Edit, Guards::NoVersionCheck).await);
}
