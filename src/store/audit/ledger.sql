-- Each ledger row follows from the one before it, and each stock row from its last ledger row.
WITH chain AS (
    SELECT sku, version, total, held, sold, shipped, false AS is_stock, m.*
    FROM ledger, LATERAL (
        SELECT count(*) AS moves, sum((m->>2)::bigint) AS to_total, sum((m->>3)::bigint) AS to_held,
               sum((m->>4)::bigint) AS to_sold, sum((m->>5)::bigint) AS to_shipped
        FROM jsonb_array_elements(movements::jsonb) AS m
    ) AS m
    UNION ALL
    SELECT sku, coalesce(version, 0), coalesce(total, 0), coalesce(held, 0), coalesce(sold, 0),
           coalesce(shipped, 0), true, 0, 0, 0, 0, 0
    FROM stock FULL JOIN (SELECT DISTINCT sku FROM ledger) AS l USING (sku)
), followed AS (
    SELECT *,
           lag(version, 1, 0) OVER w + moves AS due_version,
           lag(total, 1, 0) OVER w + to_total AS due_total,
           lag(held, 1, 0) OVER w + to_held AS due_held,
           lag(sold, 1, 0) OVER w + to_sold AS due_sold,
           lag(shipped, 1, 0) OVER w + to_shipped AS due_shipped
    FROM chain WINDOW w AS (PARTITION BY sku ORDER BY is_stock, version)
)
SELECT sku, NULL,
       CASE WHEN is_stock THEN format('%s, against its ledger', counter)
            ELSE format('%s in the ledger at version %s, against the movements', counter, version) END,
       found, expected::bigint
FROM followed, LATERAL (VALUES
    ('version', version, due_version), ('total', total, due_total), ('held', held, due_held),
    ('sold', sold, due_sold), ('shipped', shipped, due_shipped)
) AS c(counter, found, expected)
WHERE found <> expected
