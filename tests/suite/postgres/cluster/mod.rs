//! Several silos in one process, as one cluster on a real PostgreSQL.

mod callers;
mod calls;
mod catalog;
mod devices;
mod draining;
mod faults;
mod grains;
mod handoff;
mod keys;
mod links;
mod load;
mod manual;
mod moves;
pub(crate) mod nodes;
mod order;
mod states;
mod stored_messages;
mod topics;
mod under_load;

/// Makes an ignored test of each async function.
macro_rules! with_postgres {
    ($($(#[$attribute:meta])* async fn $name:ident() $body:block)*) => {$(
        #[test]
        #[ignore = "needs PostgreSQL"]
        $(#[$attribute])*
        fn $name() {
            warpgrain_tests::within(180, || async { $body });
        }
    )*};
}
use with_postgres;
