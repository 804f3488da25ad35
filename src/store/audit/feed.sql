-- Positions run without a gap from what retention left to the head.
SELECT NULL, NULL, what, found, expected
FROM (
    SELECT format('feed position of outbox row %s', id) AS what, position AS found,
           lag(position, 1, (SELECT pruned_position FROM feed)) OVER (ORDER BY position) + event_count AS expected
    FROM outbox WHERE position IS NOT NULL
    UNION ALL
    SELECT 'head of the feed', head, coalesce((SELECT max(position) FROM outbox), pruned_position) FROM feed
) AS positions
WHERE found <> expected
