-- One row: what all instances on this database share.
CREATE TABLE installation (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    id uuid NOT NULL DEFAULT gen_random_uuid(),
    -- Keys the hash from idempotency key to receipt id. Changing it forgets every key.
    key_secret bytea NOT NULL DEFAULT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())
);
INSERT INTO installation DEFAULT VALUES;

-- The free space lets a row's next version stay on its page, with no new index entry.
CREATE TABLE stock (
    sku text COLLATE "C" PRIMARY KEY,
    total bigint NOT NULL,
    held bigint NOT NULL,
    sold bigint NOT NULL,
    shipped bigint NOT NULL,
    version bigint NOT NULL,
    rules jsonb NOT NULL,
    CONSTRAINT never_oversold CHECK (held >= 0 AND shipped >= 0 AND sold >= shipped AND held + sold <= total)
) WITH (fillfactor = 70);
CREATE INDEX stock_with_pools ON stock (sku) WHERE rules ? 'draws_from';

CREATE TYPE order_status AS ENUM ('held', 'confirmed', 'shipped', 'cancelled', 'expired', 'refunded');

-- One row per idempotency key: the order that it placed, or else the answer that it got.
-- An order therefore costs one row, and one unique index guards every use of a key.
CREATE TABLE receipts (
    id uuid PRIMARY KEY,
    fingerprint bigint NOT NULL,
    seq bigint GENERATED ALWAYS AS IDENTITY,
    created_at timestamptz NOT NULL,
    expires_at timestamptz,
    status order_status,
    version integer,
    events integer,
    answer_status smallint,
    customer text COLLATE "C",
    reference text COLLATE "C",
    lines json,
    details json,
    answer text
);
-- Serves order lists, and the pruning of answers, whose status is null.
CREATE INDEX receipts_by_status ON receipts (status, seq);
CREATE INDEX receipts_by_customer ON receipts (customer, seq) WHERE customer IS NOT NULL;
CREATE INDEX receipts_by_reference ON receipts (reference, seq) WHERE reference IS NOT NULL;
CREATE INDEX receipts_by_expiry ON receipts (expires_at) WHERE status = 'held';

CREATE VIEW orders AS
SELECT id, seq, status, customer, reference, lines, details, created_at, expires_at, version, events
FROM receipts WHERE status IS NOT NULL;

-- Units held or sold, less refunds. Kept for every SKU, as a limit can be set at any time.
-- A row changes only together with its stock row, whose version therefore guards it too.
CREATE TABLE customer_units (
    customer text COLLATE "C",
    sku text COLLATE "C",
    units bigint NOT NULL,
    PRIMARY KEY (customer, sku)
);

-- One row per SKU and commit, never pruned. Version and balances are those after its last movement.
CREATE TABLE ledger (
    sku text COLLATE "C",
    version bigint,
    at timestamptz NOT NULL,
    total bigint NOT NULL,
    held bigint NOT NULL,
    sold bigint NOT NULL,
    shipped bigint NOT NULL,
    -- [[cause, order id, total, held, sold, shipped, reason], ...], the numbers being changes.
    movements json NOT NULL,
    PRIMARY KEY (sku, version)
);

-- One row per commit. Its id is drawn while its stock and order rows are locked, so ids follow
-- the order of changes to any one of them. The sequencer sets `position` after the commit.
CREATE TABLE outbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    -- The feed position of the row's last event.
    position bigint,
    at timestamptz NOT NULL,
    -- The stem of its events' ids. Unlike a position, it is not reused after a restore.
    batch uuid NOT NULL DEFAULT gen_random_uuid(),
    event_count integer NOT NULL,
    -- A line per event: type, subject, number and JSON data, between tabs.
    events text NOT NULL
);
CREATE UNIQUE INDEX outbox_by_position ON outbox (position) WHERE position IS NOT NULL;
CREATE INDEX outbox_unsequenced ON outbox (id) WHERE position IS NULL;

-- One row: the extent of the event feed. The sequencer locks it.
CREATE TABLE feed (
    single boolean PRIMARY KEY DEFAULT true CHECK (single),
    head bigint NOT NULL DEFAULT 0,
    -- Retention has removed the events up to this position; none of them is later than this time.
    pruned_position bigint NOT NULL DEFAULT 0,
    pruned_at timestamptz NOT NULL DEFAULT '-infinity'
);
INSERT INTO feed DEFAULT VALUES;

-- The default compression is too slow for the write path.
DO $$
BEGIN
    ALTER TABLE outbox ALTER events SET COMPRESSION lz4;
    ALTER TABLE ledger ALTER movements SET COMPRESSION lz4;
EXCEPTION WHEN feature_not_supported THEN
    ALTER TABLE outbox ALTER events SET STORAGE EXTERNAL;
    ALTER TABLE ledger ALTER movements SET STORAGE EXTERNAL;
END $$;
