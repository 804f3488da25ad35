//! The settings under which a write runs.

/// An SQL expression that makes this transaction's commit wait for the disk and for any
/// synchronous standby. It keeps `remote_apply`, which waits for more.
macro_rules! synchronous_commit {
    () => {
        "set_config('synchronous_commit', CASE current_setting('synchronous_commit') \
            WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, true)"
    };
}

pub(super) use synchronous_commit;

/// Starts every write, in one round trip. `SET LOCAL` holds whatever the server's configuration
/// says, and survives a transaction pooler.
///
/// - The idle timeout ends the row locks of a frozen instance, and the TCP timeout those of one
///   that froze while a large result was on its way.
/// - The short lock timeout lets a group go on without the requests that need a locked row.
/// - A plan is made once, perhaps while a table is empty, so it must not be allowed to scan that
///   table, or to loop over it for each element of an array. Citus must plan each time.
pub const BEGIN_WRITE: &str = concat!(
    "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SELECT ",
    synchronous_commit!(),
    ", set_config('plan_cache_mode', CASE WHEN current_setting('citus.version', true) IS NULL \
        THEN 'force_generic_plan' ELSE 'force_custom_plan' END, true); \
    SET LOCAL idle_in_transaction_session_timeout = 2500; \
    SET LOCAL tcp_user_timeout = 2500; \
    SET LOCAL lock_timeout = 50; \
    SET LOCAL enable_seqscan = off; \
    SET LOCAL enable_nestloop = off; \
    SET LOCAL jit = off"
);
