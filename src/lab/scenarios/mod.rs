//! The scenarios. In each, worker A makes the mistake or applies the cure, and worker B is the
//! other buyer. B starts when A lets it in, or has finished.

use futures_util::future::LocalBoxFuture;

use super::{
    stage::TICKETS,
    worker::{Step, Worker},
};

mod groups;
mod locks;
mod messages;
pub mod source;
mod versions;

type Part = for<'a> fn(Worker<'a>) -> LocalBoxFuture<'a, Step>;

pub struct Scenario {
    pub name: &'static str,
    pub mistake: &'static str,
    pub cure: &'static str,
    /// The others are sold, one by one, before the race.
    pub tickets_left: i64,
    pub sends_messages: bool,
    /// The first variant is correct too, and only needs more commits.
    pub is_only_slow: bool,
    pub a: Part,
    pub b: Part,
}

const TWO_BUYERS: Scenario = Scenario {
    name: "",
    mistake: "",
    cure: "",
    tickets_left: 2,
    sends_messages: false,
    is_only_slow: false,
    a: |_| Box::pin(async { Ok(()) }),
    b: |b| Box::pin(locks::rival(b)),
};

pub const SCENARIOS: &[Scenario] = &[
    Scenario {
        name: "local-lock",
        mistake: "each process has a lock of its own",
        cure: "a distributed lock per business key",
        a: |a| Box::pin(locks::local_lock(a, a.let_b_in())),
        b: |b| Box::pin(locks::local_lock(b, b.let_a_finish())),
        ..TWO_BUYERS
    },
    Scenario {
        name: "early-unlock",
        mistake: "the lock is released before COMMIT",
        cure: "the lock outlives the transaction",
        a: |a| Box::pin(locks::early_unlock(a)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "joined-transaction",
        mistake: "the lock wraps an inner call that joins an outer transaction",
        cure: "the lock outlives the outermost transaction",
        a: |a| Box::pin(locks::joined_transaction(a)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "leaked-lock",
        mistake: "the lock is not released after an error",
        cure: "release on every way out",
        tickets_left: 1,
        a: |a| Box::pin(locks::leaked_lock(a)),
        b: |b| Box::pin(locks::impatient(b)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "expired-lease",
        mistake: "the lease expires during the work",
        cure: "a watchdog renews the lease, and the version check fences",
        a: |a| Box::pin(locks::expired_lease(a)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "blind-unlock",
        mistake: "the release does not check the owner",
        cure: "a unique token, compared atomically",
        a: |a| Box::pin(locks::blind_unlock(a)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "self-deadlock",
        mistake: "nested code takes the same lock",
        cure: "a re-entrant lock",
        a: |a| Box::pin(locks::self_deadlock(a)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "second-writer",
        mistake: "a second writer ignores the lock",
        cure: "a version column on the row",
        a: |a| Box::pin(versions::second_writer(a)),
        b: |b| Box::pin(versions::without_lock(b)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "early-message",
        mistake: "the message is sent inside the transaction",
        cure: "send after commit",
        tickets_left: 1,
        sends_messages: true,
        a: |a| Box::pin(messages::early_message(a, false)),
        b: |b| Box::pin(messages::early_message(b, true)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "lost-message",
        mistake: "the message is sent after commit, from memory only",
        cure: "an outbox row in the same transaction",
        tickets_left: 1,
        sends_messages: true,
        a: |a| Box::pin(messages::lost_message(a)),
        b: |b| Box::pin(messages::relay(b)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "double-click",
        mistake: "one request arrives twice",
        cure: "an idempotency record in the same transaction",
        a: |a| Box::pin(messages::click(a)),
        b: |b| Box::pin(messages::click(b)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "optimistic-only",
        mistake: "a version check with no lock, whose conflict goes to the buyer",
        cure: "a bounded retry; still no lock",
        a: |a| Box::pin(versions::optimistic_only(a)),
        b: |b| Box::pin(versions::without_lock(b)),
        ..TWO_BUYERS
    },
    Scenario {
        name: "group-commit",
        mistake: "the classic recipe, with one lock and one commit for each buyer",
        cure: "group commit, where the buyers who wait share a lock and a commit",
        tickets_left: TICKETS,
        is_only_slow: true,
        a: |a| Box::pin(groups::sell_out(a)),
        b: |_| Box::pin(async { Ok(()) }),
        ..TWO_BUYERS
    },
];
