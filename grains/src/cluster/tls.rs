//! The certificates by which nodes know each other.

use std::path::Path;
use std::{fmt, fs, io};

use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

use super::limits::CONNECT_TIMEOUT;

/// Mutual TLS between the nodes and clients of a cluster.
///
/// Whoever has a certificate that the authority signed may call every grain, so give each cluster an
/// authority of its own. A node's certificate must be valid for the name `warpgrain`, or for the
/// one given to [`server_name`](Self::server_name), whatever the node's address.
#[derive(Clone)]
#[must_use = "hand it to `Cluster::tls`"]
pub struct Tls {
    authority: Certificate,
    identity: Identity,
    server_name: String,
}

impl Tls {
    /// From the certificates of the authorities to trust, this node's own chain, and its private key.
    /// They are checked when the silo starts.
    pub fn from_pem(
        authority: impl AsRef<[u8]>,
        certificate: impl AsRef<[u8]>,
        key: impl AsRef<[u8]>,
    ) -> Self {
        Self {
            authority: Certificate::from_pem(authority),
            identity: Identity::from_pem(certificate, key),
            server_name: "warpgrain".to_owned(),
        }
    }

    /// As [`from_pem`](Self::from_pem), from three files. An error names its file.
    pub fn from_files(
        authority: impl AsRef<Path>,
        certificate: impl AsRef<Path>,
        key: impl AsRef<Path>,
    ) -> io::Result<Self> {
        let read = |path: &Path| {
            let named =
                |it: io::Error| io::Error::new(it.kind(), format!("{}: {it}", path.display()));
            fs::read(path).map_err(named)
        };
        let (authority, certificate) = (read(authority.as_ref())?, read(certificate.as_ref())?);
        Ok(Self::from_pem(authority, certificate, read(key.as_ref())?))
    }

    /// The name that all nodes' certificates are valid for.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        Self { server_name: name.into(), ..self }
    }

    pub(super) fn for_server(&self) -> ServerTlsConfig {
        let config = ServerTlsConfig::new().identity(self.identity.clone());
        config.client_ca_root(self.authority.clone()).timeout(CONNECT_TIMEOUT)
    }

    pub(super) fn for_client(&self) -> ClientTlsConfig {
        let config = ClientTlsConfig::new().identity(self.identity.clone());
        config.ca_certificate(self.authority.clone()).domain_name(&self.server_name)
    }
}

impl fmt::Debug for Tls {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tls").field("server_name", &self.server_name).finish_non_exhaustive()
    }
}
