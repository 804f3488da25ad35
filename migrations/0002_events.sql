-- Work that takes a lock is a function, called outside any transaction. The server runs it to its
-- commit without the client, so a frozen instance never holds the lock.

-- Numbers the committed outbox rows that have no position yet, and returns the head of the feed.
-- A row that commits late is numbered late, so a reader of positions never skips one.
CREATE FUNCTION sequence_events() RETURNS bigint LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = 3000 AS $$
DECLARE
    reached bigint;
    waiting record;
BEGIN
    PERFORM FROM outbox WHERE position IS NULL ORDER BY id LIMIT 1;
    IF NOT FOUND THEN
        RETURN (SELECT head FROM feed);
    END IF;
    SELECT head INTO reached FROM feed FOR UPDATE;
    FOR waiting IN SELECT id, event_count FROM outbox WHERE position IS NULL ORDER BY id LIMIT 5000 LOOP
        reached := reached + waiting.event_count;
        UPDATE outbox SET position = reached WHERE id = waiting.id;
    END LOOP;
    UPDATE feed SET head = reached;
    RETURN reached;
END $$;

-- The rows with the events that follow `after`, up to the one that reaches either limit.
CREATE FUNCTION read_events(after bigint, most_events bigint, most_bytes bigint) RETURNS SETOF outbox
LANGUAGE plpgsql STABLE
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off AS $$
DECLARE
    stored outbox;
BEGIN
    FOR stored IN SELECT * FROM outbox WHERE position > after ORDER BY position LOOP
        RETURN NEXT stored;
        most_bytes := most_bytes - octet_length(stored.events);
        EXIT WHEN most_bytes <= 0 OR stored.position >= after + most_events;
    END LOOP;
END $$;

-- One row per place that events go to: `redis`, `rabbitmq`, or a webhook's id.
CREATE TABLE sinks (
    name text COLLATE "C" PRIMARY KEY,
    -- Every event up to this one has been handed over.
    position bigint NOT NULL,
    -- Counts the times that an operator has set the position.
    epoch bigint NOT NULL DEFAULT 0,
    -- The relay that works on it, for as long as it renews the lease.
    owner uuid,
    lease_until timestamptz NOT NULL DEFAULT now(),
    failing_since timestamptz,
    error text,
    -- A disabled sink gets nothing, and retention no longer waits for it.
    disabled boolean NOT NULL DEFAULT false
) WITH (fillfactor = 20);

CREATE TABLE webhooks (
    id uuid PRIMARY KEY,
    sink text COLLATE "C" NOT NULL UNIQUE REFERENCES sinks ON DELETE CASCADE,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    url text NOT NULL,
    types jsonb NOT NULL,
    batch_size integer NOT NULL,
    secret text NOT NULL,
    old_secret text,
    old_secret_until timestamptz,
    created_at timestamptz NOT NULL
);

-- Copies of the events that a webhook's position has passed and its receiver has not accepted.
-- Only a subject's first row is tried; the others wait behind it.
CREATE TABLE webhook_failures (
    webhook uuid REFERENCES webhooks ON DELETE CASCADE,
    position bigint,
    subject text COLLATE "C" NOT NULL,
    event_id text NOT NULL,
    event text NOT NULL,
    attempts integer NOT NULL,
    error text,
    due_at timestamptz,
    state text NOT NULL GENERATED ALWAYS AS (
        CASE WHEN due_at IS NOT NULL THEN 'retrying' WHEN attempts > 0 THEN 'parked' ELSE 'waiting' END
    ) STORED,
    PRIMARY KEY (webhook, position)
);
CREATE INDEX webhook_failures_by_subject ON webhook_failures (webhook, subject, position);
CREATE INDEX webhook_failures_due ON webhook_failures (webhook, due_at) WHERE due_at IS NOT NULL;

-- Removes the rows in `settled`, adds or updates those in `failed`, and gives each subject's first
-- row its turn. Returns how many it removed.
CREATE FUNCTION record_deliveries(hook uuid, settled bigint[], failed json) RETURNS integer
LANGUAGE plpgsql SET plan_cache_mode = force_custom_plan SET jit = off AS $$
DECLARE
    subjects text[];
    removed integer;
BEGIN
    -- One at a time, or a row could be left waiting behind one that has just gone.
    PERFORM FROM webhooks WHERE id = hook FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;
    WITH gone AS (DELETE FROM webhook_failures WHERE webhook = hook AND position = ANY(settled) RETURNING subject)
    SELECT array_agg(subject), count(*) INTO subjects, removed FROM gone;

    UPDATE webhook_failures w
    SET attempts = f.attempts, error = f.error, due_at = now() + f.retry_in * interval '1 second'
    FROM json_to_recordset(failed) AS f(position bigint, attempts integer, error text, retry_in float8)
    WHERE w.webhook = hook AND w.position = f.position AND f.attempts > w.attempts;

    -- A retry has no `event`, so it cannot bring back a row that was discarded meanwhile.
    WITH added AS (
        INSERT INTO webhook_failures (webhook, position, subject, event_id, event, attempts, error, due_at)
        SELECT hook, f.position, subject, event_id, event, attempts, error, now() + retry_in * interval '1 second'
        FROM json_to_recordset(failed) AS f(position bigint, subject text, event_id text, event text,
                                            attempts integer, error text, retry_in float8)
        WHERE event IS NOT NULL
        ON CONFLICT DO NOTHING RETURNING subject
    )
    SELECT subjects || array_agg(DISTINCT subject) INTO subjects FROM added;

    UPDATE webhook_failures SET due_at = now()
    WHERE webhook = hook AND state = 'waiting' AND position = ANY(ARRAY(
        SELECT (SELECT min(position) FROM webhook_failures WHERE webhook = hook AND subject = touched)
        FROM unnest(subjects) AS touched));
    RETURN removed;
END $$;

-- Removes a few of the oldest commits, if they are older than `keep` and every live sink has them.
-- Returns whether there may be more.
CREATE FUNCTION prune_events(keep interval) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = 1000 AS $$
DECLARE
    was bigint;
    reached bigint;
    delivered bigint;
    latest timestamptz;
    stored record;
BEGIN
    -- The lock also keeps a replay from moving a sink back meanwhile.
    SELECT pruned_position, pruned_at INTO was, latest FROM feed FOR UPDATE;
    SELECT min(position) INTO delivered FROM sinks WHERE NOT disabled;
    FOR stored IN SELECT position, at FROM outbox WHERE position > was ORDER BY position LIMIT 500 LOOP
        EXIT WHEN stored.position > delivered OR stored.at > now() - keep OR reached > was + 10000;
        reached := stored.position;
        latest := greatest(latest, stored.at);
    END LOOP;
    IF reached IS NULL THEN
        RETURN false;
    END IF;
    DELETE FROM outbox WHERE position > was AND position <= reached;
    UPDATE feed SET pruned_position = reached, pruned_at = latest;
    RETURN true;
END $$;
