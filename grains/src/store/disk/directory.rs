//! A store's directory and file: which names are taken for one, and making them.

use std::fs::{DirBuilder, File};
use std::io;
use std::path::Path;

/// Whether this is rather a URL or a connection string, which may hold a password. Its first
/// component decides, so `./` before any name makes it a path.
pub fn names_a_database(text: &str) -> bool {
    let first = text.split(['/', '\\']).next().unwrap_or(text);
    // One letter before a colon is a drive.
    let scheme = first.split_once(':').map(|(scheme, _)| scheme).filter(|it| it.len() > 1);
    let is_login = |scheme: &str| scheme.starts_with("postgres") || text.contains('@');
    first.contains('=') || scheme.is_some_and(|it| is_login(it) || text.contains("://"))
}

/// Makes whatever is missing of the path, for its owner alone. A new file appears only once `fill` has written it.
/// Its contents outlast a loss of power only once the entries that lead to it do, so the directories are synced.
pub fn create<E: From<io::Error>>(
    file: &Path,
    fill: impl FnOnce(&Path) -> Result<(), E>,
) -> Result<(), E> {
    let file = std::path::absolute(file)?;
    let directories = Vec::from_iter(file.ancestors().skip(1));
    let missing = directories.iter().take_while(|it| !it.exists()).count();
    let mut directory = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut directory, 0o700);
    directory.recursive(true).create(directories[0])?;
    if !file.exists() {
        let partial = tempfile::NamedTempFile::with_prefix_in("partial-", directories[0])?;
        fill(partial.path())?;
        partial.as_file().sync_all()?;
        // Another process may have made it meanwhile.
        if let Err(refusal) = partial.persist_noclobber(&file)
            && refusal.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(refusal.error.into());
        }
    }
    Ok(directories.into_iter().take(missing + 1).try_for_each(sync)?)
}

fn sync(directory: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(directory).and_then(|it| it.sync_all()) {
        // Windows and some file systems sync no directory, and a parent may not be readable.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}
