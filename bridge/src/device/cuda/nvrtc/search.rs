//! Where NVRTC may be installed.

use std::collections::HashSet;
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

/// Where Python and conda are usually installed.
const AT_HOME: &[&str] = &[
    ".local",
    ".pyenv",
    ".conda",
    "miniforge3",
    "miniconda3",
    "anaconda3",
    "micromamba",
    ".local/share/mamba",
];
const ON_THE_SYSTEM: &[&str] =
    &["/usr/local/cuda", "/opt/cuda", "/opt/conda", "/usr/local", "/usr"];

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
    // The Python or toolkit that the user's shell runs, whatever installed it.
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let on_path = on_path.filter_map(|folder| Some(folder.parent()?.to_owned()));
    let usual = AT_HOME.iter().filter_map(|folder| at_home(folder));
    let usual = usual.chain(variable("MAMBA_ROOT_PREFIX")).chain(variable("PYENV_ROOT"));
    let usual = usual.chain(ON_THE_SYSTEM.iter().map(PathBuf::from));
    let usual = on_path.chain(usual.flat_map(with_environments));

    let mut found: Vec<_> =
        chosen_by_user.iter().flatten().flat_map(|root| libraries_under(root)).collect();
    found.extend(NAMES.iter().map(PathBuf::from));
    found.extend(usual.flat_map(|root| libraries_under(&root)));
    let mut seen = HashSet::new();
    found.retain(|path| seen.insert(path.clone()));
    found
}

/// A folder, and the environments of conda's or versions of pyenv's in it.
fn with_environments(root: PathBuf) -> Vec<PathBuf> {
    let inside = ["envs", "versions"].map(|folder| entries(&root.join(folder), |_| true));
    [vec![root], inside.concat()].concat()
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
