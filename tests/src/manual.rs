//! The pages of the manual, whose Rust blocks `cargo test` compiles and runs.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(
            #[cfg(doctest)]
            #[doc = include_str!(concat!("../../", $path))]
            mod $name {}
        )*

        #[cfg(test)]
        const TESTED: &[&str] = &[$($path),*];
    };
}

pages! {
    readme: "README.md",
    cluster: "docs/cluster.md",
    compute: "docs/compute.md",
    grains: "docs/grains.md",
    handlers: "docs/handlers.md",
    messages: "docs/messages.md",
    migrating: "docs/migrating.md",
    operations: "docs/operations.md",
    settings: "docs/settings.md",
    simulations: "docs/simulations.md",
    storage: "docs/storage.md",
    streams: "docs/streams.md",
    topics: "docs/topics.md",
    transactions: "docs/transactions.md",
    tutorial: "docs/tutorial.md",
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::{Path, PathBuf};

    fn root() -> PathBuf {
        Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
    }

    /// Each page's path from the root, and its text.
    fn pages() -> Vec<(String, String)> {
        let names =
            fs::read_dir(root().join("docs")).unwrap().map(|page| page.unwrap().file_name());
        let paths = names.map(|name| format!("docs/{}", name.display()));
        let paths = paths.filter(|path| path.ends_with(".md")).chain(["README.md".to_owned()]);
        paths.map(|path| (path.clone(), fs::read_to_string(root().join(path)).unwrap())).collect()
    }

    fn anchor(heading: &str) -> String {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    }

    #[test]
    fn every_rust_block_is_run() {
        for (path, text) in pages() {
            for fence in text.lines().filter(|line| line.starts_with("```rust")) {
                assert!(super::TESTED.contains(&path.as_str()), "add {path} to {}", file!());
                // The test `tutorial` runs that page's server.
                let is_run = fence == "```rust" || path == "docs/tutorial.md";
                assert!(is_run, "{path} has a block that is not run");
            }
        }
    }

    #[test]
    fn every_link_leads_somewhere() {
        let mut broken = Vec::new();
        for (path, text) in pages() {
            let prose: String = text.split("```").step_by(2).collect();
            let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
            for link in links.filter(|link| !link.contains("://")) {
                let (file, section) = link.split_once('#').unwrap_or((link, ""));
                let page = root().join(&path);
                let target = if file.is_empty() { page } else { page.with_file_name(file) };
                let has_section = || {
                    let text = fs::read_to_string(&target).unwrap();
                    text.lines().any(|line| line.starts_with('#') && anchor(line) == section)
                };
                if !(target.exists() && (section.is_empty() || has_section())) {
                    broken.push(format!("{path}: {link}"));
                }
            }
        }
        assert!(broken.is_empty(), "{broken:#?}");
    }

    #[test]
    fn the_readme_lists_every_page() {
        let readme = fs::read_to_string(root().join("README.md")).unwrap();
        for (path, _) in pages().iter().filter(|(path, _)| path != "README.md") {
            assert!(readme.contains(&format!("]({path})")), "README.md does not link {path}");
        }
    }
}
