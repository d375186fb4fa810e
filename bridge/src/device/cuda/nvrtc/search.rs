//! Where NVRTC may be installed.

use std::env;
use std::path::{Path, PathBuf};

/// Names the library, or a folder that holds it. If it is set, nothing else is tried.
pub(super) const OVERRIDE: &str = "WARPGRAIN_NVRTC";

/// File names, the newest version first.
const NAMES: &[&str] = if cfg!(windows) {
    &["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]
} else {
    &["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"]
};

/// Below a toolkit, a conda or Python environment, or a folder that pip installed into.
const LIBRARY_FOLDERS: &[&str] = &["", "lib64", "lib", "bin", "bin/x64", "Library/bin"];

/// Below the folder of Python's packages.
const PIP_FOLDERS: &[&str] = &[
    "nvidia/cu13/lib",
    "nvidia/cuda_nvrtc/lib",
    "nvidia/cu13/bin/x86_64",
    "nvidia/cuda_nvrtc/bin",
];

/// The libraries to try, best first. A bare name is left to the system's loader.
pub(super) fn candidates() -> Vec<PathBuf> {
    if let Some(chosen) = variable(OVERRIDE) {
        let inside = libraries_under(&chosen);
        return if inside.is_empty() { vec![chosen] } else { inside };
    }
    let home = env::home_dir();
    let at_home = |folder: &str| home.as_ref().map(|home| home.join(folder));
    let chosen_by_user = [
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        variable("CUDA_HOME"),
        variable("CUDA_PATH"),
        cache_home().map(|cache| cache.join("nvrtc")),
        at_home(".cache/warpgrain/nvrtc"),
    ];
    let usual = [".local", "miniforge3", "miniconda3", "anaconda3", "micromamba"]
        .into_iter()
        .filter_map(at_home)
        .chain(
            ["/usr/local/cuda", "/opt/cuda", "/opt/conda", "/usr/local", "/usr"].map(Into::into),
        );

    let mut found: Vec<_> =
        chosen_by_user.iter().flatten().flat_map(|root| libraries_under(root)).collect();
    found.extend(NAMES.iter().map(PathBuf::from));
    found.extend(usual.flat_map(|root| libraries_under(&root)));
    found
}

/// warpgrain's folder in the user's cache.
pub(super) fn cache_home() -> Option<PathBuf> {
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join("warpgrain"))
}

/// NVRTC's library of built-in functions, which it asks the system's loader for by name.
pub(super) fn builtins_beside(library: &Path) -> Vec<PathBuf> {
    let is_builtins = |name: &str| name.contains("nvrtc-builtins") && !name.contains("alt");
    library.parent().map(|folder| entries(folder, is_builtins)).unwrap_or_default()
}

/// The path in an environment variable, unless that is empty.
pub(super) fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn libraries_under(root: &Path) -> Vec<PathBuf> {
    let pythons = entries(&root.join("lib"), |name| name.starts_with("python3"));
    let packages = pythons
        .iter()
        .flat_map(|python| [python.join("site-packages"), python.join("dist-packages")])
        .chain([root.to_owned(), root.join("Lib/site-packages")]);
    packages
        .flat_map(|packages| PIP_FOLDERS.iter().map(move |folder| packages.join(folder)))
        .chain(LIBRARY_FOLDERS.iter().map(|folder| root.join(folder)))
        .flat_map(|folder| NAMES.iter().map(move |name| folder.join(name)))
        .filter(|path| path.is_file())
        .collect()
}

fn entries(folder: &Path, wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let mut paths: Vec<_> = all
        .filter(|entry| wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect();
    paths.sort();
    paths
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_installing_is_found() {
        for layout in [
            "nvidia/cu13/lib/libnvrtc.so.13",
            "nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "lib/python3.12/site-packages/nvidia/cu13/lib/libnvrtc.so.13",
            "lib/python3.10/dist-packages/nvidia/cuda_nvrtc/lib/libnvrtc.so.12",
            "lib/libnvrtc.so.12",
            "lib64/libnvrtc.so.13",
        ] {
            let root = tempfile::tempdir().unwrap();
            assert!(libraries_under(root.path()).is_empty());
            let library = root.path().join(layout);
            std::fs::create_dir_all(library.parent().unwrap()).unwrap();
            std::fs::write(&library, "").unwrap();
            assert_eq!(libraries_under(root.path()), [library]);
        }
    }
}
