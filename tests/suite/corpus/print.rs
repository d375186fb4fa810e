//! Grains of the corpus as one CUDA or MSL translation unit.

use warpgrain_kernels::grain::{Destination, Fault, Handler, TypeInfo};
use warpgrain_kernels::print::{CudaHandler, CudaUnit, Linker, MslUnit, Untranslatable};

use super::grains::Grain;
use super::world::Sent;

/// The grains that MSL cannot express, and a word that the refusal of a method must have.
const NOT_FOR_METAL: [(&str, &str); 5] = [
    ("DoubleCasts", "f64"),
    ("F64", "f64"),
    ("F64Functions", "f64"),
    ("OptionPricer", "f64"),
    ("Turns", "Turn"),
];

pub struct Printed<'a> {
    pub source: String,
    pub faults: Vec<Fault>,
    pub grains: Vec<(&'a Grain, Vec<CudaHandler>)>,
    pub links: Links,
}

/// Destinations and tables, by their numbers.
#[derive(Default)]
pub struct Links {
    pub destinations: Vec<Sent>,
    pub tables: Vec<&'static str>,
}

impl Linker for Links {
    fn destination(&mut self, to: &Destination) -> u32 {
        let blank = Sent::blank(to);
        let known = self.destinations.iter().position(|known| known.to == blank.to);
        known.unwrap_or_else(|| {
            self.destinations.push(blank);
            self.destinations.len() - 1
        }) as u32
    }

    fn table(&mut self, name: &'static str, _: TypeInfo) -> u32 {
        self.tables.iter().position(|&known| known == name).unwrap_or_else(|| {
            self.tables.push(name);
            self.tables.len() - 1
        }) as u32
    }
}

pub fn cuda<'a>(grains: impl IntoIterator<Item = &'a Grain>) -> Printed<'a> {
    cuda_noting_from(usize::MAX, grains)
}

/// With notes of the writes to states of `state_bytes` or more.
pub fn cuda_noting_from<'a>(
    state_bytes: usize,
    grains: impl IntoIterator<Item = &'a Grain>,
) -> Printed<'a> {
    let mut links = Links::default();
    let mut unit = CudaUnit::new(&mut links).noting_from(state_bytes);
    let grains = add(grains, |handler| (handler.cuda)(&mut unit));
    let (source, faults) = unit.finish();
    Printed { source, faults, grains, links }
}

/// Leaves out the grains that Metal must refuse.
pub fn msl<'a>(grains: impl IntoIterator<Item = &'a Grain>) -> Printed<'a> {
    let mut unit = MslUnit::new();
    let grains = grains.into_iter().filter(|grain| refusal(grain).is_none());
    let grains = add(grains, |handler| (handler.msl)(&mut unit));
    let (source, faults) = unit.finish();
    Printed { source, faults, grains, links: Links::default() }
}

fn add<'a>(
    grains: impl IntoIterator<Item = &'a Grain>,
    mut print: impl FnMut(&Handler) -> Result<CudaHandler, Untranslatable>,
) -> Vec<(&'a Grain, Vec<CudaHandler>)> {
    let mut errors = Vec::new();
    let mut print = |handler| print(handler).map_err(|error| errors.push(error.to_string())).ok();
    let names = |grain: &'a Grain| (grain, grain.handlers.iter().filter_map(&mut print).collect());
    let grains = grains.into_iter().map(names).collect();
    assert!(errors.is_empty(), "{errors:#?}");
    grains
}

fn refusal(grain: &Grain) -> Option<&'static str> {
    // Every third grain of random programs has doubles.
    let number = grain.ty.name.strip_prefix("Programs").and_then(|n| n.parse::<u32>().ok());
    let listed = NOT_FOR_METAL.iter().find(|(name, _)| *name == grain.ty.name);
    listed.map(|(_, word)| *word).or(number.filter(|n| n % 3 == 2).map(|_| "f64"))
}

#[test]
fn metal_refuses_doubles_and_turns_by_name() {
    for grain in super::grains::GRAINS.iter() {
        let Some(word) = refusal(grain) else { continue };
        let refused = grain.handlers.iter().filter_map(|h| (h.msl)(&mut MslUnit::new()).err());
        let errors: Vec<_> = refused.map(|error| error.to_string()).collect();
        assert!(!errors.is_empty(), "{} can be printed as MSL", grain.ty.name);
        assert!(errors.iter().all(|error| error.contains(word)), "{errors:#?}");
    }
}
