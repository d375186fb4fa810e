//! A PostgreSQL server of one's own.

use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Names the folder of `initdb` and `pg_ctl`.
const PROGRAMS: &str = "WARPGRAIN_POSTGRES_BIN";

/// The user and group `nobody`. PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

/// Waits for the end of its input, which comes however this process ends.
const CLEAN_UP: &str = r#"read -r _; "$0" stop -D "$1/data" -m immediate; rm -rf "$1""#;

/// A server on loopback, in a temporary directory. Both go when this is dropped, or when the
/// process ends, even by a signal. The methods block.
#[derive(Debug)]
pub struct Postgres {
    site: Site,
    port: u16,
    password: String,
    cleaner: Child,
}

#[derive(Debug)]
struct Site {
    programs: PathBuf,
    directory: PathBuf,
    as_nobody: bool,
}

impl Postgres {
    /// Creates a database and starts its server. The programs are looked for where
    /// `WARPGRAIN_POSTGRES_BIN` says, or else on the `PATH` and in Debian's folders.
    pub fn start() -> Result<Self> {
        let mut secret = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut secret)?;
        let server = Self::empty(format!("{:032x}", u128::from_le_bytes(secret)))?;
        server.put("password", server.password.as_bytes())?;
        let create = "-D data -U warpgrain -A md5 --pwfile password -E UTF8 --no-locale --no-sync";
        server.site.run("initdb", create.split(' '))?;
        server.configure(include_str!("postgres.conf"))?;
        server.listen()
    }

    /// Starts a copy of this server that follows it, asynchronously, as a hot standby.
    pub fn standby(&self) -> Result<Self> {
        let standby = Self::empty(self.password.clone())?;
        let login = format!("*:*:*:warpgrain:{}", self.password);
        let login = standby.put("password", login.as_bytes())?;
        let source = format!(
            "host=127.0.0.1 port={} user=warpgrain passfile='{}'",
            self.port,
            login.display()
        );
        let copy =
            ["-D", "data", "-R", "--checkpoint=fast", "--no-sync", "--no-manifest", "-d", &source];
        standby.site.run("pg_basebackup", copy)?;
        standby.listen()
    }

    /// Makes a standby a primary, and waits until it takes writes.
    pub fn promote(&self) -> Result<()> {
        self.site.run("pg_ctl", ["promote", "-D", "data", "-w"])
    }

    /// A directory without a database yet, and its cleaner.
    fn empty(password: String) -> Result<Self> {
        let programs = programs()?;
        let mut directory = tempfile::Builder::new();
        directory.prefix("warpgrain-postgres-").permissions(Permissions::from_mode(0o700));
        let directory = directory.tempdir()?;
        let as_nobody = directory.path().metadata()?.uid() == 0;
        let site = Site { programs, directory: directory.path().into(), as_nobody };
        site.hand_over(&site.directory)?;
        let mut cleaner = site.command(Path::new("sh"));
        cleaner.args(["-c", CLEAN_UP]).arg(site.programs.join("pg_ctl")).arg(&site.directory);
        let cleaner = cleaner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let cleaner = cleaner.spawn().context("cannot start a shell in the temporary directory")?;
        _ = directory.keep();
        Ok(Self { site, port: 0, password, cleaner })
    }

    /// Starts the server on a free port.
    fn listen(mut self) -> Result<Self> {
        // Another process can take a port between its choice and its use.
        for tries_left in (0..3).rev() {
            self.port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
            self.configure(&format!("port = {}", self.port))?;
            match self.resume() {
                Ok(()) => break,
                Err(error) if tries_left == 0 => return Err(error),
                Err(_) => {}
            }
        }
        Ok(self)
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        ([127, 0, 0, 1], self.port).into()
    }

    /// The URL of its database, without parameters.
    pub fn url(&self) -> String {
        format!("postgres://warpgrain:{}@{}/postgres", self.password, self.address())
    }

    /// The password in that URL.
    pub fn password(&self) -> &str {
        &self.password
    }

    /// A private place for files that are to go with the server.
    pub fn directory(&self) -> &Path {
        &self.site.directory
    }

    /// Stops the server as a crash would: it recovers from its log when it resumes.
    pub fn crash(&self) -> Result<()> {
        self.site.run("pg_ctl", ["stop", "-D", "data", "-m", "immediate"])
    }

    /// Starts the server again, and waits until it takes connections.
    pub fn resume(&self) -> Result<()> {
        let log = || fs::read_to_string(self.site.directory.join("log")).unwrap_or_default();
        let started = self.site.run("pg_ctl", ["start", "-D", "data", "-l", "log", "-w"]);
        started.with_context(|| format!("PostgreSQL did not start, and logged:\n{}", log()))
    }

    /// Adds lines to `postgresql.conf`, for the next start.
    pub fn configure(&self, lines: &str) -> Result<()> {
        let path = self.site.directory.join("data/postgresql.conf");
        Ok(writeln!(File::options().append(true).open(path)?, "{lines}")?)
    }

    /// Writes a file that only the server can read, and gives its path.
    pub fn put(&self, name: &str, contents: &[u8]) -> Result<PathBuf> {
        let path = self.site.directory.join(name);
        fs::write(&path, contents)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        self.site.hand_over(&path)?;
        Ok(path)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // This closes the cleaner's input first.
        _ = self.cleaner.wait();
        // `nobody` can empty the directory, but may not be allowed to remove it.
        _ = fs::remove_dir(&self.site.directory);
    }
}

impl Site {
    fn hand_over(&self, path: &Path) -> Result<()> {
        let owner = self.as_nobody.then_some(NOBODY);
        Ok(chown(path, owner, owner)?)
    }

    /// In a process group of its own, so that Ctrl-C leaves the database to those who still save.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.directory).process_group(0).env("LC_ALL", "C");
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn run<'a>(&self, program: &str, arguments: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let path = self.programs.join(program);
        let output = self.command(&path).args(arguments).output();
        let user = if self.as_nobody { " as the user nobody" } else { "" };
        let output = output.with_context(|| format!("cannot run {}{user}", path.display()))?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{program} failed: {}", said.trim());
        Ok(())
    }
}

fn programs() -> Result<PathBuf> {
    let has_them =
        |folder: &PathBuf| ["initdb", "pg_ctl"].iter().all(|it| folder.join(it).is_file());
    let found = match std::env::var_os(PROGRAMS) {
        Some(folder) => Some(PathBuf::from(folder)).filter(has_them),
        None => {
            let path = std::env::var_os("PATH").unwrap_or_default();
            let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
            let mut debian: Vec<PathBuf> = versions.map(|it| it.path().join("bin")).collect();
            debian.sort();
            std::env::split_paths(&path).chain(debian.into_iter().rev()).find(has_them)
        }
    };
    let found = found.with_context(|| {
        format!("PostgreSQL's initdb and pg_ctl are not found; install its server, or set {PROGRAMS} to their folder")
    })?;
    // The `PATH` may have links to only some of the programs.
    let initdb = fs::canonicalize(found.join("initdb"))?;
    let real = initdb.parent().map(PathBuf::from).filter(has_them);
    Ok(std::path::absolute(real.unwrap_or(found))?)
}
