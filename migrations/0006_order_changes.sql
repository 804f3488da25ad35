-- True for the rows of release 0.1.0, whose answers had no `revision` and no `shipped`. Adding the
-- column with a default marks them without a rewrite, and later rows leave it null.
ALTER TABLE receipts ADD first_release boolean DEFAULT true;
ALTER TABLE receipts ALTER first_release DROP DEFAULT;

-- An order had one shipment, of all that was not refunded by then. Now it has a list, and each line
-- counts its units that were shipped, and those of them that were refunded later.
UPDATE receipts SET
    details = (details::jsonb - 'shipment' || jsonb_build_object('shipments', jsonb_build_array(details->'shipment')))::json,
    lines = (
        SELECT json_agg(line || jsonb_build_object(
            'shipped', shipped,
            'returned', coalesce((line->>'refunded')::bigint, 0) + shipped - (line->>'quantity')::bigint
        ) ORDER BY place)
        FROM jsonb_array_elements(lines::jsonb) WITH ORDINALITY AS l(line, place), LATERAL (
            SELECT coalesce(sum((item->>'quantity')::bigint), 0) AS shipped
            FROM json_array_elements(details->'shipment'->'items') AS item WHERE item->>'sku' = line->>'sku'
        ) AS s
    )
WHERE status IN ('shipped', 'refunded') AND details->'shipment' IS NOT NULL;

-- A payment can now be refused for reasons that do not end the hold for good.
UPDATE receipts SET details = (details::jsonb || '{"expired_for_good": true}')::json
WHERE status = 'expired' AND details->'refused_payments' IS NOT NULL;
