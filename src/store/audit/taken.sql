-- What each live order takes of each SKU and pool.
WITH taken AS (
    SELECT o.customer, o.status, t.sku COLLATE "C" AS sku,
           (l.quantity - coalesce(l.refunded, 0)) * t.each AS units
    FROM orders o,
         json_to_recordset(o.lines) AS l(sku text, quantity bigint, refunded bigint, draws_from json),
         LATERAL (
             SELECT l.sku, 1
             UNION ALL
             SELECT * FROM json_to_recordset(l.draws_from) AS d(sku text, quantity bigint)
         ) AS t(sku, each)
    WHERE o.status NOT IN ('cancelled', 'expired')
)
