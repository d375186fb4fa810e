//! Compiled code on disk.
//!
//! An entry is named by the SHA-256 of all that went into it. It holds a SHA-256 of that name and
//! of the rest, then one line of symbols, then the cubin. An entry that fails the check is treated
//! as absent, and so rebuilt.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::library::Input;
use super::{Cubin, search};

/// Names the cache's folder, or is `off`.
const FOLDER: &str = "WARPGRAIN_CACHE_DIR";

const FORMAT: &str = "warpgrain cubin 1";
const EXTENSION: &str = "wgcubin";

/// Past this many bytes, the entries that were used longest ago are deleted.
const CAPACITY: u64 = 256 << 20;

/// The place of one compilation's result.
pub(super) struct Entry {
    folder: PathBuf,
    key: String,
}

impl Entry {
    /// None if the cache is off, or the result depends on files that may change unseen.
    pub(super) fn for_input(compiler: &str, input: &Input<'_>) -> Option<Self> {
        let folder = match search::variable(FOLDER) {
            Some(folder) if folder == Path::new("off") => return None,
            Some(folder) => folder,
            None => search::cache_home()?.join("kernels"),
        };
        is_self_contained(input).then(|| Self { folder, key: key(compiler, input) })
    }

    pub(super) fn read(&self) -> Option<Cubin> {
        let bytes = std::fs::read(self.path()).ok()?;
        let cubin = self.parse(&bytes);
        if cubin.is_none() {
            tracing::warn!(path = %self.path().display(), "rebuilding a damaged cache entry");
        } else if let Ok(file) = std::fs::File::open(self.path()) {
            let _ = file.set_modified(SystemTime::now());
        }
        cubin
    }

    /// Replaces the entry in one step, so that other processes read it whole or not at all.
    pub(super) fn write(&self, cubin: &Cubin) -> io::Result<()> {
        let body = [cubin.symbols.join(" ").as_bytes(), b"\n", &cubin.image].concat();
        std::fs::create_dir_all(&self.folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&self.checksum(&body))?;
        file.write_all(&body)?;
        file.persist(self.path())?;
        prune(&self.folder, CAPACITY)
    }

    fn parse(&self, bytes: &[u8]) -> Option<Cubin> {
        let (checksum, body) = bytes.split_first_chunk()?;
        (*checksum == self.checksum(body)).then_some(())?;
        let (symbols, image) = body.split_at(body.iter().position(|&byte| byte == b'\n')?);
        let symbols = str::from_utf8(symbols).ok()?.split_whitespace().map(Into::into).collect();
        Some(Cubin { image: image[1..].to_vec(), symbols })
    }

    fn checksum(&self, body: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.key).chain_update(body).finalize().into()
    }

    fn path(&self) -> PathBuf {
        self.folder.join(&self.key).with_extension(EXTENSION)
    }
}

fn key(compiler: &str, input: &Input<'_>) -> String {
    let Input { file, text, headers, options, names } = input;
    let all = format!("{:?}", (FORMAT, compiler, file, text, headers, options, names));
    Sha256::digest(all).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Whether no `#include` can read a file. Without options NVRTC looks for a `<name>` in no folder,
/// so any such line that names no given header is one that it skips.
fn is_self_contained(input: &Input<'_>) -> bool {
    let texts = input.headers.iter().map(|header| header.1.as_str()).chain([input.text]);
    let mut included = texts.flat_map(str::lines).filter_map(|line| {
        let rest = line.trim_start().strip_prefix('#')?.trim_start().strip_prefix("include")?;
        let name = rest.split(['"', '<', '>']).nth(1);
        let is_inert = rest.trim_start().starts_with('<') && !rest.contains('/');
        (!is_inert).then_some(name)
    });
    let reads_files = |option: &String| option.contains("-include") || option.starts_with("-I");
    !input.options.iter().any(reads_files)
        && included.all(|name| input.headers.iter().any(|header| Some(&*header.0) == name))
}

fn prune(folder: &Path, capacity: u64) -> io::Result<()> {
    let mut entries: Vec<_> = folder
        .read_dir()?
        .flatten()
        .filter(|entry| entry.path().extension().is_some_and(|it| it == EXTENSION))
        .filter_map(|entry| {
            let file = entry.metadata().ok()?;
            Some((file.modified().ok()?, file.len(), entry.path()))
        })
        .collect();
    entries.sort();
    let mut kept = 0;
    for (_, bytes, path) in entries.iter().rev() {
        kept += bytes;
        if kept > capacity {
            std::fs::remove_file(path)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const INPUT: Input<'_> =
        Input { file: "a.cu", text: "x", headers: &[], options: &[], names: &[] };

    fn cubin() -> Cubin {
        Cubin { image: b"\x7fELF\n\0 code".to_vec(), symbols: vec!["_Z1a".into(), "b".into()] }
    }

    #[test]
    fn any_damage_makes_an_entry_absent() {
        let folder = tempfile::tempdir().unwrap();
        let entry = Entry { folder: folder.path().into(), key: key("13.0", &INPUT) };
        entry.write(&cubin()).unwrap();
        assert_eq!(entry.read(), Some(cubin()));
        let whole = std::fs::read(entry.path()).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            assert_eq!(entry.parse(&flipped), None);
            assert_eq!(entry.parse(&whole[..at]), None);
        }
        let other = Entry { folder: folder.path().into(), key: key("12.9", &INPUT) };
        assert_eq!(other.parse(&whole), None);
    }

    #[test]
    fn every_input_is_in_the_key() {
        let (list, headers) = (["y".to_owned()], [("y".to_owned(), String::new())]);
        let keys = std::collections::HashSet::from([
            key("13.0", &INPUT),
            key("12.9", &INPUT),
            key("13.0", &Input { text: "y", ..INPUT }),
            key("13.0", &Input { headers: &headers, ..INPUT }),
            key("13.0", &Input { options: &list, ..INPUT }),
            key("13.0", &Input { names: &list, ..INPUT }),
        ]);
        assert_eq!(keys.len(), 6);
    }

    #[test]
    fn source_that_reads_files_is_not_cached() {
        let headers = [("a.cuh".to_owned(), String::new())];
        let cached = |text| is_self_contained(&Input { text, headers: &headers, ..INPUT });
        assert!(cached("#include \"a.cuh\"\n #include <a.cuh>"));
        assert!(cached("#ifndef __CUDACC_RTC__\n#include <math.h>\n#endif"));
        assert!(!cached(" # include \"b.cuh\""));
        assert!(!cached("#include </b.cuh>"));
        assert!(!cached("#include CHOSEN"));
    }

    #[test]
    fn pruning_keeps_the_newest_entries_and_other_files() {
        let folder = tempfile::tempdir().unwrap();
        for (age, name) in ["new.wgcubin", "old.wgcubin", "notes.txt"].into_iter().enumerate() {
            let file = std::fs::File::create(folder.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::now() - std::time::Duration::from_secs(age as u64 * 60))
                .unwrap();
        }
        prune(folder.path(), 15).unwrap();
        let exists = |name| folder.path().join(name).exists();
        assert!(exists("new.wgcubin") && !exists("old.wgcubin") && exists("notes.txt"));
    }
}
