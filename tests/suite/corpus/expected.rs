//! The checked-in output in `tests/corpus/expected` is what the translator prints today.
//!
//! `WARPGRAIN_BLESS=1 cargo test --features corpus corpus::expected` rewrites it.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use super::grains::GRAINS;
use super::print;

#[test]
fn the_checked_in_output_is_current() {
    let mut printed = BTreeMap::new();
    for grain in GRAINS.iter().filter(|grain| grain.group != "random") {
        let name = format!("{}/{}", grain.group, grain.ty.name);
        printed.insert(format!("{name}.cu"), print::cuda([grain]).source);
        let msl = print::msl([grain]);
        if !msl.grains.is_empty() {
            printed.insert(format!("{name}.metal"), msl.source);
        }
    }

    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus/expected");
    if env::var_os("WARPGRAIN_BLESS").is_some() {
        _ = fs::remove_dir_all(&root);
        for (name, source) in &printed {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), source).unwrap();
        }
    }
    let mut stale = Vec::new();
    for group in ["language", "realistic"] {
        for file in fs::read_dir(root.join(group)).unwrap().map(Result::unwrap) {
            let name = format!("{group}/{}", file.file_name().display());
            if printed.remove(&name) != Some(fs::read_to_string(file.path()).unwrap()) {
                stale.push(name);
            }
        }
    }
    stale.extend(printed.into_keys());
    assert!(stale.is_empty(), "run this test with WARPGRAIN_BLESS=1, and read the diff: {stale:?}");
}
