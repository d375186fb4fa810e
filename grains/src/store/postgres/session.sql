-- What each connection needs, whatever the server's defaults are.
SET application_name = 'warpgrain';
SET default_transaction_isolation = 'read committed';
SET lock_timeout = '5s';
SET idle_in_transaction_session_timeout = '30s';
SET jit = off;
-- A commit waits for the disk, and for that of any synchronous standby. A warning tells if it has not.
SELECT set_config('synchronous_commit',
    CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END,
    false);
SET client_min_messages = warning;
