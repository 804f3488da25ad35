-- Checks only the counters of a SKU's current limit. Sales from before that limit may have none.
, limits AS (
    SELECT sku, (epoch->>'version')::bigint AS epoch, (epoch->>'had_sales')::boolean AS had_sales
    FROM stock, LATERAL (SELECT rules->'tracking'->'limit_epoch') AS t(epoch)
    WHERE rules ? 'max_per_customer' AND epoch IS NOT NULL
)
SELECT sku, NULL, format('units of customer %s, against their orders', customer),
       coalesce(c.units, 0), coalesce(o.units, 0)::bigint
FROM (SELECT customer, sku, units FROM customer_units JOIN limits USING (sku, epoch)) AS c
FULL JOIN (
    SELECT customer, sku, had_sales, sum(units) AS units FROM taken JOIN limits USING (sku)
    WHERE customer IS NOT NULL GROUP BY 1, 2, 3
) AS o USING (customer, sku)
WHERE coalesce(c.units, 0) <> coalesce(o.units, 0) AND (c.units IS NOT NULL OR NOT o.had_sales)
