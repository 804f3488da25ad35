-- The tables and functions of `txlock::outbox`. Run this once, in a migration. Needs Postgres 13.

-- One row. Its id is the `source` of each event, and tells a Redis stream whose it is.
CREATE TABLE installation (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    id uuid NOT NULL DEFAULT gen_random_uuid()
);
INSERT INTO installation DEFAULT VALUES;

-- One row per append. The sequencer sets `position` after the commit.
CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The feed position of the row's last event.
    position bigint,
    at timestamptz NOT NULL,
    -- The stem of its events' ids. Unlike a position, it is not reused after a restore.
    batch uuid NOT NULL DEFAULT gen_random_uuid(),
    event_count integer NOT NULL CHECK (event_count > 0),
    -- A line per event: type, subject, number and JSON data, between tabs.
    events text NOT NULL
);
CREATE UNIQUE INDEX outbox_by_position ON outbox (position) WHERE position IS NOT NULL;
CREATE INDEX outbox_unsequenced ON outbox (id) WHERE position IS NULL;

-- One row: the extent of the event feed. The sequencer locks it.
CREATE TABLE feed (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    head bigint NOT NULL DEFAULT 0,
    -- Retention has removed the events up to this position; none of them is later than this time.
    pruned_position bigint NOT NULL DEFAULT 0,
    pruned_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO feed DEFAULT VALUES;

-- One row per place that events go to.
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
