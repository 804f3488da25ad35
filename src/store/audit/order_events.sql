-- An order's events are numbered from 1 to its count, and the last one tells its status.
-- Retention may have taken the early ones of an order that is older than the feed.
WITH seen AS (
    SELECT id, count(*) AS events, min(number) AS first, max(number) AS last,
           substr(max(lpad(number::text, 10, '0') || kind COLLATE "C"), 11) AS last_kind
    FROM (
        SELECT split_part(line, E'\t', 2)::uuid AS id, split_part(line, E'\t', 3)::int AS number,
               substr(split_part(line, E'\t', 1), 7) AS kind
        FROM outbox, string_to_table(events, E'\n') AS line
        WHERE starts_with(line, 'order.')
    ) AS e GROUP BY id
), paired AS (
    SELECT id, o.lines, o.status::text AS status, coalesce(o.events, 0) AS due, s.last, s.last_kind,
           coalesce(s.events, 0) AS kept,
           CASE WHEN o.created_at > (SELECT pruned_at FROM feed) THEN 0
                ELSE coalesce(s.first - 1, o.events) END AS pruned
    FROM orders o FULL JOIN seen s USING (id)
)
SELECT lines->0->>'sku', id::text, what, found::bigint, expected::bigint
FROM paired, LATERAL (VALUES
    ('events', kept, greatest(due - pruned, 0)),
    ('number of its last event', last, due),
    ('last events that match its status', (
        CASE last_kind
            WHEN 'extended' THEN status = 'held'
            WHEN 'refunded' THEN status IN ('confirmed', 'shipped', 'refunded')
            WHEN 'payment_recorded' THEN status IN ('confirmed', 'shipped', 'refunded')
            WHEN 'shipped' THEN status IN ('confirmed', 'shipped')
            WHEN 'edited' THEN status NOT IN ('cancelled', 'expired')
            WHEN 'confirm_refused' THEN true
            ELSE status = last_kind END)::int, 1)
) AS c(what, found, expected)
WHERE found <> expected
