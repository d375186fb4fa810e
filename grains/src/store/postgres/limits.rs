//! Every limit and default of the PostgreSQL store, each with its reason.

use std::ops::RangeInclusive;
use std::time::Duration;

/// Commits in flight share a flush of the server's log. Eight nodes fit its default 100 connections.
pub const POOL_SIZE: usize = 10;

/// A server with more connections than this is slower, not faster.
pub const POOL_SIZES: RangeInclusive<usize> = 1..=1024;

/// How long a host may take for a connection, its login included. Others are tried meanwhile.
pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// The hosts of a URL, and the addresses of a host. A search connects to all of them at once.
pub const MOST_HOSTS: usize = 32;

/// How long the known primary's address is tried alone. A healthy one answers sooner, which spares
/// the other hosts a login.
pub const HEAD_START: Duration = Duration::from_millis(250);

/// How long a search that has found a primary waits for a host with a later one. With the head
/// start, this is well within the 3 s that a lease's renewal waits for a connection.
pub const RIVAL_TIME: Duration = Duration::from_secs(1);

/// Between a search's attempts at a host that is no primary yet.
pub const RETRY_PAUSE: Duration = Duration::from_millis(500);

/// How long a request meets with silence before the server is asked about it. Few take so long.
pub const SILENCE: Duration = Duration::from_secs(1);

/// TCP gives a connection up after 6 s without an acknowledgement, which is within a lease.
pub const KEEPALIVE_IDLE: Duration = Duration::from_secs(3);
pub const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
pub const KEEPALIVE_COUNT: u32 = 3;

/// How long a request waits for a connection, and then for its answer.
pub const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// A migration may rewrite tables, or wait for another node's.
pub const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

/// How many requests may wait for a connection. More could not be served within their timeout.
pub const MOST_WAITING: usize = 1 << 17;

/// The server holds a statement's arguments several times over, and takes 1 GiB at most. A larger
/// commit is several statements in one transaction.
pub const STATEMENT_BYTES: usize = 16 << 20;

/// With the longest key, this fits in an entry of an index.
pub const LONGEST_COLLECTION: usize = 1024;

/// A cluster's name is a label, not a document.
pub const LONGEST_CLUSTER_NAME: usize = 128;

/// One thread can encrypt a large commit while the other renews a lease.
pub const THREADS: usize = 2;
