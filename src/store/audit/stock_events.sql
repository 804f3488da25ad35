-- Each movement that no order caused has one event, as far back as the feed goes.
WITH moved AS (
    SELECT sku, count(*) AS movements
    FROM ledger, json_array_elements(movements) AS m
    WHERE at > (SELECT pruned_at FROM feed)
      AND strpos(movements::text, '",null,') > 0 AND m->>1 IS NULL
    GROUP BY sku
), announced AS (
    SELECT split_part(line, E'\t', 2) COLLATE "C" AS sku, count(*) AS events
    FROM outbox, string_to_table(events, E'\n') AS line
    WHERE at > (SELECT pruned_at FROM feed)
      AND (starts_with(line, 'stock.created') OR starts_with(line, 'stock.changed'))
    GROUP BY 1
)
SELECT sku, NULL, 'stock events, against its ledger', coalesce(events, 0), coalesce(movements, 0)
FROM moved FULL JOIN announced USING (sku)
WHERE coalesce(events, 0) <> coalesce(movements, 0)
