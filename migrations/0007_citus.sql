-- Citus cannot run a generic plan.
ALTER FUNCTION prune_keys SET plan_cache_mode = force_custom_plan;

-- The functions below do nothing in a database without Citus.

-- Changes whenever a shard of the orders or the ledger moves. Null if they have no shards.
CREATE FUNCTION shard_placements() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_shard') IS NULL THEN
        RETURN NULL;
    END IF;
    RETURN (SELECT string_agg(placementid::text, ',' ORDER BY placementid)
            FROM pg_dist_placement JOIN pg_dist_shard USING (shardid)
            WHERE logicalrelid IN ('receipts'::regclass, 'ledger'::regclass));
END $$;

-- The transactions that are prepared on the workers that hold orders or the ledger. It finds a key
-- for each worker, as a query for one key runs whole on its worker, over a connection that is open.
CREATE FUNCTION prepared_on_workers() RETURNS text[] LANGUAGE plpgsql
SET plan_cache_mode = auto SET jit = off AS $$
DECLARE
    spread record;
    asked integer[] := '{}';
    worker integer;
    key text := '';
    prepared text[] := '{}';
BEGIN
    FOR spread IN
        SELECT logicalrelid = 'ledger'::regclass AS is_ledger, array_agg(shardid) AS shards, array_agg(groupid) AS workers
        FROM pg_dist_placement JOIN pg_dist_shard USING (shardid)
        WHERE logicalrelid IN ('receipts'::regclass, 'ledger'::regclass) GROUP BY 1
    LOOP
        WHILE NOT asked @> spread.workers LOOP
            key := md5(key);
            worker := spread.workers[array_position(spread.shards, CASE WHEN spread.is_ledger
                THEN get_shard_id_for_distribution_column('ledger', key)
                ELSE get_shard_id_for_distribution_column('receipts', key::uuid) END)];
            IF worker IS NULL THEN
                RAISE object_not_in_prerequisite_state USING MESSAGE = 'a shard has just been split';
            END IF;
            CONTINUE WHEN worker = ANY(asked);
            asked := asked || worker;
            IF spread.is_ledger THEN
                prepared := prepared || (SELECT ARRAY(SELECT gid FROM pg_prepared_xact())
                                         FROM ledger WHERE sku = key AND version = 0 HAVING true);
            ELSE
                prepared := prepared || (SELECT ARRAY(SELECT gid FROM pg_prepared_xact())
                                         FROM receipts WHERE id = key::uuid HAVING true);
            END IF;
        END LOOP;
    END LOOP;
    RETURN prepared;
END $$;

-- Returns once no worker lacks a commit that the coordinator had at the call.
-- pg_dist_transaction names the prepared transactions whose commit is decided.
CREATE FUNCTION wait_for_workers() RETURNS void LANGUAGE plpgsql SET jit = off AS $$
DECLARE
    late text[];
    prepared text[];
    since timestamptz := clock_timestamp();
BEGIN
    IF to_regclass('pg_catalog.pg_dist_shard') IS NULL THEN
        RETURN;
    END IF;
    prepared := prepared_on_workers();
    IF prepared <> '{}' THEN
        late := ARRAY(SELECT gid FROM pg_dist_transaction WHERE gid = ANY(prepared));
    END IF;
    WHILE late <> '{}' LOOP
        IF clock_timestamp() > since + interval '2 seconds' THEN
            RAISE object_not_in_prerequisite_state USING MESSAGE = 'a Citus worker has not finished a commit';
        END IF;
        PERFORM pg_sleep_for((clock_timestamp() - since) / 4);
        prepared := prepared_on_workers();
        late := ARRAY(SELECT unnest(late) INTERSECT SELECT unnest(prepared));
    END LOOP;
END $$;

-- Commits or rolls back what a failed node left prepared on the workers.
CREATE FUNCTION recover_workers() RETURNS void LANGUAGE plpgsql SET lock_timeout = 1000 AS $$
BEGIN
    IF shard_placements() IS NULL THEN
        RETURN;
    END IF;
    IF has_function_privilege('recover_prepared_transactions()', 'EXECUTE') THEN
        PERFORM recover_prepared_transactions();
    END IF;
END $$;
