//! Prints a line for each public item in a file of rustdoc's JSON.

use std::collections::HashSet;
use std::error::Error;

use public_api::{Builder, PublicItem};

/// Auto traits that the API makes no promise about.
const UNPROMISED: [&str; 4] = ["Freeze", "UnsafeUnpin", "UnwindSafe", "RefUnwindSafe"];

fn main() -> Result<(), Box<dyn Error>> {
    let json = std::env::args().nth(1).ok_or("name a file of rustdoc's JSON")?;
    let api = Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    let trait_impls: HashSet<_> =
        api.items().filter(|item| implemented(item).is_some()).map(PublicItem::id).collect();
    for item in api.items() {
        let line = item.to_string();
        // The trait fixes its methods and constants.
        let is_implied = !line.starts_with("pub type")
            && item.parent_id().is_some_and(|id| trait_impls.contains(&id));
        if !is_implied && !implemented(item).is_some_and(|name| UNPROMISED.contains(&&*name)) {
            println!("{line}");
        }
    }
    Ok(())
}

/// If the item is a trait's `impl`, the end of that trait's path.
fn implemented(item: &PublicItem) -> Option<String> {
    let line = item.to_string();
    let (before, _) = line.strip_prefix("impl")?.split_once(" for ")?;
    before.rsplit("::").next().map(str::to_owned)
}
