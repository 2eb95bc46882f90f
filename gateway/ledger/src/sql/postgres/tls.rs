//! Decides whether a PostgreSQL server's certificate is the right one.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use crate::error::{Error, Result};

/// Who may vouch for the server.
#[derive(Debug, PartialEq)]
pub(super) enum Trust {
    /// TLS is off.
    Nobody,
    /// The host's authorities. They sign for anyone, so the server's name is always checked.
    System,
    /// The certificates in `sslrootcert`.
    File { path: PathBuf, checks_name: bool },
}

impl Trust {
    pub(super) fn client(&self) -> Result<ClientConfig> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let algorithms = provider.signature_verification_algorithms;
        let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| Error::Database(error.to_string()))?;
        let mut roots = RootCertStore::empty();
        let builder = match self {
            Self::Nobody => builder.with_root_certificates(roots),
            Self::System => {
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                builder.with_root_certificates(roots)
            }
            Self::File { path, checks_name } => {
                let listed = read(path)?;
                roots.add_parsable_certificates(listed.iter().cloned());
                let verifier = PrivateAuthority { roots, listed, checks_name: *checks_name, algorithms };
                builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
            }
        };
        Ok(builder.with_no_client_auth())
    }
}

fn read(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let cause = match CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(certificates) if !certificates.is_empty() => return Ok(certificates),
        Ok(_) => "it holds no certificate".to_owned(),
        Err(error) => error.to_string(),
    };
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    Err(Error::AddressOption(format!(
        "cannot read {}: {cause}; `sslrootcert` names the authority's PEM file",
        path.display()
    )))
}

/// Checks as libpq does. Rustls's own verifier always checks the name, and takes no authority as a server.
#[derive(Debug)]
struct PrivateAuthority {
    roots: RootCertStore,
    listed: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PrivateAuthority {
    fn verify_server_cert(
        &self,
        offered: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (parsed, algorithms) = (ParsedCertificate::try_from(offered)?, self.algorithms.all);
        match verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, algorithms)
        {
            // A self-signed certificate as PostgreSQL's manual makes it is an authority too. Its dates have passed
            // their check by now.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.listed.iter().any(|listed| listed == offered) => {}
            chain => chain?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
