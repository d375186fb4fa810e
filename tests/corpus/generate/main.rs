//! Writes seeded random programs to `OUT_DIR`, for the corpus and again for its reference.
//!
//! Program `n` has seed `n`, so a failure names its own reproduction.

mod expression;
mod scope;
mod statement;

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use scope::Scope;

const PROGRAMS_IN_A_GRAIN: u64 = 16;

fn main() {
    let grains = if env::var_os("CARGO_FEATURE_ALL_PROGRAMS").is_some() { 20 } else { 3 };
    let mut source = String::new();
    for grain in 0..grains {
        write_grain(&mut source, grain);
    }
    let names: Vec<_> = (0..grains).map(|grain| format!("Programs{grain}")).collect();
    writeln!(source, "random_grains!({});", names.join(", ")).unwrap();

    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("programs.rs"), source).expect("OUT_DIR is writable");
    println!("cargo::rerun-if-changed=Cargo.toml");
}

fn write_grain(source: &mut String, grain: u64) {
    // MSL has no `f64`, so most grains do without.
    let doubles = grain % 3 == 2;
    *source += "#[derive(DeviceData, Debug, Default)]\n";
    writeln!(source, "pub struct Programs{grain} {{ kept: Values }}\n").unwrap();
    writeln!(source, "#[resident]\nimpl Programs{grain} {{").unwrap();
    for seed in grain * PROGRAMS_IN_A_GRAIN..(grain + 1) * PROGRAMS_IN_A_GRAIN {
        writeln!(source, "    pub fn seed_{seed}(&mut self, mut v: Values) -> (Values, Values) {{")
            .unwrap();
        *source += &Scope::new(seed, doubles).statements(4, 2);
        *source += "        (v, self.kept)\n    }\n\n";
    }
    *source += "}\n\n";
}
