//! Compares what buyers were told with the stock, and with the service's audit.

use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use serde::Serialize;

use super::buyers::Buyers;
use super::ledger::{Ledger, Units};
use super::service::{Counters, Service};
use super::workload::Workload;

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub ok: bool,
    pub detail: String,
}

/// The evidence for a pass, or the reason for a failure.
type Finding = anyhow::Result<String>;

fn check(name: &'static str, finding: Finding) -> Check {
    Check {
        name,
        ok: finding.is_ok(),
        detail: finding.unwrap_or_else(|error| format!("{error:#}")),
    }
}

pub async fn run_all(service: &Service, workload: &Workload, buyers: &Buyers) -> Vec<Check> {
    let answered = check("answered", everyone_answered(workload, &buyers.ledger()));
    if !answered.ok {
        // With outcomes unknown, the sums below would prove nothing either way.
        return vec![answered];
    }
    let resent = buyers.resend_some(service).await;
    let units = buyers.ledger().units(workload);
    let counters = counters_agree(service, workload, &units).await;
    let audit = audit_is_clean(service).await;
    let ledger = buyers.ledger();
    vec![
        answered,
        check("not_oversold", not_oversold(workload, &units)),
        check("not_undersold", not_undersold(workload, &ledger, &units)),
        check(
            "no_duplicates",
            resent.and_then(|()| no_duplicates(&ledger)),
        ),
        check("counters", counters),
        check("audit", audit),
    ]
}

fn everyone_answered(workload: &Workload, ledger: &Ledger) -> Finding {
    let unanswered = ledger.unanswered();
    if let Some(failure) = &ledger.failure {
        bail!("the run stopped with {unanswered} buyers unanswered: {failure}");
    }
    ensure!(unanswered == 0, "{unanswered} buyers got no answer");
    Ok(format!(
        "all {} buyers got an order or a refusal",
        workload.buyers
    ))
}

fn not_oversold(workload: &Workload, units: &[Units]) -> Finding {
    let stock = u64::from(workload.stock);
    if let Some((sku, units)) = (0..).zip(units).find(|(_, units)| units.sold > stock) {
        bail!(
            "buyers got {} units of {}, which had {stock}",
            units.sold,
            workload.sku(sku)
        );
    }
    let sold: u64 = units.iter().map(|units| units.sold).sum();
    Ok(format!(
        "buyers got {sold} of {} units",
        stock * u64::from(workload.skus)
    ))
}

/// Units that nobody ever took were available all along, so a cart that fits in them always fit.
fn not_undersold(workload: &Workload, ledger: &Ledger, units: &[Units]) -> Finding {
    let always_fit = |buyer: &u64| {
        workload.cart(*buyer).lines.iter().all(|line| {
            units[line.sku as usize].taken + u64::from(line.quantity) <= workload.stock.into()
        })
    };
    let wrongly_refused = ledger.refused().filter(always_fit).count();
    ensure!(
        wrongly_refused == 0,
        "{wrongly_refused} buyers were refused although their order fitted"
    );
    Ok(format!(
        "none of {} refused orders fits in the untouched stock",
        ledger.refused().count()
    ))
}

fn no_duplicates(ledger: &Ledger) -> Finding {
    let Ledger {
        repeats,
        different_answers,
        ..
    } = ledger;
    ensure!(
        *different_answers == 0,
        "{different_answers} of {repeats} repeated requests got a new answer"
    );
    let mut ids: Vec<_> = ledger.placed().map(|(_, id)| id).collect();
    let orders = ids.len();
    ids.sort_unstable();
    ids.dedup();
    ensure!(
        ids.len() == orders,
        "{orders} buyers share {} order ids",
        ids.len()
    );
    Ok(format!(
        "{orders} distinct orders; {repeats} repeated requests got their first answer"
    ))
}

async fn counters_agree(service: &Service, workload: &Workload, units: &[Units]) -> Finding {
    let start = Instant::now();
    let mut counters = service.counters(workload).await?;
    while workload.has_holds()
        && counters.iter().any(|counters| counters.held != 0)
        && start.elapsed() < service.retry_timeout + Duration::from_secs(1)
    {
        tokio::time::sleep(Duration::from_millis(250)).await;
        counters = service.counters(workload).await?;
    }
    for ((sku, found), units) in (0..).zip(&counters).zip(units) {
        let (total, sold) = (i64::from(workload.stock), units.sold.cast_signed());
        let expected = Counters {
            total,
            available: total - sold,
            held: 0,
            sold,
        };
        ensure!(
            *found == expected,
            "{} has {found}; the answers add up to {expected}",
            workload.sku(sku)
        );
    }
    let sum = |field: fn(&Counters) -> i64| counters.iter().map(field).sum::<i64>();
    let (available, sold) = (sum(|sku| sku.available), sum(|sku| sku.sold));
    Ok(format!(
        "available {available}, held 0, sold {sold}, as the answers add up"
    ))
}

async fn audit_is_clean(service: &Service) -> Finding {
    let audit = service.audit().await?;
    if let Some(first) = audit.problems.first() {
        bail!(
            "the service's audit found {} problems; the first: {first}",
            audit.problems.len()
        );
    }
    ensure!(audit.ok, "the service's audit failed");
    Ok("the service's audit is clean".into())
}
