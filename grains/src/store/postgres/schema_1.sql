-- Version 1 of the schema. Databases have it, so a change goes into the next version's file.
--
-- Each request is one call of a function, and so one transaction that the server ends by itself:
-- a node that freezes holds no lock.

CREATE TABLE warpgrain.clusters (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL UNIQUE
);

CREATE SEQUENCE warpgrain.etags;

CREATE TABLE warpgrain.records (
    cluster integer NOT NULL,
    collection bytea NOT NULL,
    key bytea NOT NULL,
    etag bigint NOT NULL,
    value bytea NOT NULL,
    PRIMARY KEY (cluster, collection, key)
);

-- Compressing a page takes longer than writing it.
ALTER TABLE warpgrain.records ALTER COLUMN value SET STORAGE EXTERNAL;

CREATE TABLE warpgrain.epochs (
    cluster integer NOT NULL,
    shard bigint NOT NULL,
    number bigint NOT NULL,
    PRIMARY KEY (cluster, shard)
);

CREATE SEQUENCE warpgrain.node_ids;

CREATE TABLE warpgrain.nodes (
    id bigint PRIMARY KEY,
    cluster integer NOT NULL,
    name text NOT NULL,
    address text NOT NULL,
    device text NOT NULL,
    host_weight bigint NOT NULL,
    resident_weight bigint NOT NULL,
    resident_reserve boolean NOT NULL,
    leaving boolean NOT NULL,
    expires timestamptz NOT NULL
);

-- A shard without a row is free. This is apart from `epochs`, which commits keep locked.
CREATE TABLE warpgrain.leases (
    cluster integer NOT NULL,
    shard bigint NOT NULL,
    node bigint NOT NULL REFERENCES warpgrain.nodes ON DELETE CASCADE,
    PRIMARY KEY (cluster, shard)
);

CREATE INDEX ON warpgrain.leases (node);

-- Fails unless the epochs are current, and keeps them so until the transaction ends. Without
-- FOR SHARE, a new owner could take a shard and read it between this check and the commit.
CREATE FUNCTION warpgrain.fence(own integer, shards bigint[], numbers bigint[])
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    stale bigint;
BEGIN
    WITH held AS MATERIALIZED (
        SELECT shard, number FROM warpgrain.epochs
        WHERE cluster = own AND shard = ANY (shards) ORDER BY shard FOR SHARE
    )
    SELECT given.shard INTO stale
    FROM unnest(shards, numbers) AS given (shard, number) LEFT JOIN held USING (shard)
    WHERE coalesce(held.number, 0) <> given.number LIMIT 1;
    IF FOUND THEN
        RAISE USING ERRCODE = 'WG001', MESSAGE = 'the shard has a new owner', DETAIL = stale;
    END IF;
END $$;

-- Applies writes to distinct records, which come in the order of their keys so that no two
-- commits deadlock. A null value removes. An expected tag of null is any, and of 0 is no record.
CREATE FUNCTION warpgrain.write(
    own integer, tag bigint, shards bigint[], numbers bigint[],
    collections bytea[], keys bytea[], contents bytea[], expected_tags bigint[]
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    w record;
BEGIN
    IF cardinality(shards) > 0 THEN
        PERFORM warpgrain.fence(own, shards, numbers);
    END IF;
    tag := coalesce(tag, nextval('warpgrain.etags'));
    FOR w IN
        SELECT * FROM unnest(collections, keys, contents, expected_tags)
        WITH ORDINALITY AS given (collection, key, value, expected, place)
    LOOP
        IF w.expected = 0 THEN
            INSERT INTO warpgrain.records
            VALUES (own, w.collection, w.key, tag, coalesce(w.value, '')) ON CONFLICT DO NOTHING;
            IF FOUND AND w.value IS NULL THEN
                DELETE FROM warpgrain.records
                WHERE cluster = own AND collection = w.collection AND key = w.key;
            END IF;
        ELSIF w.value IS NULL THEN
            DELETE FROM warpgrain.records
            WHERE cluster = own AND collection = w.collection AND key = w.key
                AND etag = coalesce(w.expected, etag);
        ELSIF w.expected IS NULL THEN
            INSERT INTO warpgrain.records VALUES (own, w.collection, w.key, tag, w.value)
            ON CONFLICT (cluster, collection, key) DO UPDATE SET etag = tag, value = excluded.value;
        ELSE
            UPDATE warpgrain.records SET etag = tag, value = w.value
            WHERE cluster = own AND collection = w.collection AND key = w.key AND etag = w.expected;
        END IF;
        IF NOT FOUND AND w.expected IS NOT NULL THEN
            RAISE USING ERRCODE = 'WG002', MESSAGE = 'the record has changed', DETAIL = w.place;
        END IF;
    END LOOP;
    RETURN tag;
END $$;

-- Starts an epoch for a silo that is in no cluster. It gives null while nodes hold leases, since
-- their shards would have two writers.
CREATE FUNCTION warpgrain.claim(own integer, wanted bigint)
RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    claimed bigint;
BEGIN
    PERFORM FROM warpgrain.clusters WHERE id = own FOR SHARE;
    IF EXISTS (SELECT FROM warpgrain.nodes WHERE cluster = own AND expires > clock_timestamp()) THEN
        RETURN NULL;
    END IF;
    DELETE FROM warpgrain.nodes WHERE cluster = own;
    INSERT INTO warpgrain.epochs AS old VALUES (own, wanted, 1)
    ON CONFLICT (cluster, shard) DO UPDATE SET number = old.number + 1
    RETURNING number INTO claimed;
    RETURN claimed;
END $$;

-- Ends the sessions of this role's nodes that hold locks and have fallen silent, as one does that
-- is cut off in the middle of a request. The silence is shorter than a wait for a lock, so one wait
-- is enough.
CREATE FUNCTION warpgrain.end_stalled_sessions() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user
        AND application_name = 'warpgrain' AND backend_xid IS NOT NULL
        AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '3 s';
END $$;

-- The nodes, and each shard's owner (0 for none) and epoch, as of one moment. The first row has
-- the shards, and each other row a node.
CREATE TYPE warpgrain.roll AS (
    owners bigint[], epochs bigint[], id bigint, name text, address text, device text,
    host_weight bigint, resident_weight bigint, resident_reserve boolean, leaving boolean,
    seconds_left double precision
);

CREATE FUNCTION warpgrain.read_roll(own integer, shard_count bigint)
RETURNS SETOF warpgrain.roll LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    SELECT NULL::bigint[], NULL::bigint[], id, name, address, device, host_weight,
        resident_weight, resident_reserve, leaving,
        extract(epoch FROM expires - clock_timestamp())::double precision
    FROM warpgrain.nodes WHERE cluster = own
    UNION ALL
    SELECT array_agg(coalesce(l.node, 0) ORDER BY s), array_agg(coalesce(e.number, 0) ORDER BY s),
        NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
    FROM generate_series(0, shard_count - 1) AS s
    LEFT JOIN warpgrain.leases AS l ON l.cluster = own AND l.shard = s
    LEFT JOIN warpgrain.epochs AS e ON e.cluster = own AND e.shard = s
    ORDER BY id NULLS FIRST;
END $$;

-- One round of a node: it renews its lease, frees shards, expels nodes whose leases have ended,
-- and takes free shards. The rounds of a cluster run one at a time, and wait for no commit: a
-- shard that is being written stays free until a later round.
CREATE FUNCTION warpgrain.round(
    own integer, shard_count bigint, me bigint, my_name text, my_address text, my_device text,
    my_host_weight bigint, my_resident_weight bigint, my_reserve boolean, am_leaving boolean,
    lease_seconds double precision, freed bigint[], freed_epochs bigint[], expelled bigint[],
    wanted bigint[]
) RETURNS SETOF warpgrain.roll LANGUAGE plpgsql AS $$
DECLARE
    taken bigint[];
BEGIN
    PERFORM FROM warpgrain.clusters WHERE id = own FOR UPDATE;
    INSERT INTO warpgrain.nodes AS old VALUES (
        me, own, my_name, my_address, my_device, my_host_weight, my_resident_weight, my_reserve,
        am_leaving, clock_timestamp() + make_interval(secs => lease_seconds)
    ) ON CONFLICT (id) DO UPDATE SET
        resident_weight = excluded.resident_weight, leaving = old.leaving OR excluded.leaving,
        expires = greatest(old.expires, excluded.expires);

    DELETE FROM warpgrain.leases AS l
    USING unnest(freed, freed_epochs) AS given (shard, number), warpgrain.epochs AS e
    WHERE l.cluster = own AND l.shard = given.shard AND l.node = me
        AND e.cluster = own AND e.shard = given.shard AND e.number = given.number;

    DELETE FROM warpgrain.nodes
    WHERE cluster = own AND id = ANY (expelled) AND expires < clock_timestamp();

    IF cardinality(wanted) > 0 THEN
        INSERT INTO warpgrain.epochs SELECT own, unnest(wanted), 0 ON CONFLICT DO NOTHING;
        taken := ARRAY(
            SELECT e.shard FROM warpgrain.epochs AS e
            WHERE e.cluster = own AND e.shard = ANY (wanted) AND NOT EXISTS (
                SELECT FROM warpgrain.leases AS l WHERE l.cluster = own AND l.shard = e.shard
            ) FOR UPDATE SKIP LOCKED
        );
        UPDATE warpgrain.epochs SET number = number + 1 WHERE cluster = own AND shard = ANY (taken);
        INSERT INTO warpgrain.leases SELECT own, unnest(taken), me;
        IF cardinality(taken) < cardinality(wanted) THEN
            PERFORM warpgrain.end_stalled_sessions();
        END IF;
    END IF;
    RETURN QUERY SELECT * FROM warpgrain.read_roll(own, shard_count);
END $$;
