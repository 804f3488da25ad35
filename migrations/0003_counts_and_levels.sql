-- A SKU's latest count. It is apart from `stock`, as a count that changes nothing locks no stock row.
CREATE TABLE stock_counts (
    sku text COLLATE "C" PRIMARY KEY,
    counted_at timestamptz NOT NULL,
    version bigint NOT NULL
) WITH (fillfactor = 50);

-- SKUs whose change may owe `stock.sold_out` or the like to the SKUs that draw or choose from them.
CREATE TABLE level_checks (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- A few to a row, as a rush for seats changes thousands a second.
    skus text[] NOT NULL,
    -- An instance that takes the row puts this off, and deletes the row once it is done.
    due_at timestamptz NOT NULL DEFAULT now()
);
CREATE INDEX level_checks_due ON level_checks (due_at);
INSERT INTO level_checks (skus) SELECT ARRAY[sku] FROM stock WHERE rules ? 'draws_from';

-- From here on, a counter exists only for a SKU with `max_per_customer`, and is current only if its
-- epoch is the version that set that limit. Otherwise the customer's orders tell the figure.
DELETE FROM customer_units c
WHERE NOT EXISTS (SELECT FROM stock s WHERE s.sku = c.sku AND s.rules ? 'max_per_customer');
ALTER TABLE customer_units ADD epoch bigint NOT NULL DEFAULT 0;

-- What the service now tracks for each SKU, as far as the ledger tells it.
WITH history AS (
    SELECT sku,
           max(at) FILTER (WHERE strpos(movements::text, '["counted"') > 0) AS counted_at,
           bool_or(strpos(movements::text, '["shipped"') > 0) AS has_shipped,
           max(version) FILTER (WHERE version > 1 AND movements::text ~ '\["(edited|imported|counted)"') AS edited_version
    FROM ledger GROUP BY sku
), counts AS (
    INSERT INTO stock_counts SELECT sku, counted_at, 1 FROM history WHERE counted_at IS NOT NULL
), tracked AS (
    SELECT sku, jsonb_strip_nulls(jsonb_build_object(
        'level', CASE WHEN total = held + sold THEN 'sold_out' END,
        'had_returns', CASE WHEN has_shipped AND shipped = 0 THEN true END,
        'edited_version', edited_version,
        'limit_epoch', CASE WHEN rules ? 'max_per_customer' THEN '{"version": 0, "had_sales": false}'::jsonb END
    )) AS tracking
    FROM stock LEFT JOIN history USING (sku)
)
UPDATE stock s SET rules = rules || jsonb_build_object('tracking', tracking)
FROM tracked t WHERE t.sku = s.sku AND tracking <> '{}';

-- Finds the SKUs that draw or choose from a given one. With an array, unlike with JSON, the index
-- alone answers, and the members of a large choice are not read again for each probe.
CREATE FUNCTION stock_sources(rules jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ARRAY(SELECT jsonb_array_elements_text(
    jsonb_path_query_array(rules, '$.draws_from[*].sku') || coalesce(rules->'choose_from', '[]')));
DROP INDEX stock_with_pools;
CREATE INDEX stock_by_source ON stock USING gin (stock_sources(rules)) WITH (fastupdate = off)
WHERE rules ?| '{draws_from,choose_from}';

ALTER TABLE receipts
    -- True for a refusal that had no effect. Every other key is kept for good.
    ADD prunable boolean,
    -- In place of `answer`, for insufficient_stock: [sku, requested, available, held].
    ADD shortage json,
    ADD answer_etag text;

-- The other refusals may have paused a SKU or emitted an event, and nothing stored says which did.
UPDATE receipts SET prunable = true
WHERE status IS NULL AND CASE WHEN answer_status = 409 THEN
    answer::json->>'code' IN ('insufficient_stock', 'limit_exceeded', 'not_on_sale', 'sku_exists', 'total_changed')
    OR answer::json->>'code' = 'below_committed' AND answer::json->>'detail' NOT LIKE '%the sale is paused' END;
UPDATE receipts SET answer_etag = answer::json->>'version'
WHERE status IS NULL AND starts_with(answer, '{"sku":');

-- A row is in one of these two at most.
DROP INDEX receipts_by_status;
CREATE INDEX receipts_by_status ON receipts (status, seq) WHERE status IS NOT NULL;
CREATE INDEX receipts_prunable ON receipts (created_at) WHERE prunable;

-- Removes a few of the refusals that are older than `keep`. Returns whether there may be more.
CREATE FUNCTION prune_keys(keep interval) RETURNS boolean LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET enable_bitmapscan = off
SET jit = off SET lock_timeout = 1000 AS $$
BEGIN
    DELETE FROM receipts WHERE id = ANY(ARRAY(
        SELECT id FROM receipts WHERE prunable AND created_at < now() - keep ORDER BY created_at LIMIT 1000));
    RETURN FOUND;
END $$;
