//! What a `postgres://` URL says.

use std::net::IpAddr;
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::failure::describe;
use super::limits::{LONGEST_CLUSTER_NAME, POOL_SIZE, POOL_SIZES};
use super::tls::TlsFiles;
use crate::store::StoreError;

pub struct Url {
    pub config: Config,
    pub cluster: String,
    pub pool_size: usize,
    /// None for a connection in the clear.
    pub tls: Option<TlsFiles>,
}

impl Url {
    /// No error repeats the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let wrong = |why: String| StoreError::Misconfigured(format!("its URL {why}"));
        if !["postgres://", "postgresql://"].iter().any(|scheme| url.starts_with(scheme)) {
            return Err(wrong("must look like postgres://USER:PASSWORD@HOST/DATABASE".into()));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if query.contains('@') {
            return Err(wrong("has an @ after a ?; write them as %40 and %3F in values".into()));
        }
        let (mut cluster, mut pool_size) = ("default".to_owned(), POOL_SIZE);
        let (mut files, mut encrypted, mut others) = (TlsFiles::default(), None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_decode_str(value).decode_utf8();
            let value = value.map_err(|_| wrong(format!("has a `{name}` that is not UTF-8")))?;
            match name {
                "cluster" => cluster = value.into(),
                "pool_size" => {
                    let size = value.parse().ok().filter(|size| POOL_SIZES.contains(size));
                    let why = || format!("needs a `pool_size` from 1 to {}", POOL_SIZES.end());
                    pool_size = size.ok_or_else(|| wrong(why()))?;
                }
                "sslmode" => match &*value {
                    "disable" => encrypted = Some(false),
                    "allow" | "prefer" => encrypted = None,
                    "require" | "verify-ca" | "verify-full" => encrypted = Some(true),
                    _ => return Err(wrong("needs an `sslmode` of disable or verify-full".into())),
                },
                "sslrootcert" => files.roots = Some(PathBuf::from(&*value)),
                "sslcert" => files.certificate = Some(PathBuf::from(&*value)),
                "sslkey" => files.key = Some(PathBuf::from(&*value)),
                _ => others.push(pair),
            }
        }
        if !(1..=LONGEST_CLUSTER_NAME).contains(&cluster.len()) || cluster.contains('\0') {
            return Err(wrong(format!("needs a `cluster` of 1 to {LONGEST_CLUSTER_NAME} bytes")));
        }
        let config = format!("{base}?{}", others.join("&")).parse::<Config>();
        let mut config = config.map_err(|error| wrong(format!("is an {}", describe(&error))))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(wrong("names no host".into()));
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let encrypted = encrypted.unwrap_or(files != TlsFiles::default() || !is_local(&config));
        config.ssl_mode(if encrypted { SslMode::Require } else { SslMode::Disable });
        Ok(Self { config, cluster, pool_size, tls: encrypted.then_some(files) })
    }
}

fn is_local(config: &Config) -> bool {
    let local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn only_this_machine_is_reached_in_the_clear_by_default() {
        for (url, encrypted) in [
            ("postgres://u@localhost/d", false),
            ("postgres://u@[::1]:5/d?sslmode=prefer", false),
            ("postgres://u@localhost/d?sslrootcert=ca.pem", true),
            ("postgres://u@localhost/d?hostaddr=192.0.2.1", true),
            ("postgres://u@db.example/d", true),
            ("postgres://u@localhost,db.example/d?sslmode=prefer", true),
            ("postgres://u@db.example/d?sslmode=disable", false),
        ] {
            assert_eq!(Url::parse(url).unwrap().tls.is_some(), encrypted, "{url}");
        }
    }
}
