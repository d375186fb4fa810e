//! Names of shared tables.

use std::marker::PhantomData;

/// The name of a shared, read-only table of `T`, which the host fills and handlers read.
#[derive(Debug)]
pub struct Table<T> {
    name: &'static str,
    element: PhantomData<fn() -> T>,
}

impl<T> Table<T> {
    /// Names a table.
    pub const fn new(name: &'static str) -> Self {
        Self { name, element: PhantomData }
    }

    /// The table's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Table<T> {}
