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
