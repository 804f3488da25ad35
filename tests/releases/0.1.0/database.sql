SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE TYPE public.order_status AS ENUM (
    'held',
    'confirmed',
    'shipped',
    'cancelled',
    'expired',
    'refunded'
);
CREATE FUNCTION public.prune_events(keep interval) RETURNS boolean
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '1000'
    AS $$
DECLARE
    was bigint;
    reached bigint;
    delivered bigint;
    latest timestamptz;
    stored record;
BEGIN
    -- The lock also keeps a replay from moving a sink back meanwhile.
    SELECT pruned_position, pruned_at INTO was, latest FROM feed FOR UPDATE;
    SELECT min(position) INTO delivered FROM sinks WHERE NOT disabled;
    FOR stored IN SELECT position, at FROM outbox WHERE position > was ORDER BY position LIMIT 500 LOOP
        EXIT WHEN stored.position > delivered OR stored.at > now() - keep OR reached > was + 10000;
        reached := stored.position;
        latest := greatest(latest, stored.at);
    END LOOP;
    IF reached IS NULL THEN
        RETURN false;
    END IF;
    DELETE FROM outbox WHERE position > was AND position <= reached;
    UPDATE feed SET pruned_position = reached, pruned_at = latest;
    RETURN true;
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.outbox (
    id bigint NOT NULL,
    "position" bigint,
    at timestamp with time zone NOT NULL,
    batch uuid DEFAULT gen_random_uuid() NOT NULL,
    event_count integer NOT NULL,
    events text NOT NULL
);
CREATE FUNCTION public.read_events(after bigint, most_events bigint, most_bytes bigint) RETURNS SETOF public.outbox
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    stored outbox;
BEGIN
    FOR stored IN SELECT * FROM outbox WHERE position > after ORDER BY position LOOP
        RETURN NEXT stored;
        most_bytes := most_bytes - octet_length(stored.events);
        EXIT WHEN most_bytes <= 0 OR stored.position >= after + most_events;
    END LOOP;
END $$;
CREATE FUNCTION public.record_deliveries(hook uuid, settled bigint[], failed json) RETURNS integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_custom_plan'
    SET jit TO 'off'
    AS $$
DECLARE
    subjects text[];
    removed integer;
BEGIN
    -- One at a time, or a row could be left waiting behind one that has just gone.
    PERFORM FROM webhooks WHERE id = hook FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN 0;
    END IF;
    WITH gone AS (DELETE FROM webhook_failures WHERE webhook = hook AND position = ANY(settled) RETURNING subject)
    SELECT array_agg(subject), count(*) INTO subjects, removed FROM gone;
    UPDATE webhook_failures w
    SET attempts = f.attempts, error = f.error, due_at = now() + f.retry_in * interval '1 second'
    FROM json_to_recordset(failed) AS f(position bigint, attempts integer, error text, retry_in float8)
    WHERE w.webhook = hook AND w.position = f.position AND f.attempts > w.attempts;
    -- A retry has no `event`, so it cannot bring back a row that was discarded meanwhile.
    WITH added AS (
        INSERT INTO webhook_failures (webhook, position, subject, event_id, event, attempts, error, due_at)
        SELECT hook, f.position, subject, event_id, event, attempts, error, now() + retry_in * interval '1 second'
        FROM json_to_recordset(failed) AS f(position bigint, subject text, event_id text, event text,
                                            attempts integer, error text, retry_in float8)
        WHERE event IS NOT NULL
        ON CONFLICT DO NOTHING RETURNING subject
    )
    SELECT subjects || array_agg(DISTINCT subject) INTO subjects FROM added;
    UPDATE webhook_failures SET due_at = now()
    WHERE webhook = hook AND state = 'waiting' AND position = ANY(ARRAY(
        SELECT (SELECT min(position) FROM webhook_failures WHERE webhook = hook AND subject = touched)
        FROM unnest(subjects) AS touched));
    RETURN removed;
END $$;
CREATE FUNCTION public.sequence_events() RETURNS bigint
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    SET lock_timeout TO '3000'
    AS $$
DECLARE
    reached bigint;
    waiting record;
BEGIN
    PERFORM FROM outbox WHERE position IS NULL ORDER BY id LIMIT 1;
    IF NOT FOUND THEN
        RETURN (SELECT head FROM feed);
    END IF;
    SELECT head INTO reached FROM feed FOR UPDATE;
    FOR waiting IN SELECT id, event_count FROM outbox WHERE position IS NULL ORDER BY id LIMIT 5000 LOOP
        reached := reached + waiting.event_count;
        UPDATE outbox SET position = reached WHERE id = waiting.id;
    END LOOP;
    UPDATE feed SET head = reached;
    RETURN reached;
END $$;
CREATE TABLE public._sqlx_migrations (
    version bigint NOT NULL,
    description text NOT NULL,
    installed_on timestamp with time zone DEFAULT now() NOT NULL,
    success boolean NOT NULL,
    checksum bytea NOT NULL,
    execution_time bigint NOT NULL
);
CREATE TABLE public.customer_units (
    customer text NOT NULL COLLATE pg_catalog."C",
    sku text NOT NULL COLLATE pg_catalog."C",
    units bigint NOT NULL
);
CREATE TABLE public.feed (
    single boolean DEFAULT true NOT NULL,
    head bigint DEFAULT 0 NOT NULL,
    pruned_position bigint DEFAULT 0 NOT NULL,
    pruned_at timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    CONSTRAINT feed_single_check CHECK (single)
);
CREATE TABLE public.installation (
    single boolean DEFAULT true NOT NULL,
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    key_secret bytea DEFAULT (uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid())) NOT NULL,
    CONSTRAINT installation_single_check CHECK (single)
);
CREATE TABLE public.ledger (
    sku text NOT NULL COLLATE pg_catalog."C",
    version bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    total bigint NOT NULL,
    held bigint NOT NULL,
    sold bigint NOT NULL,
    shipped bigint NOT NULL,
    movements json NOT NULL
);
CREATE TABLE public.receipts (
    id uuid NOT NULL,
    fingerprint bigint NOT NULL,
    seq bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone,
    status public.order_status,
    version integer,
    events integer,
    answer_status smallint,
    customer text COLLATE pg_catalog."C",
    reference text COLLATE pg_catalog."C",
    lines json,
    details json,
    answer text
);
CREATE VIEW public.orders AS
 SELECT receipts.id,
    receipts.seq,
    receipts.status,
    receipts.customer,
    receipts.reference,
    receipts.lines,
    receipts.details,
    receipts.created_at,
    receipts.expires_at,
    receipts.version,
    receipts.events
   FROM public.receipts
  WHERE (receipts.status IS NOT NULL);
ALTER TABLE public.outbox ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
ALTER TABLE public.receipts ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.receipts_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.sinks (
    name text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    epoch bigint DEFAULT 0 NOT NULL,
    owner uuid,
    lease_until timestamp with time zone DEFAULT now() NOT NULL,
    failing_since timestamp with time zone,
    error text,
    disabled boolean DEFAULT false NOT NULL
)
WITH (fillfactor='20');
CREATE TABLE public.stock (
    sku text NOT NULL COLLATE pg_catalog."C",
    total bigint NOT NULL,
    held bigint NOT NULL,
    sold bigint NOT NULL,
    shipped bigint NOT NULL,
    version bigint NOT NULL,
    rules jsonb NOT NULL,
    CONSTRAINT never_oversold CHECK (((held >= 0) AND (shipped >= 0) AND (sold >= shipped) AND ((held + sold) <= total)))
)
WITH (fillfactor='70');
CREATE TABLE public.webhook_failures (
    webhook uuid NOT NULL,
    "position" bigint NOT NULL,
    subject text NOT NULL COLLATE pg_catalog."C",
    event_id text NOT NULL,
    event text NOT NULL,
    attempts integer NOT NULL,
    error text,
    due_at timestamp with time zone,
    state text GENERATED ALWAYS AS (
CASE
    WHEN (due_at IS NOT NULL) THEN 'retrying'::text
    WHEN (attempts > 0) THEN 'parked'::text
    ELSE 'waiting'::text
END) STORED NOT NULL
);
CREATE TABLE public.webhooks (
    id uuid NOT NULL,
    sink text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    url text NOT NULL,
    types jsonb NOT NULL,
    batch_size integer NOT NULL,
    secret text NOT NULL,
    old_secret text,
    old_secret_until timestamp with time zone,
    created_at timestamp with time zone NOT NULL
);
ALTER TABLE public.webhooks ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.webhooks_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
INSERT INTO public._sqlx_migrations VALUES (1, 'inventory', '2027-01-04 15:24:54.796058+00', true, '\x81c13de9d21e57413c10511b78243f491a4ca66f7bff28572d6bd54ba3ac215c9e6757f7292e2afac400bc962e20f701', 7910993);
INSERT INTO public._sqlx_migrations VALUES (2, 'events', '2027-01-04 15:24:54.796058+00', true, '\x79ddcb8dfedb94f6f0ef221cf46cc008edd7c276f165ed223c3211607d2066cbfd83948088ae661886339acc2b69c8f0', 3645705);
INSERT INTO public.customer_units VALUES ('ann', 'gig', 2);
INSERT INTO public.customer_units VALUES ('bob', 'hall', 6);
INSERT INTO public.customer_units VALUES ('bob', 'pair', 3);
INSERT INTO public.customer_units VALUES ('bob', 'mug', 5);
INSERT INTO public.customer_units VALUES ('ann', 'hall', 4);
INSERT INTO public.customer_units VALUES ('ann', 'pair', 2);
INSERT INTO public.customer_units VALUES ('ann', 'mug', 5);
INSERT INTO public.feed VALUES (true, 52, 0, '-infinity');
INSERT INTO public.installation VALUES (true, '20fcf32a-296e-4654-b20c-b250e41a4ea4', '\x0086aeb37e45451c8daccaebe5d4227096b3b3a4d4644dfd8147515acd6b8f59');
INSERT INTO public.ledger VALUES ('mug', 1, '2027-01-04 15:24:55.672302+00', 100, 0, 0, 0, '[["created",null,100,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('hall', 1, '2027-01-04 15:24:55.800346+00', 50, 0, 0, 0, '[["created",null,50,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('pair', 1, '2027-01-04 15:24:55.852238+00', 20, 0, 0, 0, '[["created",null,20,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('gig', 1, '2027-01-04 15:24:55.893593+00', 30, 0, 0, 0, '[["created",null,30,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('later', 1, '2027-01-04 15:24:55.929338+00', 5, 0, 0, 0, '[["created",null,5,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('last', 1, '2027-01-04 15:24:55.988302+00', 1, 0, 0, 0, '[["created",null,1,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('short', 1, '2027-01-04 15:24:56.043537+00', 5, 0, 0, 0, '[["created",null,5,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('007 é/x', 1, '2027-01-04 15:24:56.09632+00', 7, 0, 0, 0, '[["created",null,7,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 2, '2027-01-04 15:24:56.133599+00', 110, 0, 0, 0, '[["edited",null,10,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('later', 2, '2027-01-04 15:24:56.225858+00', 5, 0, 0, 0, '[["edited",null,0,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 3, '2027-01-04 15:24:56.284669+00', 120, 0, 0, 0, '[["adjusted",null,10,0,0,0,"Delivery"]]');
INSERT INTO public.ledger VALUES ('mug', 4, '2027-01-04 15:24:56.394395+00', 118, 0, 0, 0, '[["counted",null,-2,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('hall', 2, '2027-01-04 15:24:56.460758+00', 60, 0, 0, 0, '[["imported",null,10,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('pen', 1, '2027-01-04 15:24:56.460758+00', 9, 0, 0, 0, '[["imported",null,9,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 5, '2027-01-04 15:24:56.48793+00', 118, 0, 3, 0, '[["confirmed","e186c728-9060-85a4-9e6a-bbbea4ef9f3a",0,0,3,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 6, '2027-01-04 15:24:56.576131+00', 118, 2, 3, 0, '[["held","ea315aaf-29bc-8ab5-8450-876cf074d681",0,2,0,0,null]]');
INSERT INTO public.ledger VALUES ('gig', 2, '2027-01-04 15:24:56.735447+00', 30, 2, 0, 0, '[["held","3246cf91-8f2e-8473-ab8f-09ea1ba6d44d",0,2,0,0,null]]');
INSERT INTO public.ledger VALUES ('gig', 3, '2027-01-04 15:24:56.805801+00', 30, 0, 2, 0, '[["confirmed","3246cf91-8f2e-8473-ab8f-09ea1ba6d44d",0,-2,2,0,null]]');
INSERT INTO public.ledger VALUES ('gig', 4, '2027-01-04 15:24:56.987611+00', 30, 1, 2, 0, '[["held","053820c7-c812-8ebe-b79f-428bf7b50c22",0,1,0,0,null]]');
INSERT INTO public.ledger VALUES ('gig', 5, '2027-01-04 15:24:57.076407+00', 30, 0, 2, 0, '[["cancelled","053820c7-c812-8ebe-b79f-428bf7b50c22",0,-1,0,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 7, '2027-01-04 15:24:57.124101+00', 118, 3, 3, 0, '[["held","29bcf348-e0e9-82db-81cb-43f09e429cf2",0,1,0,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 8, '2027-01-04 15:24:57.212514+00', 118, 4, 3, 0, '[["held","c822236a-33d0-889c-84f2-da47603d294b",0,1,0,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 10, '2027-01-04 15:24:58.300048+00', 118, 2, 3, 0, '[["expired","29bcf348-e0e9-82db-81cb-43f09e429cf2",0,-1,0,0,null],["expired","c822236a-33d0-889c-84f2-da47603d294b",0,-1,0,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 11, '2027-01-04 15:24:58.454801+00', 118, 2, 4, 0, '[["confirmed","c822236a-33d0-889c-84f2-da47603d294b",0,0,1,0,null]]');
INSERT INTO public.ledger VALUES ('last', 2, '2027-01-04 15:24:58.51575+00', 1, 1, 0, 0, '[["held","805b3b87-e3cd-834a-815d-563be3663bed",0,1,0,0,null]]');
INSERT INTO public.ledger VALUES ('last', 3, '2027-01-04 15:24:59.54594+00', 1, 0, 0, 0, '[["expired","805b3b87-e3cd-834a-815d-563be3663bed",0,-1,0,0,null]]');
INSERT INTO public.ledger VALUES ('last', 4, '2027-01-04 15:24:59.69996+00', 1, 0, 1, 0, '[["confirmed","6fd691c9-7d85-8fda-9faa-de603be59881",0,0,1,0,null]]');
INSERT INTO public.ledger VALUES ('hall', 3, '2027-01-04 15:25:00.177584+00', 60, 0, 6, 0, '[["confirmed","92f5d472-27ff-8ec2-9f04-6b68767e7b7c",0,0,6,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 12, '2027-01-04 15:25:00.177584+00', 118, 2, 5, 0, '[["confirmed","92f5d472-27ff-8ec2-9f04-6b68767e7b7c",0,0,1,0,null]]');
INSERT INTO public.ledger VALUES ('pair', 2, '2027-01-04 15:25:00.177584+00', 20, 0, 3, 0, '[["confirmed","92f5d472-27ff-8ec2-9f04-6b68767e7b7c",0,0,3,0,null]]');
INSERT INTO public.ledger VALUES ('short', 2, '2027-01-04 15:25:00.235799+00', 5, 0, 4, 0, '[["confirmed","96e60b34-3e85-8233-a485-8ed6f9095dc7",0,0,4,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 13, '2027-01-04 15:25:00.321081+00', 118, 2, 9, 0, '[["confirmed","dfc19534-de2b-8c7d-994f-c5d26d5bba0c",0,0,4,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 14, '2027-01-04 15:25:00.416437+00', 118, 2, 9, 4, '[["shipped","dfc19534-de2b-8c7d-994f-c5d26d5bba0c",0,0,0,4,null]]');
INSERT INTO public.ledger VALUES ('hall', 4, '2027-01-04 15:25:00.483404+00', 60, 0, 12, 0, '[["confirmed","2c574aad-05c8-8897-8e00-97c88c5e5520",0,0,6,0,null]]');
INSERT INTO public.ledger VALUES ('pair', 3, '2027-01-04 15:25:00.483404+00', 20, 0, 6, 0, '[["confirmed","2c574aad-05c8-8897-8e00-97c88c5e5520",0,0,3,0,null]]');
INSERT INTO public.ledger VALUES ('hall', 5, '2027-01-04 15:25:00.575616+00', 60, 0, 10, 0, '[["refunded","2c574aad-05c8-8897-8e00-97c88c5e5520",0,0,-2,0,null]]');
INSERT INTO public.ledger VALUES ('pair', 4, '2027-01-04 15:25:00.575616+00', 20, 0, 5, 0, '[["refunded","2c574aad-05c8-8897-8e00-97c88c5e5520",0,0,-1,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 15, '2027-01-04 15:25:00.697063+00', 118, 2, 11, 4, '[["confirmed","544259e5-e329-8bee-a817-1984ba5fe51d",0,0,2,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 16, '2027-01-04 15:25:00.790572+00', 116, 2, 9, 4, '[["refunded","544259e5-e329-8bee-a817-1984ba5fe51d",-2,0,-2,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 17, '2027-01-04 15:25:00.858139+00', 116, 2, 12, 4, '[["confirmed","e0f0d546-c412-8550-b115-47e843086362",0,0,3,0,null]]');
INSERT INTO public.ledger VALUES ('mug', 18, '2027-01-04 15:25:00.955789+00', 116, 2, 12, 7, '[["shipped","e0f0d546-c412-8550-b115-47e843086362",0,0,0,3,null]]');
INSERT INTO public.ledger VALUES ('mug', 19, '2027-01-04 15:25:01.018744+00', 115, 2, 11, 6, '[["refunded","e0f0d546-c412-8550-b115-47e843086362",-1,0,-1,-1,null]]');
INSERT INTO public.ledger VALUES ('mug', 20, '2027-01-04 15:25:01.087204+00', 115, 2, 10, 5, '[["refunded","e0f0d546-c412-8550-b115-47e843086362",0,0,-1,-1,null]]');
INSERT INTO public.ledger VALUES ('mug', 21, '2027-01-04 15:25:01.155031+00', 115, 2, 9, 4, '[["refunded","e0f0d546-c412-8550-b115-47e843086362",0,0,-1,-1,null]]');
INSERT INTO public.ledger VALUES ('mug', 22, '2027-01-04 15:25:01.219665+00', 104, 2, 9, 4, '[["counted",null,-11,0,0,0,"Count"]]');
INSERT INTO public.ledger VALUES ('short', 3, '2027-01-04 15:25:01.280915+00', 5, 0, 4, 0, '[["counted",null,0,0,0,0,null]]');
INSERT INTO public.ledger VALUES ('pen', 2, '2027-01-04 15:25:01.34547+00', 9, 0, 1, 0, '[["confirmed","cd3dc8fa-ac04-8d82-8cbc-8e8014e3f356",0,0,1,0,null]]');
INSERT INTO public.ledger VALUES ('pen', 3, '2027-01-04 15:25:01.466046+00', 9, 0, 2, 0, '[["confirmed","753afae3-ceb6-8cb2-b5f8-84356ab8a86c",0,0,1,0,null]]');
INSERT INTO public.ledger VALUES ('pen', 4, '2027-01-04 15:25:06.930891+00', 10, 0, 2, 0, '[["adjusted",null,1,0,0,0,null]]');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (1, 1, '2027-01-04 15:24:55.672302+00', '7220e0bf-c2c4-4c35-9736-2a8a99bd2451', 1, 'stock.created	mug	1	{"sku":"mug","name":"Mug, \"größer\"","total":100,"available":100,"held":0,"sold":0,"shipped":0,"orderable":100,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (2, 2, '2027-01-04 15:24:55.800346+00', '9f58c51a-cc45-406c-9697-88cea85a359d', 1, 'stock.created	hall	1	{"sku":"hall","name":null,"total":50,"available":50,"held":0,"sold":0,"shipped":0,"orderable":50,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (3, 3, '2027-01-04 15:24:55.852238+00', '32314a33-2986-41a1-a0bf-399c75c930ac', 1, 'stock.created	pair	1	{"sku":"pair","name":null,"total":20,"available":20,"held":0,"sold":0,"shipped":0,"orderable":20,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[{"sku":"hall","quantity":2}]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (4, 4, '2027-01-04 15:24:55.893593+00', '989e33e8-6307-42a2-b8c7-ef0bf4ecc381', 1, 'stock.created	gig	1	{"sku":"gig","name":null,"total":30,"available":30,"held":0,"sold":0,"shipped":0,"orderable":30,"version":1,"max_per_order":3,"max_per_customer":4,"sale_starts_at":"2020-01-01T00:00:00Z","sale_ends_at":"2200-01-01T00:00:00Z","paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (5, 5, '2027-01-04 15:24:55.929338+00', '57d942d4-c5ac-4393-ac27-1cecf1f4bce5', 1, 'stock.created	later	1	{"sku":"later","name":null,"total":5,"available":5,"held":0,"sold":0,"shipped":0,"orderable":5,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":"2199-12-31T22:00:00Z","sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (6, 6, '2027-01-04 15:24:55.988302+00', '1f2e5fb2-ba8b-451e-8907-4fc464ec608e', 1, 'stock.created	last	1	{"sku":"last","name":null,"total":1,"available":1,"held":0,"sold":0,"shipped":0,"orderable":1,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (7, 7, '2027-01-04 15:24:56.043537+00', 'c44146c0-4dcb-4621-97ea-de7a8f2190c3', 1, 'stock.created	short	1	{"sku":"short","name":null,"total":5,"available":5,"held":0,"sold":0,"shipped":0,"orderable":5,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (8, 8, '2027-01-04 15:24:56.09632+00', '77f01ddc-4414-48aa-8a9c-c7acb2367bf9', 1, 'stock.created	007 é/x	1	{"sku":"007 é/x","name":null,"total":7,"available":7,"held":0,"sold":0,"shipped":0,"orderable":7,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":true,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (9, 9, '2027-01-04 15:24:56.133599+00', '2308c48e-18a1-4c00-a85e-f65bca73e461', 1, 'stock.changed	mug	2	{"sku":"mug","name":"Mug, \"größer\"","total":110,"available":110,"held":0,"sold":0,"shipped":0,"orderable":110,"version":2,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (10, 10, '2027-01-04 15:24:56.225858+00', '57d9bee4-276f-48fa-8020-7190715a9433', 1, 'stock.changed	later	2	{"sku":"later","name":"Later","total":5,"available":5,"held":0,"sold":0,"shipped":0,"orderable":5,"version":2,"max_per_order":2,"max_per_customer":null,"sale_starts_at":"2201-01-01T00:00:00Z","sale_ends_at":null,"paused":false,"draws_from":[{"sku":"hall","quantity":1}]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (11, 11, '2027-01-04 15:24:56.284669+00', '24c355b6-d27b-472e-8f24-42581ee7d241', 1, 'stock.changed	mug	3	{"sku":"mug","name":"Mug, \"größer\"","total":120,"available":120,"held":0,"sold":0,"shipped":0,"orderable":120,"version":3,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (12, 12, '2027-01-04 15:24:56.394395+00', '3c46f9b9-dabb-4f16-a310-e4522e773e78', 1, 'stock.changed	mug	4	{"sku":"mug","name":"Mug, \"größer\"","total":118,"available":118,"held":0,"sold":0,"shipped":0,"orderable":118,"version":4,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (13, 14, '2027-01-04 15:24:56.460758+00', '208bc05f-144b-4c37-8fac-cc9f4559e988', 2, 'stock.created	pen	1	{"sku":"pen","name":null,"total":9,"available":9,"held":0,"sold":0,"shipped":0,"orderable":9,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
stock.changed	hall	2	{"sku":"hall","name":null,"total":60,"available":60,"held":0,"sold":0,"shipped":0,"orderable":60,"version":2,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (14, 15, '2027-01-04 15:24:56.48793+00', '2d43ce88-0859-4e36-acd8-3de79667c0b7', 1, 'order.confirmed	e186c728-9060-85a4-9e6a-bbbea4ef9f3a	1	{"id":"e186c728-9060-85a4-9e6a-bbbea4ef9f3a","status":"confirmed","customer":"ann","reference":"confirmed","items":[{"sku":"mug","quantity":3,"refunded":0}],"created_at":"2027-01-04T15:24:56.487930Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (15, 16, '2027-01-04 15:24:56.576131+00', '38eb1d5f-e676-43c8-b25b-e353514b6873', 1, 'order.held	ea315aaf-29bc-8ab5-8450-876cf074d681	1	{"id":"ea315aaf-29bc-8ab5-8450-876cf074d681","status":"held","customer":"ann","reference":"held","items":[{"sku":"mug","quantity":2,"refunded":0}],"created_at":"2027-01-04T15:24:56.576131Z","expires_at":"2027-01-04T15:34:56.576131Z"}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (16, 17, '2027-01-04 15:24:56.685402+00', 'f3754c0c-4907-4568-95c1-2111105e7417', 1, 'order.extended	ea315aaf-29bc-8ab5-8450-876cf074d681	2	{"id":"ea315aaf-29bc-8ab5-8450-876cf074d681","status":"held","customer":"ann","reference":"held","items":[{"sku":"mug","quantity":2,"refunded":0}],"created_at":"2027-01-04T15:24:56.576131Z","expires_at":"2027-01-04T16:24:56Z"}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (17, 18, '2027-01-04 15:24:56.735447+00', 'dc8311c0-5f00-42fe-b38b-81644971affe', 1, 'order.held	3246cf91-8f2e-8473-ab8f-09ea1ba6d44d	1	{"id":"3246cf91-8f2e-8473-ab8f-09ea1ba6d44d","status":"held","customer":"ann","reference":"paid","items":[{"sku":"gig","quantity":2,"refunded":0}],"created_at":"2027-01-04T15:24:56.735447Z","expires_at":"2027-01-04T15:34:56.735447Z"}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (18, 19, '2027-01-04 15:24:56.805801+00', '13e50d7b-f746-406d-8de9-10266a3cba0a', 1, 'order.confirmed	3246cf91-8f2e-8473-ab8f-09ea1ba6d44d	2	{"id":"3246cf91-8f2e-8473-ab8f-09ea1ba6d44d","status":"confirmed","customer":"ann","reference":"paid","items":[{"sku":"gig","quantity":2,"refunded":0}],"created_at":"2027-01-04T15:24:56.735447Z","expires_at":null,"payment_reference":"pay-1"}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (19, 20, '2027-01-04 15:24:56.870761+00', '36092377-969b-4b69-863f-4a4067f76faa', 1, 'order.confirm_refused	3246cf91-8f2e-8473-ab8f-09ea1ba6d44d	3	{"id":"3246cf91-8f2e-8473-ab8f-09ea1ba6d44d","status":"confirmed","customer":"ann","reference":"paid","items":[{"sku":"gig","quantity":2,"refunded":0}],"created_at":"2027-01-04T15:24:56.735447Z","expires_at":null,"payment_reference":"pay-1","refusal":{"code":"invalid_state","payment_reference":"pay-2"}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (20, 21, '2027-01-04 15:24:56.987611+00', '37492b2b-bfe6-49dd-9f9e-a4007f65b8f9', 1, 'order.held	053820c7-c812-8ebe-b79f-428bf7b50c22	1	{"id":"053820c7-c812-8ebe-b79f-428bf7b50c22","status":"held","customer":"ann","reference":"cancelled","items":[{"sku":"gig","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:56.987611Z","expires_at":"2027-01-04T15:34:56.987611Z"}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (21, 22, '2027-01-04 15:24:57.076407+00', '41951b5e-6ebb-4c6c-ab3b-598daf631b76', 1, 'order.cancelled	053820c7-c812-8ebe-b79f-428bf7b50c22	2	{"id":"053820c7-c812-8ebe-b79f-428bf7b50c22","status":"cancelled","customer":"ann","reference":"cancelled","items":[{"sku":"gig","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:56.987611Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (22, 23, '2027-01-04 15:24:57.124101+00', 'd835efae-8d5b-4c45-b23e-a794f4b57f32', 1, 'order.held	29bcf348-e0e9-82db-81cb-43f09e429cf2	1	{"id":"29bcf348-e0e9-82db-81cb-43f09e429cf2","status":"held","customer":"ann","reference":"expired","items":[{"sku":"mug","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:57.124101Z","expires_at":"2027-01-04T15:24:58.124101Z"}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (23, 24, '2027-01-04 15:24:57.212514+00', 'b766dbca-39cf-4369-b6ef-7900c89ac2eb', 1, 'order.held	c822236a-33d0-889c-84f2-da47603d294b	1	{"id":"c822236a-33d0-889c-84f2-da47603d294b","status":"held","customer":null,"reference":"paid-late","items":[{"sku":"mug","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:57.212514Z","expires_at":"2027-01-04T15:24:58.212514Z"}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (44, 49, '2027-01-04 15:25:01.280915+00', '9a275854-ca74-4baf-bad5-9ea09c458d3d', 1, 'stock.changed	short	3	{"sku":"short","name":null,"total":5,"available":1,"held":0,"sold":4,"shipped":0,"orderable":1,"version":3,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":true,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (24, 26, '2027-01-04 15:24:58.300048+00', '4020c33d-0edd-4af0-b3f0-13d39aff0ec8', 2, 'order.expired	29bcf348-e0e9-82db-81cb-43f09e429cf2	2	{"id":"29bcf348-e0e9-82db-81cb-43f09e429cf2","status":"expired","customer":"ann","reference":"expired","items":[{"sku":"mug","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:57.124101Z","expires_at":"2027-01-04T15:24:58.124101Z"}
order.expired	c822236a-33d0-889c-84f2-da47603d294b	2	{"id":"c822236a-33d0-889c-84f2-da47603d294b","status":"expired","customer":null,"reference":"paid-late","items":[{"sku":"mug","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:57.212514Z","expires_at":"2027-01-04T15:24:58.212514Z"}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (25, 27, '2027-01-04 15:24:58.454801+00', 'f4c23a8b-fddd-4559-b551-f7f9940919fe', 1, 'order.confirmed	c822236a-33d0-889c-84f2-da47603d294b	3	{"id":"c822236a-33d0-889c-84f2-da47603d294b","status":"confirmed","customer":null,"reference":"paid-late","items":[{"sku":"mug","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:57.212514Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (26, 29, '2027-01-04 15:24:58.51575+00', 'e3be3624-2b44-4dc3-b5e8-4f2abd022993', 2, 'order.held	805b3b87-e3cd-834a-815d-563be3663bed	1	{"id":"805b3b87-e3cd-834a-815d-563be3663bed","status":"held","customer":null,"reference":"paid-too-late","items":[{"sku":"last","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:58.515750Z","expires_at":"2027-01-04T15:24:59.515750Z"}
stock.sold_out	last	2	{"sku":"last","name":null,"total":1,"available":0,"held":1,"sold":0,"shipped":0,"orderable":0,"version":2,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (27, 31, '2027-01-04 15:24:59.54594+00', '76067b0f-f39b-4396-b710-01337d92e07f', 2, 'order.expired	805b3b87-e3cd-834a-815d-563be3663bed	2	{"id":"805b3b87-e3cd-834a-815d-563be3663bed","status":"expired","customer":null,"reference":"paid-too-late","items":[{"sku":"last","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:58.515750Z","expires_at":"2027-01-04T15:24:59.515750Z"}
stock.back_in_stock	last	3	{"sku":"last","name":null,"total":1,"available":1,"held":0,"sold":0,"shipped":0,"orderable":1,"version":3,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (28, 33, '2027-01-04 15:24:59.69996+00', 'c626681d-3307-4699-be92-3888f066a1a8', 2, 'order.confirmed	6fd691c9-7d85-8fda-9faa-de603be59881	1	{"id":"6fd691c9-7d85-8fda-9faa-de603be59881","status":"confirmed","customer":null,"reference":"last-unit","items":[{"sku":"last","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:59.699960Z","expires_at":null}
stock.sold_out	last	4	{"sku":"last","name":null,"total":1,"available":0,"held":0,"sold":1,"shipped":0,"orderable":0,"version":4,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (29, 34, '2027-01-04 15:24:59.783883+00', '828d9c82-812d-446f-8796-e57310e02b90', 1, 'order.confirm_refused	805b3b87-e3cd-834a-815d-563be3663bed	3	{"id":"805b3b87-e3cd-834a-815d-563be3663bed","status":"expired","customer":null,"reference":"paid-too-late","items":[{"sku":"last","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:58.515750Z","expires_at":"2027-01-04T15:24:59.515750Z","refusal":{"code":"hold_expired","payment_reference":"pay-3"}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (30, 35, '2027-01-04 15:25:00.177584+00', '7ff26d90-b232-4d90-bfdd-e4d1e13c449e', 1, 'order.confirmed	92f5d472-27ff-8ec2-9f04-6b68767e7b7c	1	{"id":"92f5d472-27ff-8ec2-9f04-6b68767e7b7c","status":"confirmed","customer":"bob","reference":null,"items":[{"sku":"pair","quantity":3,"refunded":0},{"sku":"mug","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:25:00.177584Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (31, 36, '2027-01-04 15:25:00.235799+00', '5a6d0753-4759-486b-a21e-49ce3456385f', 1, 'order.confirmed	96e60b34-3e85-8233-a485-8ed6f9095dc7	1	{"id":"96e60b34-3e85-8233-a485-8ed6f9095dc7","status":"confirmed","customer":null,"reference":"short","items":[{"sku":"short","quantity":4,"refunded":0}],"created_at":"2027-01-04T15:25:00.235799Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (32, 37, '2027-01-04 15:25:00.321081+00', '818e3ba7-bfa7-48ba-81f2-b15ac43f1b43', 1, 'order.confirmed	dfc19534-de2b-8c7d-994f-c5d26d5bba0c	1	{"id":"dfc19534-de2b-8c7d-994f-c5d26d5bba0c","status":"confirmed","customer":"bob","reference":"shipped","items":[{"sku":"mug","quantity":4,"refunded":0}],"created_at":"2027-01-04T15:25:00.321081Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (33, 38, '2027-01-04 15:25:00.416437+00', '2ff60f70-eddd-4a2f-a00e-3dec4811bb82', 1, 'order.shipped	dfc19534-de2b-8c7d-994f-c5d26d5bba0c	2	{"id":"dfc19534-de2b-8c7d-994f-c5d26d5bba0c","status":"shipped","customer":"bob","reference":"shipped","items":[{"sku":"mug","quantity":4,"refunded":0}],"created_at":"2027-01-04T15:25:00.321081Z","expires_at":null,"shipment":{"shipment_reference":"parcel-1","shipped_at":"2027-01-04T15:25:00.416437Z","items":[{"sku":"mug","quantity":4}]}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (34, 39, '2027-01-04 15:25:00.483404+00', '1b1ae77e-932e-43d1-9f91-24d8516a88de', 1, 'order.confirmed	2c574aad-05c8-8897-8e00-97c88c5e5520	1	{"id":"2c574aad-05c8-8897-8e00-97c88c5e5520","status":"confirmed","customer":"ann","reference":"partly-refunded","items":[{"sku":"pair","quantity":3,"refunded":0}],"created_at":"2027-01-04T15:25:00.483404Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (35, 40, '2027-01-04 15:25:00.575616+00', '227c7cb2-c11b-445b-9af0-fec2202ae82c', 1, 'order.refunded	2c574aad-05c8-8897-8e00-97c88c5e5520	2	{"id":"2c574aad-05c8-8897-8e00-97c88c5e5520","status":"confirmed","customer":"ann","reference":"partly-refunded","items":[{"sku":"pair","quantity":3,"refunded":1}],"created_at":"2027-01-04T15:25:00.483404Z","expires_at":null,"refund":{"items":[{"quantity":1,"sku":"pair"}],"restock":true}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (36, 41, '2027-01-04 15:25:00.697063+00', '656e8a6b-63dc-41eb-a0f4-1888fb1e1dd7', 1, 'order.confirmed	544259e5-e329-8bee-a817-1984ba5fe51d	1	{"id":"544259e5-e329-8bee-a817-1984ba5fe51d","status":"confirmed","customer":"ann","reference":"written-off","items":[{"sku":"mug","quantity":2,"refunded":0}],"created_at":"2027-01-04T15:25:00.697063Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (37, 42, '2027-01-04 15:25:00.790572+00', '83258e04-b31c-413c-9674-c0dca3004a27', 1, 'order.refunded	544259e5-e329-8bee-a817-1984ba5fe51d	2	{"id":"544259e5-e329-8bee-a817-1984ba5fe51d","status":"refunded","customer":"ann","reference":"written-off","items":[{"sku":"mug","quantity":2,"refunded":2}],"created_at":"2027-01-04T15:25:00.697063Z","expires_at":null,"refund":{"items":[{"quantity":2,"sku":"mug"}],"restock":false}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (38, 43, '2027-01-04 15:25:00.858139+00', 'e920ba80-82e3-4ab3-a9c4-4f74b1d20544', 1, 'order.confirmed	e0f0d546-c412-8550-b115-47e843086362	1	{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"confirmed","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":0}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (39, 44, '2027-01-04 15:25:00.955789+00', '9165f842-524b-4c86-b6cb-2d2915d05194', 1, 'order.shipped	e0f0d546-c412-8550-b115-47e843086362	2	{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"shipped","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":0}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (43, 48, '2027-01-04 15:25:01.219665+00', '777d553d-e21b-4fe1-bc03-281c5388a470', 1, 'stock.changed	mug	22	{"sku":"mug","name":"Mug, \"größer\"","total":104,"available":93,"held":2,"sold":9,"shipped":4,"orderable":93,"version":22,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (40, 45, '2027-01-04 15:25:01.018744+00', '7fb14507-cc60-4a36-ad1b-ec2b487224ce', 1, 'order.refunded	e0f0d546-c412-8550-b115-47e843086362	3	{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"shipped","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":1}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]},"refund":{"items":[{"quantity":1,"sku":"mug"}],"restock":false}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (41, 46, '2027-01-04 15:25:01.087204+00', '589a37e7-2848-4849-a913-d0ae2c53977e', 1, 'order.refunded	e0f0d546-c412-8550-b115-47e843086362	4	{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"shipped","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":2}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]},"refund":{"items":[{"quantity":1,"sku":"mug"}],"restock":true}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (42, 47, '2027-01-04 15:25:01.155031+00', '5f8f10a9-103a-4b55-93d8-38a78f95bded', 1, 'order.refunded	e0f0d546-c412-8550-b115-47e843086362	5	{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"refunded","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":3}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]},"refund":{"items":[{"quantity":1,"sku":"mug"}],"restock":true}}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (45, 50, '2027-01-04 15:25:01.34547+00', '95ec9ecd-209b-424f-98a3-d250f63595d4', 1, 'order.confirmed	cd3dc8fa-ac04-8d82-8cbc-8e8014e3f356	1	{"id":"cd3dc8fa-ac04-8d82-8cbc-8e8014e3f356","status":"confirmed","customer":null,"reference":"batched","items":[{"sku":"pen","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:25:01.345470Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (47, 51, '2027-01-04 15:25:01.466046+00', 'd0c12079-9ed1-4a0a-97ff-033ed985fa54', 1, 'order.confirmed	753afae3-ceb6-8cb2-b5f8-84356ab8a86c	1	{"id":"753afae3-ceb6-8cb2-b5f8-84356ab8a86c","status":"confirmed","customer":null,"reference":"named-client","items":[{"sku":"pen","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:25:01.466046Z","expires_at":null}
');
INSERT INTO public.outbox OVERRIDING SYSTEM VALUE VALUES (48, 52, '2027-01-04 15:25:06.930891+00', '73a967a6-570d-4ce9-bb71-35535d50a434', 1, 'stock.changed	pen	4	{"sku":"pen","name":null,"total":10,"available":8,"held":0,"sold":2,"shipped":0,"orderable":8,"version":4,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}
');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('846cb036-bf1b-86ea-995c-86b3d13554a4', -201970845307393018, 1, '2027-01-04 15:24:55.015474+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"id":"19bcc2d5-41c5-42b5-afeb-6b08c7711df9","url":"http://127.0.0.1:34867/200","types":[],"batch_size":10,"created_at":"2027-01-04T15:24:55.011178Z","secret":"whsec_Q/Ex1M4w8QnBnE1dufKT834D8AEoKIftk4cCG/ojOFo="}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('e6ee414a-cd85-829e-ab75-8fc8919dc15a', 7501557607641278601, 2, '2027-01-04 15:24:55.093655+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"secret":"whsec_RX8wW1FfJ/2jyrINho3Zm0K1Q4V9Qbs6D/BPQIbKU8U="}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('66c766de-cf43-80fc-a3b3-bc27c768f336', 32257227643531890, 3, '2027-01-04 15:24:55.141773+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"secret":"whsec_cpxL9Tb+MPIYTzC1do7fC3F4Jep2XQObmME6ThAqVC0="}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('619ea8c5-2ff6-810e-aca6-12e437f69123', 175889369296457411, 4, '2027-01-04 15:24:55.202673+00', NULL, NULL, NULL, NULL, 204, NULL, NULL, NULL, NULL, '');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('c6b50cd3-5af6-8500-a292-9f1d39a23468', -8727672270202306785, 5, '2027-01-04 15:24:55.246105+00', NULL, NULL, NULL, NULL, 204, NULL, NULL, NULL, NULL, '');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('604e916c-1c09-8c58-8946-c15c2864181d', -5482070393035158069, 6, '2027-01-04 15:24:55.307262+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"id":"4579d2f4-4352-4a45-9a04-347ac568667d","url":"http://127.0.0.1:34867/200","types":[],"batch_size":1,"created_at":"2027-01-04T15:24:55.301195Z","secret":"whsec_BXfxrurkPfB8VO5YovnsUxgrgBd+XVNz6Fs6YFpU2aI="}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('c09adc4d-55b9-8f70-b59c-272468e6c6da', -8287997542873906249, 7, '2027-01-04 15:24:55.383781+00', NULL, NULL, NULL, NULL, 204, NULL, NULL, NULL, NULL, '');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('2fe7c21e-ab20-89d9-9e6f-bd64bf1cb556', -545421148625335636, 8, '2027-01-04 15:24:55.448967+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"id":"1aea3f06-7360-460d-8276-01466a842e96","url":"http://127.0.0.1:34867/410","types":["order.cancelled"],"batch_size":1,"created_at":"2027-01-04T15:24:55.447752Z","secret":"whsec_TZ55AhGxN7h6JRg3qTRxdGE6QwCWbyGjmil5SPl1dk4="}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('8cbee97c-cce0-84a4-b750-551525200da6', -7349633559095916049, 9, '2027-01-04 15:24:55.527064+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"id":"08c21d97-f7d7-4ac5-9fec-068de48e6f5c","url":"http://127.0.0.1:34867/400","types":["order.refunded"],"batch_size":1,"created_at":"2027-01-04T15:24:55.524828Z","secret":"whsec_2jh7r02GSZRZxuBNFrUBKHRvvxAMPSHcg3E6n3Ayz1s="}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('bdaba64d-c4d3-8416-9aaf-f3692d7c43a8', -7514676685061510901, 10, '2027-01-04 15:24:55.612912+00', NULL, NULL, NULL, NULL, 204, NULL, NULL, NULL, NULL, '');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('0f79ea86-a6a0-88c0-af77-b1c4948c4877', -6584613792589833194, 11, '2027-01-04 15:24:55.672302+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"sku":"mug","name":"Mug, \"größer\"","total":100,"available":100,"held":0,"sold":0,"shipped":0,"orderable":100,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('aa960f09-5f7b-8c26-943c-3638baed48f0', 8975526917824832555, 12, '2027-01-04 15:24:55.731669+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"SKU exists","status":409,"code":"sku_exists","detail":"mug already exists","sku":"mug"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('a3eb5fec-109c-8fee-9f1f-31d0989261b2', 6742211037550238809, 13, '2027-01-04 15:24:55.800346+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"sku":"hall","name":null,"total":50,"available":50,"held":0,"sold":0,"shipped":0,"orderable":50,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('808a01f5-a23c-81b3-a2a9-bfc62ad9e5ab', 3492979999028478726, 14, '2027-01-04 15:24:55.852238+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"sku":"pair","name":null,"total":20,"available":20,"held":0,"sold":0,"shipped":0,"orderable":20,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[{"sku":"hall","quantity":2}]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('356e3d41-bb77-8519-b2a9-43a338eae564', -5934557048073456880, 15, '2027-01-04 15:24:55.893593+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"sku":"gig","name":null,"total":30,"available":30,"held":0,"sold":0,"shipped":0,"orderable":30,"version":1,"max_per_order":3,"max_per_customer":4,"sale_starts_at":"2020-01-01T00:00:00Z","sale_ends_at":"2200-01-01T00:00:00Z","paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('cf887093-9a36-8563-8ce2-ea584d2d753d', -6797580941668406595, 16, '2027-01-04 15:24:55.929338+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"sku":"later","name":null,"total":5,"available":5,"held":0,"sold":0,"shipped":0,"orderable":5,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":"2199-12-31T22:00:00Z","sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('5e3b9a44-3ff5-8fb2-92b4-c43adbce2857', 4140843028457899312, 17, '2027-01-04 15:24:55.988302+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"sku":"last","name":null,"total":1,"available":1,"held":0,"sold":0,"shipped":0,"orderable":1,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('d202452b-b9a8-8004-b909-a699abf4e544', -8148238549746511225, 18, '2027-01-04 15:24:56.043537+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"sku":"short","name":null,"total":5,"available":5,"held":0,"sold":0,"shipped":0,"orderable":5,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('ba43fa7c-b23f-80de-8371-8fae040d2be8', 8663366024181193312, 19, '2027-01-04 15:24:56.09632+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"sku":"007 é/x","name":null,"total":7,"available":7,"held":0,"sold":0,"shipped":0,"orderable":7,"version":1,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":true,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('e1059951-4ebd-890b-a6cd-86cf04895bc0', -3184215773195616737, 20, '2027-01-04 15:24:56.133599+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"sku":"mug","name":"Mug, \"größer\"","total":110,"available":110,"held":0,"sold":0,"shipped":0,"orderable":110,"version":2,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('f3438455-a998-8378-a695-f6fd627ffb1a', 8464394879360195503, 21, '2027-01-04 15:24:56.167104+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Total changed","status":409,"code":"total_changed","detail":"expected_total: the total of mug is 110, not 100","sku":"mug"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('12e6207e-88bf-82ad-8c51-b34bddbe3c57', 4550428789884364204, 22, '2027-01-04 15:24:56.225858+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"sku":"later","name":"Later","total":5,"available":5,"held":0,"sold":0,"shipped":0,"orderable":5,"version":2,"max_per_order":2,"max_per_customer":null,"sale_starts_at":"2201-01-01T00:00:00Z","sale_ends_at":null,"paused":false,"draws_from":[{"sku":"hall","quantity":1}]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('0635b7e3-62e0-8379-a93f-4e10965134dc', 5250112516105177653, 23, '2027-01-04 15:24:56.284669+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"sku":"mug","name":"Mug, \"größer\"","total":120,"available":120,"held":0,"sold":0,"shipped":0,"orderable":120,"version":3,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('750d875b-56d4-8551-b25e-f3121400732c', 6304447084351646382, 24, '2027-01-04 15:24:56.336554+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Below committed stock","status":409,"code":"below_committed","detail":"total: -880 is below the 0 of mug that are held or sold","sku":"mug","shortfall":880}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('29ee45aa-a35c-85c4-ad76-34e28f825f9a', -2245142709978439629, 25, '2027-01-04 15:24:56.394395+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"sku":"mug","name":"Mug, \"größer\"","total":118,"available":118,"held":0,"sold":0,"shipped":0,"orderable":118,"version":4,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('e186c728-9060-85a4-9e6a-bbbea4ef9f3a', -5241924965255893827, 26, '2027-01-04 15:24:56.48793+00', NULL, 'confirmed', 1, 1, NULL, 'ann', 'confirmed', '[{"sku":"mug","quantity":3}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('609bdde5-4478-8b09-a17c-2bc9226edb82', -5232444864055393908, 28, '2027-01-04 15:24:56.685402+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"ea315aaf-29bc-8ab5-8450-876cf074d681","status":"held","customer":"ann","reference":"held","items":[{"sku":"mug","quantity":2,"refunded":0}],"created_at":"2027-01-04T15:24:56.576131Z","expires_at":"2027-01-04T16:24:56Z"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('6d56de0d-8c25-8116-9a11-37e3a6da1478', -4409833510245593473, 30, '2027-01-04 15:24:56.805801+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"3246cf91-8f2e-8473-ab8f-09ea1ba6d44d","status":"confirmed","customer":"ann","reference":"paid","items":[{"sku":"gig","quantity":2,"refunded":0}],"created_at":"2027-01-04T15:24:56.735447Z","expires_at":null,"payment_reference":"pay-1"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('3246cf91-8f2e-8473-ab8f-09ea1ba6d44d', 8867698807816948950, 29, '2027-01-04 15:24:56.735447+00', NULL, 'confirmed', 3, 3, NULL, 'ann', 'paid', '[{"sku":"gig","quantity":2}]', '{"payment_reference":"pay-1","refused_payments":["pay-2"]}', NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('5f33b8a6-f1da-8d2d-a512-57251a4cbd35', 5605273070161740611, 31, '2027-01-04 15:24:56.870761+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Invalid state","status":409,"code":"invalid_state","detail":"the order is paid by another payment"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('30b63b9c-6dce-8fb3-a1b1-40ea3b309a9f', -122503027717161745, 32, '2027-01-04 15:24:56.929109+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Invalid state","status":409,"code":"invalid_state","detail":"the order is confirmed, so it cannot be cancelled"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('ea315aaf-29bc-8ab5-8450-876cf074d681', 6747328196517259123, 27, '2027-01-04 15:24:56.576131+00', '2127-01-04 16:24:56+00', 'held', 2, 2, NULL, 'ann', 'held', '[{"sku":"mug","quantity":2}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('053820c7-c812-8ebe-b79f-428bf7b50c22', 130699009021598213, 33, '2027-01-04 15:24:56.987611+00', NULL, 'cancelled', 2, 2, NULL, 'ann', 'cancelled', '[{"sku":"gig","quantity":1}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('2735afb0-2a3d-8c85-9738-cef3be6c3d17', 325539942283785382, 34, '2027-01-04 15:24:57.076407+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"053820c7-c812-8ebe-b79f-428bf7b50c22","status":"cancelled","customer":"ann","reference":"cancelled","items":[{"sku":"gig","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:56.987611Z","expires_at":null}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('29bcf348-e0e9-82db-81cb-43f09e429cf2', -6617443632518544622, 35, '2027-01-04 15:24:57.124101+00', '2027-01-04 15:24:58.124101+00', 'expired', 2, 2, NULL, 'ann', 'expired', '[{"sku":"mug","quantity":1}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('c822236a-33d0-889c-84f2-da47603d294b', 7403421078662167178, 36, '2027-01-04 15:24:57.212514+00', NULL, 'confirmed', 3, 3, NULL, NULL, 'paid-late', '[{"sku":"mug","quantity":1}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('702f79d6-0db4-8c3f-9758-8200463259a9', -6740201130306541868, 37, '2027-01-04 15:24:58.454801+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"c822236a-33d0-889c-84f2-da47603d294b","status":"confirmed","customer":null,"reference":"paid-late","items":[{"sku":"mug","quantity":1,"refunded":0}],"created_at":"2027-01-04T15:24:57.212514Z","expires_at":null}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('6fd691c9-7d85-8fda-9faa-de603be59881', -1866731409453683186, 39, '2027-01-04 15:24:59.69996+00', NULL, 'confirmed', 1, 1, NULL, NULL, 'last-unit', '[{"sku":"last","quantity":1}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('805b3b87-e3cd-834a-815d-563be3663bed', 7044493017012404508, 38, '2027-01-04 15:24:58.51575+00', '2027-01-04 15:24:59.51575+00', 'expired', 3, 3, NULL, NULL, 'paid-too-late', '[{"sku":"last","quantity":1}]', '{"refused_payments":["pay-3"]}', NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('92607702-2c92-8097-9237-1f9f7e77acfb', 7622261653077990281, 40, '2027-01-04 15:24:59.783883+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Hold expired","status":409,"code":"hold_expired","detail":"the hold expired, and last has 0 available and the order needs 1"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('756977c6-7658-84f4-af90-bd6152167e5b', 795933020766764881, 41, '2027-01-04 15:24:59.847556+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Insufficient stock","status":409,"code":"insufficient_stock","detail":"last has 0 available and the order needs 1","sku":"last","requested":1,"available":0,"held":0}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('477fafc0-a9c0-83c8-891c-8a3c6561fcaa', -8938919277241530738, 42, '2027-01-04 15:24:59.93781+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Limit exceeded","status":409,"code":"limit_exceeded","detail":"gig is limited to 3 per order","sku":"gig","requested":4,"limit":3}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('b0a724bf-675f-8f8f-859b-66ebf6480319', 2115897594795587765, 43, '2027-01-04 15:25:00.011932+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Limit exceeded","status":409,"code":"limit_exceeded","detail":"gig is limited to 4 per customer, and this one has 2","sku":"gig","requested":3,"limit":4}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('9a3520bd-802d-84dd-9ff2-8385ce148b57', 7511151884113326063, 44, '2027-01-04 15:25:00.095578+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Not on sale","status":409,"code":"not_on_sale","detail":"the sale of later starts at 2201-01-01T00:00:00Z","sku":"later"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('92f5d472-27ff-8ec2-9f04-6b68767e7b7c', 6990511769167938217, 45, '2027-01-04 15:25:00.177584+00', NULL, 'confirmed', 1, 1, NULL, 'bob', NULL, '[{"sku":"pair","quantity":3,"draws_from":[{"sku":"hall","quantity":2}]},{"sku":"mug","quantity":1}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('96e60b34-3e85-8233-a485-8ed6f9095dc7', 4366660775906933083, 46, '2027-01-04 15:25:00.235799+00', NULL, 'confirmed', 1, 1, NULL, NULL, 'short', '[{"sku":"short","quantity":4}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('dfc19534-de2b-8c7d-994f-c5d26d5bba0c', -8762563792524065032, 47, '2027-01-04 15:25:00.321081+00', NULL, 'shipped', 2, 2, NULL, 'bob', 'shipped', '[{"sku":"mug","quantity":4}]', '{"shipment":{"shipment_reference":"parcel-1","shipped_at":"2027-01-04T15:25:00.416437Z","items":[{"sku":"mug","quantity":4}]}}', NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('6caea78d-7dbf-8d21-8429-2f1f3a4ed5e4', -2091288677665714354, 48, '2027-01-04 15:25:00.416437+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"dfc19534-de2b-8c7d-994f-c5d26d5bba0c","status":"shipped","customer":"bob","reference":"shipped","items":[{"sku":"mug","quantity":4,"refunded":0}],"created_at":"2027-01-04T15:25:00.321081Z","expires_at":null,"shipment":{"shipment_reference":"parcel-1","shipped_at":"2027-01-04T15:25:00.416437Z","items":[{"sku":"mug","quantity":4}]}}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('2c574aad-05c8-8897-8e00-97c88c5e5520', -6022674919876828454, 49, '2027-01-04 15:25:00.483404+00', NULL, 'confirmed', 2, 2, NULL, 'ann', 'partly-refunded', '[{"sku":"pair","quantity":3,"refunded":1,"draws_from":[{"sku":"hall","quantity":2}]}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('f53635bc-fffa-802d-bd57-5b0960865976', -1454957643642456243, 50, '2027-01-04 15:25:00.575616+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"2c574aad-05c8-8897-8e00-97c88c5e5520","status":"confirmed","customer":"ann","reference":"partly-refunded","items":[{"sku":"pair","quantity":3,"refunded":1}],"created_at":"2027-01-04T15:25:00.483404Z","expires_at":null}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('f91b852d-e699-8295-85a9-46c92f89887b', 1343239171700959217, 51, '2027-01-04 15:25:00.638562+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Invalid state","status":409,"code":"invalid_state","detail":"2 of pair can still be refunded, not 9","sku":"pair"}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('544259e5-e329-8bee-a817-1984ba5fe51d', -6417416678633740452, 52, '2027-01-04 15:25:00.697063+00', NULL, 'refunded', 2, 2, NULL, 'ann', 'written-off', '[{"sku":"mug","quantity":2,"refunded":2}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('e09744bc-387d-8598-8aaa-ff78d75f4a21', 5482881721774324191, 53, '2027-01-04 15:25:00.790572+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"544259e5-e329-8bee-a817-1984ba5fe51d","status":"refunded","customer":"ann","reference":"written-off","items":[{"sku":"mug","quantity":2,"refunded":2}],"created_at":"2027-01-04T15:25:00.697063Z","expires_at":null}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('60c79a9f-aa25-8d5e-8915-8ef7db137837', 760972655757257550, 55, '2027-01-04 15:25:00.955789+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"shipped","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":0}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]}}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('e0f0d546-c412-8550-b115-47e843086362', -5496953126351139932, 54, '2027-01-04 15:25:00.858139+00', NULL, 'refunded', 5, 5, NULL, NULL, 'returned', '[{"sku":"mug","quantity":3,"refunded":3}]', '{"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]}}', NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('86d8f40c-2384-8722-af3d-28ee075a4523', 15300149333597761, 56, '2027-01-04 15:25:01.018744+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"shipped","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":1}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]}}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('753afae3-ceb6-8cb2-b5f8-84356ab8a86c', -940453101551576558, 63, '2027-01-04 15:25:01.466046+00', NULL, 'confirmed', 1, 1, NULL, NULL, 'named-client', '[{"sku":"pen","quantity":1}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('633eda64-be34-8d4c-b223-04858d7788e3', -6829217365608310871, 57, '2027-01-04 15:25:01.087204+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"shipped","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":2}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]}}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('bb3ce847-aaac-8e3e-ac94-f6e393fd88f0', -2518772458676120726, 58, '2027-01-04 15:25:01.155031+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"refunded","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":3}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]}}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('6b29544e-2f1a-80bf-9fe9-863fa6134ed3', 7320262390085321207, 59, '2027-01-04 15:25:01.219665+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"sku":"mug","name":"Mug, \"größer\"","total":104,"available":93,"held":2,"sold":9,"shipped":4,"orderable":93,"version":22,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('fdb4b629-b5cc-89f1-b186-659c46373260', -3201843395798570344, 60, '2027-01-04 15:25:01.280915+00', NULL, NULL, NULL, NULL, 409, NULL, NULL, NULL, NULL, '{"title":"Below committed stock","status":409,"code":"below_committed","detail":"total: 3 is below the 4 of short that are held or sold; the sale is paused","sku":"short","shortfall":1}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('cd3dc8fa-ac04-8d82-8cbc-8e8014e3f356', -4095866612169349052, 61, '2027-01-04 15:25:01.34547+00', NULL, 'confirmed', 1, 1, NULL, NULL, 'batched', '[{"sku":"pen","quantity":1}]', NULL, NULL);
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('8d1e4b63-f479-859f-b6b6-33401a1a5cfe', 6643831442680441011, 64, '2027-01-04 15:25:01.684585+00', NULL, NULL, NULL, NULL, 204, NULL, NULL, NULL, NULL, '');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('654c6b03-3293-8262-aba3-cad429a32c5d', -5755361328472713543, 65, '2027-01-04 15:25:06.785775+00', NULL, NULL, NULL, NULL, 204, NULL, NULL, NULL, NULL, '');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('9f081322-cdd9-87b2-98b2-ef70a3a4db8b', 5403350060298183889, 66, '2027-01-04 15:25:06.850187+00', NULL, NULL, NULL, NULL, 201, NULL, NULL, NULL, NULL, '{"id":"27ddbb56-9735-4318-8233-8f3692038bb8","url":"http://127.0.0.1:34867/503","types":["stock.changed"],"batch_size":1,"created_at":"2027-01-04T15:25:06.848698Z","secret":"whsec_auPiDZhJdWWx3gnQGqvkqdtbyYxde4GZ/7JTPGZQfMs="}');
INSERT INTO public.receipts OVERRIDING SYSTEM VALUE VALUES ('ded1f382-3204-8c35-9b76-65020ba40e23', 4525935500461504902, 67, '2027-01-04 15:25:06.930891+00', NULL, NULL, NULL, NULL, 200, NULL, NULL, NULL, NULL, '{"sku":"pen","name":null,"total":10,"available":8,"held":0,"sold":2,"shipped":0,"orderable":8,"version":4,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}');
INSERT INTO public.sinks VALUES ('27ddbb56-9735-4318-8233-8f3692038bb8', 52, 0, '42b51df6-8893-4621-abeb-a9258b60d8b6', '2027-01-04 15:25:08.149937+00', NULL, NULL, false);
INSERT INTO public.sinks VALUES ('08c21d97-f7d7-4ac5-9fec-068de48e6f5c', 52, 0, '313633d2-0674-4729-b6ac-cbeda5e8ea7e', '2027-01-04 15:25:08.151607+00', NULL, NULL, false);
INSERT INTO public.sinks VALUES ('redis', 52, 0, '33f76498-dea7-4b99-aa03-1b75663a8790', '2027-01-04 15:25:08.152488+00', NULL, NULL, false);
INSERT INTO public.sinks VALUES ('19bcc2d5-41c5-42b5-afeb-6b08c7711df9', 52, 1, 'fa370211-e47f-4c3d-991a-61a3858b1abb', '2027-01-04 15:25:08.15948+00', NULL, NULL, false);
INSERT INTO public.sinks VALUES ('1aea3f06-7360-460d-8276-01466a842e96', 21, 0, 'd32a6fd0-3a17-4dfc-abf3-5b66e147a65d', '2027-01-04 15:24:57.094955+00', '2027-01-04 15:24:57.094955+00', 'the receiver answered 410 Gone', true);
INSERT INTO public.stock VALUES ('007 é/x', 7, 0, 0, 0, 1, '{"paused": true}');
INSERT INTO public.stock VALUES ('hall', 60, 0, 10, 0, 5, '{}');
INSERT INTO public.stock VALUES ('pair', 20, 0, 5, 0, 4, '{"draws_from": [{"sku": "hall", "quantity": 2}]}');
INSERT INTO public.stock VALUES ('mug', 104, 2, 9, 4, 22, '{"name": "Mug, \"größer\""}');
INSERT INTO public.stock VALUES ('short', 5, 0, 4, 0, 3, '{"paused": true}');
INSERT INTO public.stock VALUES ('pen', 10, 0, 2, 0, 4, '{}');
INSERT INTO public.stock VALUES ('last', 1, 0, 1, 0, 4, '{}');
INSERT INTO public.stock VALUES ('gig', 30, 0, 2, 0, 5, '{"sale_ends_at": "2200-01-01T00:00:00Z", "max_per_order": 3, "sale_starts_at": "2020-01-01T00:00:00Z", "max_per_customer": 4}');
INSERT INTO public.stock VALUES ('later', 5, 0, 0, 0, 2, '{"name": "Later", "draws_from": [{"sku": "hall", "quantity": 1}], "max_per_order": 2, "sale_starts_at": "2201-01-01T00:00:00Z"}');
INSERT INTO public.webhook_failures VALUES ('08c21d97-f7d7-4ac5-9fec-068de48e6f5c', 42, '544259e5-e329-8bee-a817-1984ba5fe51d', '83258e04-b31c-413c-9674-c0dca3004a27-0', '{"specversion":"1.0","source":"urn:uuid:20fcf32a-296e-4654-b20c-b250e41a4ea4","time":"2027-01-04T15:25:00.790572Z","id":"83258e04-b31c-413c-9674-c0dca3004a27-0","sequence":"00000000000000000042","type":"order.refunded","subject":"544259e5-e329-8bee-a817-1984ba5fe51d","data":{"id":"544259e5-e329-8bee-a817-1984ba5fe51d","status":"refunded","customer":"ann","reference":"written-off","items":[{"sku":"mug","quantity":2,"refunded":2}],"created_at":"2027-01-04T15:25:00.697063Z","expires_at":null,"refund":{"items":[{"quantity":2,"sku":"mug"}],"restock":false}}}', 1, 'the receiver answered 400 Bad Request', NULL, DEFAULT);
INSERT INTO public.webhook_failures VALUES ('08c21d97-f7d7-4ac5-9fec-068de48e6f5c', 45, 'e0f0d546-c412-8550-b115-47e843086362', '7fb14507-cc60-4a36-ad1b-ec2b487224ce-0', '{"specversion":"1.0","source":"urn:uuid:20fcf32a-296e-4654-b20c-b250e41a4ea4","time":"2027-01-04T15:25:01.018744Z","id":"7fb14507-cc60-4a36-ad1b-ec2b487224ce-0","sequence":"00000000000000000045","type":"order.refunded","subject":"e0f0d546-c412-8550-b115-47e843086362","data":{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"shipped","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":1}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]},"refund":{"items":[{"quantity":1,"sku":"mug"}],"restock":false}}}', 1, 'the receiver answered 400 Bad Request', NULL, DEFAULT);
INSERT INTO public.webhook_failures VALUES ('08c21d97-f7d7-4ac5-9fec-068de48e6f5c', 46, 'e0f0d546-c412-8550-b115-47e843086362', '589a37e7-2848-4849-a913-d0ae2c53977e-0', '{"specversion":"1.0","source":"urn:uuid:20fcf32a-296e-4654-b20c-b250e41a4ea4","time":"2027-01-04T15:25:01.087204Z","id":"589a37e7-2848-4849-a913-d0ae2c53977e-0","sequence":"00000000000000000046","type":"order.refunded","subject":"e0f0d546-c412-8550-b115-47e843086362","data":{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"shipped","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":2}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]},"refund":{"items":[{"quantity":1,"sku":"mug"}],"restock":true}}}', 0, NULL, NULL, DEFAULT);
INSERT INTO public.webhook_failures VALUES ('08c21d97-f7d7-4ac5-9fec-068de48e6f5c', 47, 'e0f0d546-c412-8550-b115-47e843086362', '5f8f10a9-103a-4b55-93d8-38a78f95bded-0', '{"specversion":"1.0","source":"urn:uuid:20fcf32a-296e-4654-b20c-b250e41a4ea4","time":"2027-01-04T15:25:01.155031Z","id":"5f8f10a9-103a-4b55-93d8-38a78f95bded-0","sequence":"00000000000000000047","type":"order.refunded","subject":"e0f0d546-c412-8550-b115-47e843086362","data":{"id":"e0f0d546-c412-8550-b115-47e843086362","status":"refunded","customer":null,"reference":"returned","items":[{"sku":"mug","quantity":3,"refunded":3}],"created_at":"2027-01-04T15:25:00.858139Z","expires_at":null,"shipment":{"shipment_reference":null,"shipped_at":"2027-01-04T15:25:00.955789Z","items":[{"sku":"mug","quantity":3}]},"refund":{"items":[{"quantity":1,"sku":"mug"}],"restock":true}}}', 0, NULL, NULL, DEFAULT);
INSERT INTO public.webhook_failures VALUES ('27ddbb56-9735-4318-8233-8f3692038bb8', 52, 'pen', '73a967a6-570d-4ce9-bb71-35535d50a434-0', '{"specversion":"1.0","source":"urn:uuid:20fcf32a-296e-4654-b20c-b250e41a4ea4","time":"2027-01-04T15:25:06.930891Z","id":"73a967a6-570d-4ce9-bb71-35535d50a434-0","sequence":"00000000000000000052","type":"stock.changed","subject":"pen","data":{"sku":"pen","name":null,"total":10,"available":8,"held":0,"sold":2,"shipped":0,"orderable":8,"version":4,"max_per_order":null,"max_per_customer":null,"sale_starts_at":null,"sale_ends_at":null,"paused":false,"draws_from":[]}}', 1, 'the receiver answered 503 Service Unavailable', '2127-01-04 16:25:06.943911+00', DEFAULT);
INSERT INTO public.webhooks OVERRIDING SYSTEM VALUE VALUES ('19bcc2d5-41c5-42b5-afeb-6b08c7711df9', '19bcc2d5-41c5-42b5-afeb-6b08c7711df9', 1, 'http://127.0.0.1:34867/200', '[]', 10, 'whsec_cpxL9Tb+MPIYTzC1do7fC3F4Jep2XQObmME6ThAqVC0=', 'whsec_RX8wW1FfJ/2jyrINho3Zm0K1Q4V9Qbs6D/BPQIbKU8U=', '2027-01-05 15:24:55.141773+00', '2027-01-04 15:24:55.011178+00');
INSERT INTO public.webhooks OVERRIDING SYSTEM VALUE VALUES ('1aea3f06-7360-460d-8276-01466a842e96', '1aea3f06-7360-460d-8276-01466a842e96', 3, 'http://127.0.0.1:34867/410', '["order.cancelled"]', 1, 'whsec_TZ55AhGxN7h6JRg3qTRxdGE6QwCWbyGjmil5SPl1dk4=', NULL, NULL, '2027-01-04 15:24:55.447752+00');
INSERT INTO public.webhooks OVERRIDING SYSTEM VALUE VALUES ('08c21d97-f7d7-4ac5-9fec-068de48e6f5c', '08c21d97-f7d7-4ac5-9fec-068de48e6f5c', 4, 'http://127.0.0.1:34867/400', '["order.refunded"]', 1, 'whsec_2jh7r02GSZRZxuBNFrUBKHRvvxAMPSHcg3E6n3Ayz1s=', NULL, NULL, '2027-01-04 15:24:55.524828+00');
INSERT INTO public.webhooks OVERRIDING SYSTEM VALUE VALUES ('27ddbb56-9735-4318-8233-8f3692038bb8', '27ddbb56-9735-4318-8233-8f3692038bb8', 5, 'http://127.0.0.1:34867/503', '["stock.changed"]', 1, 'whsec_auPiDZhJdWWx3gnQGqvkqdtbyYxde4GZ/7JTPGZQfMs=', NULL, NULL, '2027-01-04 15:25:06.848698+00');
SELECT pg_catalog.setval('public.outbox_id_seq', 48, true);
SELECT pg_catalog.setval('public.receipts_seq_seq', 67, true);
SELECT pg_catalog.setval('public.webhooks_seq_seq', 5, true);
ALTER TABLE ONLY public._sqlx_migrations
    ADD CONSTRAINT _sqlx_migrations_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.customer_units
    ADD CONSTRAINT customer_units_pkey PRIMARY KEY (customer, sku);
ALTER TABLE ONLY public.feed
    ADD CONSTRAINT feed_pkey PRIMARY KEY (single);
ALTER TABLE ONLY public.installation
    ADD CONSTRAINT installation_pkey PRIMARY KEY (single);
ALTER TABLE ONLY public.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (sku, version);
ALTER TABLE ONLY public.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.receipts
    ADD CONSTRAINT receipts_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sinks
    ADD CONSTRAINT sinks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.stock
    ADD CONSTRAINT stock_pkey PRIMARY KEY (sku);
ALTER TABLE ONLY public.webhook_failures
    ADD CONSTRAINT webhook_failures_pkey PRIMARY KEY (webhook, "position");
ALTER TABLE ONLY public.webhooks
    ADD CONSTRAINT webhooks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.webhooks
    ADD CONSTRAINT webhooks_sink_key UNIQUE (sink);
CREATE UNIQUE INDEX outbox_by_position ON public.outbox USING btree ("position") WHERE ("position" IS NOT NULL);
CREATE INDEX outbox_unsequenced ON public.outbox USING btree (id) WHERE ("position" IS NULL);
CREATE INDEX receipts_by_customer ON public.receipts USING btree (customer, seq) WHERE (customer IS NOT NULL);
CREATE INDEX receipts_by_expiry ON public.receipts USING btree (expires_at) WHERE (status = 'held'::public.order_status);
CREATE INDEX receipts_by_reference ON public.receipts USING btree (reference, seq) WHERE (reference IS NOT NULL);
CREATE INDEX receipts_by_status ON public.receipts USING btree (status, seq);
CREATE INDEX stock_with_pools ON public.stock USING btree (sku) WHERE (rules ? 'draws_from'::text);
CREATE INDEX webhook_failures_by_subject ON public.webhook_failures USING btree (webhook, subject, "position");
CREATE INDEX webhook_failures_due ON public.webhook_failures USING btree (webhook, due_at) WHERE (due_at IS NOT NULL);
ALTER TABLE ONLY public.webhook_failures
    ADD CONSTRAINT webhook_failures_webhook_fkey FOREIGN KEY (webhook) REFERENCES public.webhooks(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.webhooks
    ADD CONSTRAINT webhooks_sink_fkey FOREIGN KEY (sink) REFERENCES public.sinks(name) ON DELETE CASCADE;
