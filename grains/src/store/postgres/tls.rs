//! TLS to the database. The server's certificate and name are always verified.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::certificate::Verifier;
use crate::store::StoreError;

pub struct TlsSettings {
    /// None, or `system`, for the system's authorities.
    pub roots: Option<PathBuf>,
    /// Lists of revoked certificates.
    pub revoked: Option<PathBuf>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub allows_1_2: bool,
    pub allows_1_3: bool,
    /// Whether the handshake names the host (SNI).
    pub sends_name: bool,
}

impl TlsSettings {
    pub fn connector(&self) -> Result<MakeRustlsConnect, StoreError> {
        // The provider with post-quantum key exchange would be a second C library beside ring.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let login = self.login(&provider)?;
        let versions = [(&TLS13, self.allows_1_3), (&TLS12, self.allows_1_2)].into_iter();
        let versions = Vec::from_iter(versions.filter_map(|(it, allowed)| allowed.then_some(it)));
        let config = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&versions)
            .map_err(|error| StoreError::Misconfigured(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self.verifier(provider)?));
        let mut config = match login {
            Some(login) => {
                config.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(login)))
            }
            None => config.with_no_client_auth(),
        };
        config.enable_sni = self.sends_name;
        // `sslnegotiation=direct` needs this.
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(MakeRustlsConnect::new(config))
    }

    fn verifier(&self, provider: Arc<CryptoProvider>) -> Result<Verifier, StoreError> {
        let (mut roots, mut trusted) = (RootCertStore::empty(), Vec::new());
        match self.roots.as_deref().filter(|path| *path != Path::new("system")) {
            None => {
                _ = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs)
            }
            Some(path) => {
                trusted = read_all(path)?;
                for certificate in trusted.iter().cloned() {
                    roots.add(certificate).map_err(|error| unusable(path, error))?;
                }
            }
        }
        if roots.is_empty() {
            let why = "this system has no authorities; name the server's with `sslrootcert`";
            return Err(StoreError::Misconfigured(why.into()));
        }
        let revoked = self.revoked.as_deref().map(read_all).transpose()?.unwrap_or_default();
        let usual = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider);
        let usual = usual.with_crls(revoked).build();
        let usual =
            usual.map_err(|why| StoreError::Misconfigured(format!("its `sslcrl`: {why}")))?;
        Ok(Verifier { usual, trusted })
    }

    fn login(&self, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, StoreError> {
        let (certificate, path) = match (&self.certificate, &self.key) {
            (None, None) => return Ok(None),
            (Some(certificate), Some(key)) => (certificate, key),
            _ => {
                let why = "its URL needs both `sslcert` and `sslkey`, or neither";
                return Err(StoreError::Misconfigured(why.into()));
            }
        };
        let key = PrivateKeyDer::from_pem_file(path).map_err(|why| {
            unusable(path, format!("{why}; it needs a key that is not encrypted"))
        })?;
        let key = provider.key_provider.load_private_key(key).map_err(|why| unusable(path, why))?;
        let login = CertifiedKey::new(read_all(certificate)?, key);
        // Other errors are for the server to judge: it takes version 1, which webpki cannot read.
        if login.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
            return Err(unusable(path, "it is not the key of `sslcert`"));
        }
        Ok(Some(login))
    }
}

fn read_all<T: PemObject>(path: &Path) -> Result<Vec<T>, StoreError> {
    let all: Result<Vec<_>, _> = T::pem_file_iter(path).and_then(Iterator::collect);
    let all = all.map_err(|error| unusable(path, error))?;
    if all.is_empty() { Err(unusable(path, "it holds nothing of the kind")) } else { Ok(all) }
}

fn unusable(path: &Path, why: impl Display) -> StoreError {
    StoreError::Misconfigured(format!("{} is not a usable PEM file: {why}", path.display()))
}
