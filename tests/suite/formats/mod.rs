//! Stores of format 1 open whole, with their messages in flight.
//!
//! Commit 597a400 wrote the two files, and no later code can write them again. Each silo in them
//! has the grains and reminders of [`contents`], and stopped as in a crash after its `Herald` had
//! announced the digits 1 to 6.
//!
//! | file | written by | in flight |
//! |---|---|---|
//! | `format_1.redb` | a lone silo | every message, in `warpgrain.messages.*` |
//! | `schema_1.sql`, cluster `alone` | the same on PostgreSQL | the same |
//! | `schema_1.sql`, cluster `nodes` | two nodes, one of them paused | those for the paused node, in `warpgrain.post`, from two commits |

mod contents;
mod disk;
mod grains;
mod postgres;
