//! What a store's URL or connection string says.

mod defaults;
mod syntax;

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use defaults::Passwords;
use syntax::Parameters;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslNegotiation};

use super::limits::*;
use super::socket::{Host, Keepalive};
use super::tls::TlsSettings;
use crate::store::StoreError;

/// libpq's parameters that have no bearing on this store, whatever their values are.
const WITHOUT_EFFECT: [&str; 10] = [
    "application_name",
    "client_encoding",
    "fallback_application_name",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "load_balance_hosts",
    "max_protocol_version",
    "sslcompression",
    "sslpassword",
];

/// libpq's parameters that ask for what the driver cannot do. To ignore them would be unsafe.
const UNSUPPORTED: [&str; 4] = ["replication", "require_auth", "requirepeer", "sslcrldir"];

pub struct Url {
    pub cluster: String,
    pub pool_size: usize,
    pub hosts: Vec<Host>,
    /// The user, the database and how to log in, which all hosts share.
    pub login: Config,
    pub connect_timeout: Duration,
    pub keepalive: Option<Keepalive>,
    /// None for connections in the clear.
    pub tls: Option<TlsSettings>,
}

impl Url {
    /// No error repeats the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let url = Parameters::parse(url).and_then(Self::of);
        url.map_err(|why| StoreError::Misconfigured(format!("its URL {why}")))
    }

    fn of(mut all: Parameters) -> Result<Self, String> {
        defaults::fill(&mut all)?;
        let cluster = all.take("cluster")?.unwrap_or_else(|| "default".to_owned());
        if cluster.len() > LONGEST_CLUSTER_NAME || cluster.contains('\0') {
            return Err(bad_cluster_name());
        }
        let pool_size = all.take("pool_size")?.map_or(Some(POOL_SIZE), |it| it.parse().ok());
        let pool_size = pool_size.filter(|size| POOL_SIZES.contains(size));
        let pool_size = pool_size
            .ok_or_else(|| format!("needs a `pool_size` from 1 to {}", POOL_SIZES.end()))?;
        let login = login(&mut all)?;
        let hosts = hosts(&mut all, &login)?;
        let tls = tls(&mut all, &login, &hosts)?;
        let connect_timeout = seconds(&mut all, "connect_timeout")?.unwrap_or(CONNECT_TIMEOUT);
        let keepalive = keepalive(&mut all)?;

        let targets = ["primary", "read-write", "any", "prefer-standby"];
        all.take_choice("target_session_attrs", &targets, ", since only a primary is used")?;
        all.take_choice("gssencmode", &["disable", "prefer"], ", since GSSAPI is not supported")?;
        for name in WITHOUT_EFFECT {
            all.take_bytes(name);
        }
        match all.left_over() {
            None => Ok(Self { cluster, pool_size, hosts, login, connect_timeout, keepalive, tls }),
            Some(name) if UNSUPPORTED.contains(&name) => {
                Err(format!("has `{name}`, which is not supported; leave it out"))
            }
            Some(name) => Err(format!("has the unknown option `{name}`")),
        }
    }
}

fn bad_cluster_name() -> String {
    format!("needs a `cluster` of 1 to {LONGEST_CLUSTER_NAME} bytes")
}

fn seconds(all: &mut Parameters, name: &str) -> Result<Option<Duration>, String> {
    Ok(all.take_positive(name)?.map(|count| Duration::from_secs(count.into())))
}

fn login(all: &mut Parameters) -> Result<Config, String> {
    let mut login = Config::new();
    if let Some(user) = all.take("user")? {
        login.user(user);
    }
    if let Some(database) = all.take("dbname")? {
        login.dbname(database);
    }
    if let Some(options) = all.take("options")? {
        login.options(options);
    }
    let binding = all.take_choice("channel_binding", &["disable", "prefer", "require"], "")?;
    login.channel_binding(match binding {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    if all.take_choice("sslnegotiation", &["postgres", "direct"], "")? == Some("direct") {
        login.ssl_negotiation(SslNegotiation::Direct);
    }
    Ok(login)
}

fn hosts(all: &mut Parameters, login: &Config) -> Result<Vec<Host>, String> {
    let (names, addresses) = (all.take_list("host")?, all.take_list("hostaddr")?);
    let ports = all.take_list("port")?;
    let count = names.len().max(addresses.len()).max(1);
    if count > MOST_HOSTS {
        return Err(format!("has {count} hosts; list at most {MOST_HOSTS}"));
    }
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        return Err("needs one `hostaddr` for each host, or none".into());
    }
    if ![0, 1, count].contains(&ports.len()) {
        return Err(format!("has {} ports for {count} host(s)", ports.len()));
    }
    let (password, file) = (all.take_bytes("password"), all.take("passfile")?);
    let passwords = match password {
        Some(_) => Passwords::default(),
        None => Passwords::read(file.as_deref())?,
    };
    let own_name = std::env::var("USER").unwrap_or_default();
    let user = login.get_user().unwrap_or(&own_name);
    let database = login.get_dbname().unwrap_or(user);

    let host = |index: usize| {
        let [name, address, port] =
            [names.get(index), addresses.get(index), ports.get(index).or(ports.first())]
                .map(|entry| entry.map(String::as_str).filter(|entry| !entry.is_empty()));
        let port = port.unwrap_or("5432");
        let listed_as = name.or(address).unwrap_or("localhost");
        Ok(Host {
            name: name.or(address).unwrap_or_else(|| defaults::host()).to_owned(),
            address: (address.map(str::parse::<IpAddr>).transpose())
                .map_err(|_| "has a `hostaddr` that is no IP address")?,
            port: port.parse().map_err(|_| "has a port that is no number below 65536")?,
            password: password
                .clone()
                .or_else(|| passwords.find([listed_as, port, database, user])),
        })
    };
    (0..count).map(host).collect()
}

fn tls(
    all: &mut Parameters,
    login: &Config,
    hosts: &[Host],
) -> Result<Option<TlsSettings>, String> {
    let modes = ["verify-full", "disable", "allow", "prefer", "require", "verify-ca"];
    let mode = all.take_choice("sslmode", &modes, "")?;
    let mut path = |name| all.take(name).map(|path| path.map(PathBuf::from));
    let (roots, revoked) = (path("sslrootcert")?, path("sslcrl")?);
    let (certificate, key) = (path("sslcert")?, path("sslkey")?);
    let is_implied = [&roots, &revoked, &certificate, &key].iter().any(|file| file.is_some())
        || login.get_channel_binding() == ChannelBinding::Require
        || login.get_ssl_negotiation() == SslNegotiation::Direct
        || !hosts.iter().all(Host::is_local);
    let versions = ["TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1"];
    let oldest = all.take_choice("ssl_min_protocol_version", &versions, "")?;
    let newest = all.take_choice("ssl_max_protocol_version", &versions[..2], "")?;
    let settings = TlsSettings {
        roots,
        revoked,
        certificate,
        key,
        allows_1_2: oldest != Some("TLSv1.3"),
        allows_1_3: newest != Some("TLSv1.2"),
        sends_name: all.take_choice("sslsni", &["0", "1"], "")? != Some("0"),
    };
    all.take_choice("sslcertmode", &["allow"], "; `sslcert` decides whether one is sent")?;
    let is_wanted = match mode {
        Some("disable") => false,
        None | Some("allow" | "prefer") => is_implied,
        Some(_) => true,
    };
    Ok((is_wanted && !hosts.iter().all(Host::is_socket)).then_some(settings))
}

fn keepalive(all: &mut Parameters) -> Result<Option<Keepalive>, String> {
    let is_on = !all.has("keepalives") || all.take_positive("keepalives")?.is_some();
    let idle = seconds(all, "keepalives_idle")?.unwrap_or(KEEPALIVE_IDLE);
    let interval = seconds(all, "keepalives_interval")?.unwrap_or(KEEPALIVE_INTERVAL);
    // The second is tokio-postgres's name for it.
    let count = all.take_positive("keepalives_count")?.or(all.take_positive("keepalives_retries")?);
    let unanswered = interval.saturating_mul(count.unwrap_or(KEEPALIVE_COUNT));
    let timeout = all.take_positive("tcp_user_timeout")?.map(|it| Duration::from_millis(it.into()));
    let timeout = timeout.unwrap_or(idle.saturating_add(unanswered));
    Ok(is_on.then_some(Keepalive { idle, interval, timeout }))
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
            ("postgres://u@localhost/d?channel_binding=require", true),
            ("postgres://u@localhost/d?hostaddr=192.0.2.1", true),
            ("postgres://u@db.example/d", true),
            ("postgres://u@localhost,db.example/d?sslmode=prefer", true),
            ("postgres://u@db.example/d?sslmode=disable", false),
            ("host=db.example", true),
        ] {
            assert_eq!(Url::parse(url).unwrap().tls.is_some(), encrypted, "{url}");
        }
    }

    #[test]
    fn a_password_may_hold_what_else_parts_a_url() {
        for (written, meant) in
            [("a/b", &b"a/b"[..]), ("a@b", b"a@b"), ("a:b", b"a:b"), ("%3F%ff", b"?\xff")]
        {
            let url = Url::parse(&format!("postgres://u:{written}@one:7,[::1]/d")).unwrap();
            let hosts = Vec::from_iter(url.hosts.iter().map(|it| (&*it.name, it.port)));
            assert_eq!(hosts, [("one", 7), ("::1", 5432)]);
            assert_eq!(url.hosts[1].password.as_deref(), Some(meant));
            assert_eq!(url.login.get_dbname(), Some("d"));
        }
    }
}
