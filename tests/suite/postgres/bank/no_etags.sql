ALTER FUNCTION warpgrain.write RENAME TO conditional_write;

CREATE FUNCTION warpgrain.write(
    integer, bigint, bigint[], bigint[], bytea[], bytea[], bytea[], bigint[]
) RETURNS bigint LANGUAGE sql
AS 'SELECT warpgrain.conditional_write($1, $2, $3, $4, $5, $6, $7, NULL)';
