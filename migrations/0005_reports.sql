-- An order that names no payment has no entry.
CREATE INDEX receipts_by_payment ON receipts ((details->>'payment_reference') COLLATE "C", seq)
WHERE details->>'payment_reference' IS NOT NULL;

-- The tables below are summaries, filled in the background. A reader adds what they lack so far.

-- `sales` and `edited_orders` cover each SKU's ledger up to this version.
CREATE TABLE rollup_versions (
    sku text COLLATE "C" PRIMARY KEY,
    version bigint NOT NULL
) WITH (fillfactor = 50);

-- One row per SKU and minute in which an order moved it.
CREATE TABLE sales (
    sku text COLLATE "C",
    minute timestamptz,
    -- Of the first and the last movement in that minute.
    first_version bigint NOT NULL,
    last_version bigint NOT NULL,
    sold numeric NOT NULL,
    refunded numeric NOT NULL,
    expired numeric NOT NULL,
    PRIMARY KEY (sku, minute)
) WITH (fillfactor = 80);
CREATE INDEX sales_by_minute ON sales (minute);

-- The orders to which an edit added units of a SKU. The ledger has them out of their order by `seq`.
CREATE TABLE edited_orders (
    sku text COLLATE "C",
    seq bigint,
    id uuid NOT NULL,
    PRIMARY KEY (sku, seq)
);

-- When the orders of each block of 8,192 `seq` values were placed. It stands in for an index.
CREATE TABLE order_times (
    block bigint PRIMARY KEY,
    earliest timestamptz,
    latest timestamptz
);
