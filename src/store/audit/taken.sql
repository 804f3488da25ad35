-- What each live order takes of each SKU and pool, and through each choice.
WITH taken AS (
    SELECT o.customer, o.status, t.sku COLLATE "C" AS sku, t.is_choice,
           (coalesce(l.shipped, 0) - coalesce(l.returned, 0)) * t.each AS shipped,
           (l.quantity - coalesce(l.refunded, 0)) * t.each AS units
    -- The offset makes Citus bring the orders to the coordinator, as it cannot run the rest on a shard.
    FROM (SELECT customer, status, lines FROM orders WHERE status NOT IN ('cancelled', 'expired') OFFSET 0) AS o,
         json_to_recordset(o.lines) AS l(
             sku text, quantity bigint, refunded bigint, shipped bigint, returned bigint,
             chosen_for text, draws_from json),
         LATERAL (
             SELECT l.sku, 1, false
             UNION ALL
             SELECT l.chosen_for, 1, true WHERE l.chosen_for IS NOT NULL
             UNION ALL
             SELECT *, false FROM json_to_recordset(l.draws_from) AS d(sku text, quantity bigint)
         ) AS t(sku, each, is_choice)
)
