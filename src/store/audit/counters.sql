SELECT sku, NULL, what, coalesce(found, 0), coalesce(expected, 0)::bigint
FROM stock s
FULL JOIN (
    SELECT sku,
           sum(units) FILTER (WHERE status = 'held') AS held,
           sum(units) FILTER (WHERE status <> 'held') AS sold,
           sum(CASE WHEN status = 'shipped' THEN units ELSE shipped END) AS shipped
    FROM taken WHERE NOT is_choice GROUP BY sku
) AS o USING (sku),
LATERAL (VALUES
    ('held, against its orders', s.held, o.held),
    ('sold, against its orders', s.sold, o.sold),
    ('shipped, against its orders', s.shipped, o.shipped),
    ('units oversold', greatest(s.held + s.sold - s.total, 0), 0)
) AS c(what, found, expected)
WHERE coalesce(found, 0) <> coalesce(expected, 0)
