CREATE OR REPLACE FUNCTION warpgrain.fence(own integer, shards bigint[], numbers bigint[])
RETURNS void LANGUAGE plpgsql AS 'BEGIN END';
