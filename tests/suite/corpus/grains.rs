//! The grains of the corpus, for code that is not generic over them.

use std::sync::LazyLock;

use warpgrain_corpus::{Accuracy, Visitor};
use warpgrain_kernels::DeviceData;
use warpgrain_kernels::grain::{GrainType, Handler, Method, Resident};

pub struct Grain {
    pub ty: GrainType,
    /// `language`, `realistic` or `random`.
    pub group: &'static str,
    pub accuracy: Accuracy,
    pub handlers: Vec<Handler>,
}

pub static GRAINS: LazyLock<Vec<Grain>> = LazyLock::new(|| {
    let mut list = List { grains: Vec::new(), methods: 0 };
    warpgrain_corpus::visit(&mut list);
    let handlers: usize = list.grains.iter().map(|grain| grain.handlers.len()).sum();
    assert_eq!(list.methods, handlers, "a method is missing from tests/corpus/src/list.rs");
    list.grains
});

struct List {
    grains: Vec<Grain>,
    methods: usize,
}

impl Visitor for List {
    fn grain<G: Resident<Key = u64>>(&mut self, group: &'static str, accuracy: Accuracy) {
        let (ty, handlers) = (GrainType::of::<G>(), G::handlers());
        self.grains.push(Grain { ty, group, accuracy, handlers });
    }

    fn method<G: Resident<Key = u64>, A: DeviceData, R: DeviceData>(&mut self, _: Method<G, A, R>) {
        self.methods += 1;
    }
}
