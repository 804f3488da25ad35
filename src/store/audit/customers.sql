SELECT sku, NULL, format('units of customer %s, against their orders', customer),
       coalesce(c.units, 0), coalesce(o.units, 0)::bigint
FROM customer_units c
FULL JOIN (
    SELECT customer, sku, sum(units) AS units FROM taken WHERE customer IS NOT NULL GROUP BY 1, 2
) AS o USING (customer, sku)
WHERE coalesce(c.units, 0) <> coalesce(o.units, 0)
