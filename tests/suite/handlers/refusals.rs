//! What the macros refuse, where, and in which words.
//!
//! In the files under `refused/`, `//~ words` asks for an error on its line that has those words.
//! Any other error fails the test. rustc is run on the libraries that this binary was built from,
//! as for a crate that depends on `warpgrain` alone.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

#[test]
fn types() {
    check(include_str!("refused/types.rs"));
}

#[test]
fn bodies() {
    check(include_str!("refused/bodies.rs"));
}

#[test]
fn calls() {
    check(include_str!("refused/calls.rs"));
}

#[test]
fn signatures() {
    check(include_str!("refused/signatures.rs"));
}

#[test]
fn recursion() {
    check(include_str!("refused/recursion.rs"));
}

#[test]
fn traits_written_by_hand() {
    check(include_str!("refused/traits.rs"));
}

#[test]
fn namesakes() {
    check(include_str!("refused/namesakes.rs"));
}

#[test]
fn hidden_methods() {
    check(include_str!("refused/hidden_methods.rs"));
}

#[test]
fn literals_that_fit_an_unmarked_impl() {
    check(include_str!("refused/literals.rs"));
}

#[test]
fn data_written_by_hand() {
    check(include_str!("refused/data.rs"));
}

#[test]
fn keys() {
    check(include_str!("refused/keys.rs"));
}

#[test]
fn stateless_handlers() {
    check(include_str!("refused/handlers.rs"));
}

#[test]
fn a_newcomer_s_mistake_is_one_error_without_internal_names() {
    let source = include_str!("refused/newcomers.rs");
    check(source);
    let errors = errors(source);
    let lines = Vec::from_iter(errors.iter().map(|error| error.0));
    assert_eq!(lines.len(), source.matches("//~").count(), "errors at {lines:?}");
    for (line, error) in errors {
        let internal = ["__", "Slot", "Callee", "warpgrain_kernels", "ADeviceHas", "`tie`"];
        assert!(!internal.iter().any(|name| error.contains(name)), "line {line} has {error}");
    }
}

#[test]
fn the_check_notices_a_missing_error_other_words_and_a_stray_error() {
    let source = "fn a() {} //~ anything\nfn b() -> u8 { true } //~ other words\nfn c() -> u8 {}";
    assert_eq!(complaints(source).len(), 3);
}

#[track_caller]
fn check(source: &str) {
    assert!(source.contains("//~"));
    let complaints = complaints(source);
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

fn complaints(source: &str) -> Vec<String> {
    let mut errors = errors(source);
    let mut complaints = Vec::new();
    for (line, text) in (1..).zip(source.lines()) {
        let Some((code, words)) = text.split_once("//~ ") else { continue };
        let here: Vec<_> = errors.extract_if(.., |error| error.0 == line).map(|e| e.1).collect();
        if !here.iter().any(|error| error.contains(words)) {
            complaints
                .push(format!("line {line}, `{}`, should say {words:?}: {here:#?}", code.trim()));
        }
    }
    complaints.extend(errors.iter().map(|(line, error)| format!("line {line} has {error}")));
    complaints
}

/// Each error's line, and its message with its labels and notes, but without the quoted source.
fn errors(source: &str) -> Vec<(u64, String)> {
    let folder = tempfile::tempdir().unwrap();
    let manifest = "[package]\nname = 'user'\nversion = '0.1.0'\n[dependencies]\nwarpgrain = '*'\n";
    fs::write(folder.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(folder.path().join("user.rs"), source).unwrap();
    let libraries = env::current_exe().unwrap().with_file_name("");
    let output = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
        .args(["--edition=2024", "--crate-type=lib", "--emit=metadata", "--error-format=json"])
        .arg(format!("--extern=warpgrain={}", newest_warpgrain(&libraries).display()))
        .arg(format!("-Ldependency={}", libraries.display()))
        .arg(format!("--out-dir={}", folder.path().display()))
        .arg(folder.path().join("user.rs"))
        .env("CARGO_MANIFEST_DIR", folder.path())
        .output()
        .expect("rustc runs");

    let log = String::from_utf8(output.stderr).unwrap();
    let error = |line: &str| {
        let error: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("{log}"));
        let spans = error["spans"].as_array().filter(|_| error["level"] == "error")?;
        let primary = spans.iter().find(|span| span["is_primary"] == true)?;
        let notes = error["children"].as_array()?.iter().map(|note| &note["message"]);
        let parts = [&error["message"], &primary["label"]].into_iter().chain(notes);
        let text: Vec<_> = parts.filter_map(Value::as_str).collect();
        let ours = primary["file_name"].as_str()?.ends_with("user.rs");
        Some((if ours { primary["line_start"].as_u64()? } else { 0 }, text.join("; ")))
    };
    log.lines().filter_map(error).collect()
}

/// Cargo keeps the builds of other features and older sources, but none of them is newer than the
/// sources unless it was made from them.
fn newest_warpgrain(libraries: &Path) -> PathBuf {
    let files = fs::read_dir(libraries).unwrap().map(Result::unwrap).filter(|file| {
        let name = file.file_name().to_string_lossy().into_owned();
        name.starts_with("libwarpgrain-") && name.ends_with(".rlib")
    });
    let newest = files.max_by_key(|file| file.metadata().unwrap().modified().unwrap());
    newest.expect("this test runs where cargo built it").path()
}
