//! An authority and a certificate from it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

/// PEM files for mutual TLS. The authority's own key is forgotten, so it signs nothing else.
#[derive(Clone, Debug)]
pub struct Certificates {
    /// The authority's certificate.
    pub ca: PathBuf,
    /// The certificate that it signed.
    pub certificate: PathBuf,
    /// That certificate's private key.
    pub key: PathBuf,
}

impl Certificates {
    /// Writes new ones for the host `name` into `directory`, which only its owner should read.
    pub fn create(directory: &Path, name: &str) -> Result<Self> {
        let mut authority = CertificateParams::default();
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.distinguished_name.push(DnType::CommonName, "a throw-away authority");
        let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
        let mut subject = CertificateParams::new([name.to_owned()])?;
        subject.distinguished_name.push(DnType::CommonName, name);
        let key = KeyPair::generate()?;
        let write = |file: &str, pem: String| {
            let path = directory.join(file);
            std::fs::write(&path, pem).map(|()| path)
        };
        Ok(Self {
            ca: write("ca.pem", authority.pem())?,
            certificate: write("certificate.pem", subject.signed_by(&key, &authority)?.pem())?,
            key: write("key.pem", key.serialize_pem())?,
        })
    }
}
