//! Checking the server's certificate, and saying what a refused one lacks.

use std::error::Error as _;
use std::io;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, SignatureScheme};

/// The usual checks, and one more way to pass them. `openssl req -x509` marks a self-signed
/// certificate as an authority's, which webpki takes from no server. Such a one is accepted if
/// `sslrootcert` holds that very certificate.
#[derive(Debug)]
pub struct Verifier {
    pub usual: Arc<WebPkiServerVerifier>,
    pub trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.usual.verify_server_cert(own, chain, name, ocsp, now) {
            // webpki has checked the dates before it comes to this error.
            Err(Error::InvalidCertificate(fault))
                if matches!(detail(&fault), Some(webpki::Error::CaUsedAsEndEntity))
                    && self.trusted.iter().any(|it| it == own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.usual.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}

fn detail(fault: &CertificateError) -> Option<&webpki::Error> {
    let CertificateError::Other(other) = fault else { return None };
    other.0.downcast_ref()
}

/// What to do about a failed handshake. None for any other error.
pub fn advice(error: &tokio_postgres::Error) -> Option<&'static str> {
    use CertificateError::*;
    let error = error.source()?.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref::<Error>()?;
    let Error::InvalidCertificate(fault) = error else {
        return Some(
            "the server's log says why TLS failed; check `sslcert` and the versions of TLS",
        );
    };
    Some(match (fault, detail(fault)) {
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "the server's certificate is of X.509 version 1, so it lacks a subjectAltName; \
            issue it again with one, such as by `-extfile` with `subjectAltName=DNS:HOST`"
        }
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            "the server's certificate is marked as an authority's, as a self-signed one often is; \
            give `sslrootcert` that very certificate, or issue it again with `CA:FALSE`"
        }
        (NotValidForNameContext { presented, .. }, _) if presented.is_empty() => {
            "the server's certificate lacks a subjectAltName, and its common name does not count; \
            issue it again with one, such as by `-addext subjectAltName=DNS:HOST`"
        }
        (NotValidForName | NotValidForNameContext { .. }, _) => {
            "give the URL a host that the certificate names, and the address as `hostaddr` if need be"
        }
        (Expired | ExpiredContext { .. } | Revoked, _) => "renew the server's certificate",
        (NotValidYet | NotValidYetContext { .. }, _) => "check this machine's clock",
        (UnknownIssuer | BadSignature, _) => {
            "give `sslrootcert` the authority that signed the server's certificate, \
            and let the server send any certificates between the two"
        }
        _ => "issue the server's certificate again, for serverAuth and with SHA-256 or better",
    })
}
