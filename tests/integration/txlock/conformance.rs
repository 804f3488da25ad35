//! What every back end promises.

use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use stocklock::txlock::*;
use tokio::{sync::oneshot, time::sleep};

use super::{backends::Deployment, support::*};

macro_rules! suite {
    ($($(#[$only:meta])? $backend:ident),*) => {$(
        $(#[$only])?
        mod $backend {
            suite!(@tests $backend:
                holders_exclude_each_other_on_overlapping_keys
                busy_lists_the_keys_of_others_and_keeps_none
                skipping_busy_keys_takes_all_the_others
                waiters_are_served_in_order
                an_owner_enters_its_own_lock
                the_watchdog_renews_until_max_hold
                a_lost_lock_is_signalled_and_its_release_spares_the_next_holder
                a_frozen_holder_or_waiter_does_not_block_for_ever
                cancelling_or_panicking_leaves_no_lock
                any_text_is_a_key_and_prefixes_are_apart
            );
        }
    )*};
    (@tests $backend:ident: $($test:ident)*) => {$(
        #[tokio::test]
        async fn $test() {
            let test = super::$test(super::Deployment::$backend().await);
            tokio::time::timeout(super::LONG * 3 / 4, test).await.expect("it waited for a TTL");
        }
    )*};
}

suite!(
    redis,
    sentinel,
    cluster,
    redlock,
    postgres,
    pgbouncer,
    #[cfg(feature = "zookeeper")]
    zookeeper
);

const TTL: Duration = Duration::from_millis(1500);

/// 40 read-pause-write increments. Any two of them share a key. Returns the total and the fences.
async fn increments(clients: [Locks; 2]) -> (u32, Vec<Option<u64>>) {
    let (total, fences) = (AtomicU32::new(0), std::sync::Mutex::new(Vec::new()));
    let increment = async |lease: Lease| {
        let seen = total.load(SeqCst);
        sleep(Duration::from_millis(1)).await;
        total.store(seen + 1, SeqCst);
        fences.lock().unwrap().push(lease.fence());
        Ok::<_, LockError>(())
    };
    let worker = async |n: usize| {
        let keys = [["a", "b"], ["b", "c"], ["c", "a"], ["b", "a"]][n];
        for _ in 0..10 {
            clients[n % 2]
                .run(queue_for(&keys), &increment)
                .await
                .unwrap();
        }
    };
    join_all((0..4).map(worker)).await;
    (total.into_inner(), fences.into_inner().unwrap())
}

#[tokio::test]
async fn control_without_locks_loses_increments() {
    assert!(increments([Locks::off(), Locks::off()]).await.0 < 40);
}

async fn holders_exclude_each_other_on_overlapping_keys(on: Deployment) {
    let (total, fences) = increments([on.client(), on.client()]).await;
    assert_eq!(total, 40);
    match on.settings.backend {
        BackendKind::Redlock => assert!(fences.iter().all(Option::is_none)),
        _ => assert!(
            fences.is_sorted_by(|earlier, later| earlier < later),
            "{fences:?}"
        ),
    }
}

async fn busy_lists_the_keys_of_others_and_keeps_none(on: Deployment) {
    let (theirs, mine) = (on.client(), on.client());
    let first = Holder::start(&theirs, queue_for(&["d"])).await;
    let second = Holder::start(&theirs, queue_for(&["b"])).await;
    assert!(first.lease.is_uncontended());

    for wait in [Duration::ZERO, Duration::from_millis(200)] {
        let request = LockRequest::new(["d", "c", "b", "a", "b"]).wait(wait);
        let refused = touch(&mine, request).await;
        assert!(
            matches!(&refused, Err(LockError::Busy(keys)) if keys == &["b", "d"]),
            "{refused:?}"
        );
        touch(&theirs, queue_for(&["a", "c"])).await.unwrap();
    }
    assert_eq!(mine.stats().busy, 2);
    assert!(mine.stats().total_wait >= Duration::from_millis(200));
    first.release().await;
    second.release().await;
    touch(&mine, queue_for(&["a", "b", "c", "d"]))
        .await
        .unwrap();
}

async fn skipping_busy_keys_takes_all_the_others(on: Deployment) {
    let (theirs, mine) = (on.client(), on.client());
    let other = Holder::start(&theirs, queue_for(&["b"])).await;
    let partial = Holder::start(&mine, LockRequest::new(["c", "b", "a"]).skip_busy()).await;
    assert_eq!(partial.lease.busy_keys(), ["b"]);
    let refused = touch(&theirs, LockRequest::new(["a", "c"]).skip_busy()).await;
    assert!(matches!(refused, Err(LockError::Busy(_))), "{refused:?}");
    partial.release().await;
    crate::servers::eventually("its keys are free", async || is_free(&theirs, "a").await).await;
    assert!(!is_free(&mine, "b").await);
    other.release().await;
}

async fn waiters_are_served_in_order(on: Deployment) {
    let (clients, log) = ([on.client(), on.client()], Log::default());
    let holder = Holder::start(&clients[0], queue_for(&["k"])).await;
    let mut waiters = Vec::new();
    for n in 0..5 {
        let (locks, log) = (clients[n % 2].clone(), log.clone());
        let work = async move |lease: Lease| {
            log.push(n);
            Ok::<_, LockError>(lease.is_uncontended())
        };
        waiters.push(tokio::spawn(async move {
            locks.run(queue_for(&["k"]), work).await
        }));
        on.queued("k", n + 1).await;
    }
    holder.release().await;
    touch(&clients[0], queue_for(&["k"])).await.unwrap();
    assert_eq!(
        log.entries(),
        ["0", "1", "2", "3", "4"],
        "or a newcomer jumped the queue"
    );
    for uncontended in join_all(waiters).await {
        assert!(!uncontended.unwrap().unwrap());
    }
}

async fn an_owner_enters_its_own_lock(on: Deployment) {
    let locks = on.client();
    let outer = async |_| {
        let inner = async |_| Ok::<_, LockError>(is_free(&locks, "b").await);
        assert!(!locks.run(LockRequest::new(["a", "b"]), inner).await?);
        touch(&locks, queue_for(&["b"])).await?;
        assert!(!is_free(&locks, "a").await);
        Ok::<_, LockError>(())
    };
    locks.run(queue_for(&["a"]), outer).await.unwrap();
    touch(&locks, queue_for(&["a"])).await.unwrap();
}

async fn the_watchdog_renews_until_max_hold(mut on: Deployment) {
    on.settings.options.ttl = TTL;
    let renewed = on.client();
    on.settings.options.max_hold = TTL / 2;
    let bounded = on.client();
    let kept = Holder::start(&renewed, queue_for(&["kept"])).await;
    let overdue = Holder::start(&bounded, queue_for(&["overdue"])).await;

    overdue.lease.lost().await;
    touch(&renewed, queue_for(&["overdue"])).await.unwrap();
    let refused = touch(&bounded, LockRequest::new(["kept"]).wait(TTL / 2)).await;

    assert!(matches!(refused, Err(LockError::Busy(_))), "{refused:?}");
    assert!(!kept.lease.is_lost());
    assert_eq!(bounded.stats().leases_lost, 1);
}

async fn a_lost_lock_is_signalled_and_its_release_spares_the_next_holder(mut on: Deployment) {
    let next_client = on.client();
    on.settings.options.ttl = TTL;
    let first = Holder::start(&on.client(), queue_for(&["k"])).await;
    on.break_lock("k").await;
    let next = Holder::start(&next_client, queue_for(&["k"])).await;

    first.lease.lost().await;
    first.release().await;

    assert!(!is_free(&next_client, "k").await);
    next.release().await;
}

/// A client whose whole runtime stops when `freeze` is sent, until the returned sender is dropped.
fn frozen_client(
    on: &Deployment,
    taken: oneshot::Sender<Lease>,
    freeze: oneshot::Receiver<()>,
) -> std::sync::mpsc::Sender<()> {
    let (settings, (thaw, thawed)) = (on.settings.clone(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        runtime.block_on(async {
            let locks = Locks::from_settings(&settings).unwrap();
            let hold = |lease| async {
                let _ = taken.send(lease);
                std::future::pending::<Result<(), LockError>>().await
            };
            tokio::spawn(async move { locks.run(queue_for(&["k"]), hold).await });
            freeze.await.unwrap();
            let _ = thawed.recv();
        });
    });
    thaw
}

async fn a_frozen_holder_or_waiter_does_not_block_for_ever(mut on: Deployment) {
    let locks = on.client();
    on.settings.options.ttl = TTL;
    let ((taken, lease), (freeze_holder, frozen)) = (oneshot::channel(), oneshot::channel());
    let _holder = frozen_client(&on, taken, frozen);
    let lease = lease.await.unwrap();
    let (freeze_waiter, frozen) = oneshot::channel();
    let _waiter = frozen_client(&on, oneshot::channel().0, frozen);
    on.queued("k", 1).await;
    freeze_waiter.send(()).unwrap();
    freeze_holder.send(()).unwrap();

    touch(&locks, queue_for(&["k"])).await.unwrap();

    assert!(
        lease.is_lost(),
        "the holder must know before its watchdog runs"
    );
}

/// The TTL is longer than the test may take, so each key must really be released.
async fn cancelling_or_panicking_leaves_no_lock(on: Deployment) {
    let locks = on.client();
    let holder = Holder::start(&locks, queue_for(&["k"])).await;
    tokio::select! {
        _ = locks.run(queue_for(&["k"]), async |_| Ok::<_, LockError>(())) => panic!("two holders"),
        () = on.queued("k", 1) => {}
    }
    holder.task.abort();
    touch(&locks, queue_for(&["k"])).await.unwrap();

    // Drop the call at each of its awaits in turn, until it has been dropped inside the work.
    for polls in 1.. {
        let entered = AtomicU32::new(0);
        let work = |_| {
            entered.store(1, SeqCst);
            std::future::pending::<Result<(), LockError>>()
        };
        let (mut call, mut left) = (Box::pin(locks.run(queue_for(&["k"]), work)), polls);
        std::future::poll_fn(|context| {
            assert!(call.poll_unpin(context).is_pending());
            left -= 1;
            match left == 0 || entered.load(SeqCst) == 1 {
                true => std::task::Poll::Ready(()),
                false => std::task::Poll::Pending,
            }
        })
        .await;
        drop(call);
        touch(&locks, queue_for(&["k"])).await.unwrap();
        if entered.into_inner() == 1 {
            break;
        }
    }

    let panics = locks.run::<(), LockError, _>(queue_for(&["k"]), async |_| panic!("on purpose"));
    assert!(
        std::panic::AssertUnwindSafe(panics)
            .catch_unwind()
            .await
            .is_err()
    );
    touch(&locks, queue_for(&["k"])).await.unwrap();
    locks.idle().await;
}

async fn any_text_is_a_key_and_prefixes_are_apart(mut on: Deployment) {
    let long = "x".repeat(5000);
    let keys = ["", "..", "a/b", "'; --", "\0\r\n", "é票🎫", &long];
    let locks = on.client();
    let holder = Holder::start(&locks, queue_for(&keys)).await;
    for key in keys {
        assert!(!is_free(&locks, key).await, "{key:?}");
    }
    assert!(is_free(&locks, "a").await);
    on.settings.options = patient();
    assert!(is_free(&on.client(), "a/b").await);
    holder.release().await;
    assert!(locks.is_healthy());
}
