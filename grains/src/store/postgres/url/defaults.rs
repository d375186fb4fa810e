//! What libpq's files and variables add to a URL.

use std::env;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::syntax::Parameters;
use crate::limits::LARGEST_CONFIG;

/// Adds a service's parameters, and then the environment's.
///
/// A URL that names its host means one database wherever it is used: no variable that was set for
/// psql leads it to another port or database, where every grain would read as new.
pub fn fill(all: &mut Parameters) -> Result<(), String> {
    if let Some(service) = all.take("service")? {
        add_service(all, &service)?;
    }
    let mut variables = vec![("password", "PGPASSWORD"), ("passfile", "PGPASSFILE")];
    if !all.has("host") && !all.has("hostaddr") {
        variables.extend([("host", "PGHOST"), ("port", "PGPORT")]);
        variables.extend([("user", "PGUSER"), ("dbname", "PGDATABASE")]);
    }
    for (name, variable) in variables {
        all.default_to(name, &env::var(variable).unwrap_or_default());
    }
    Ok(())
}

/// The folder of the server's socket: that of Linux distributions, or else PostgreSQL's own.
pub fn host() -> &'static str {
    let folders = ["/var/run/postgresql", "/tmp"].into_iter().filter(|_| cfg!(unix));
    folders.into_iter().find(|it| Path::new(it).is_dir()).unwrap_or("localhost")
}

fn add_service(all: &mut Parameters, service: &str) -> Result<(), String> {
    let path = env::var_os("PGSERVICEFILE").map_or_else(|| in_home(".pg_service.conf"), Into::into);
    let missing = |why: &dyn std::fmt::Display| {
        format!("names the service `{service}`, but {}: {why}", path.display())
    };
    let text = read(&path).map_err(|error| missing(&error))?;
    let mut lines = text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'));
    let heading = format!("[{service}]");
    lines.find(|line| *line == heading).ok_or_else(|| missing(&"it has no such section"))?;
    for line in lines.take_while(|line| !line.starts_with('[')) {
        let (name, value) = line.split_once('=').ok_or_else(|| missing(&"a line has no ="))?;
        all.default_to(name.trim_end(), value.trim_start());
    }
    Ok(())
}

/// The lines `HOST:PORT:DATABASE:USER:PASSWORD` of a password file.
#[derive(Default)]
pub struct Passwords(Vec<Vec<String>>);

impl Passwords {
    /// Reads the named file, or `~/.pgpass`. Neither need exist.
    pub fn read(named: Option<&str>) -> Result<Self, String> {
        let path = named.map_or_else(|| in_home(".pgpass"), PathBuf::from);
        let text = match read(&path) {
            Err(error) if named.is_some() && error.kind() != io::ErrorKind::NotFound => {
                return Err(format!("has the password file {}: {error}", path.display()));
            }
            text => text.unwrap_or_default(),
        };
        Ok(Self(text.lines().filter(|line| !line.starts_with('#')).map(fields).collect()))
    }

    /// The first whose four fields are these, or `*`.
    pub fn find(&self, wanted: [&str; 4]) -> Option<Vec<u8>> {
        let fits = |line: &&Vec<String>| {
            line.len() > 4 && line.iter().zip(wanted).all(|(own, it)| own == "*" || own == it)
        };
        self.0.iter().find(fits).map(|line| line[4].clone().into())
    }
}

/// Splits at colons. A backslash escapes a colon, or itself.
fn fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut line) = (Vec::new(), String::new(), line.chars());
    while let Some(next) = line.next() {
        match next {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(line.next()),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

fn in_home(name: &str) -> PathBuf {
    env::home_dir().unwrap_or_default().join(name)
}

fn read(path: &Path) -> io::Result<String> {
    let mut text = String::new();
    match File::open(path)?.take(LARGEST_CONFIG + 1).read_to_string(&mut text)? as u64 {
        ..=LARGEST_CONFIG => Ok(text),
        _ => Err(io::Error::other("it is over 1 MiB")),
    }
}
