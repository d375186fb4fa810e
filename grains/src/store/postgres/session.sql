-- What each connection needs, whatever the server's defaults are.
SET application_name = 'warpgrain';
SET default_transaction_isolation = 'read committed';
SET lock_timeout = '5s';
SET idle_in_transaction_session_timeout = '30s';
SET jit = off;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off';
