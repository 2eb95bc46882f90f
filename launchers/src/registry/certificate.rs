//! The certificate that the proxy shows one sandbox in place of its registries' own.
//!
//! Invariant: the authority is made for one turn and signs once. Its key is dropped here, and the server's key
//! stays in the gateway's memory.

use std::{error::Error, net::IpAddr, sync::Arc};

use rcgen::{
    BasicConstraints, CertificateParams, CidrSubnet, DnType, ExtendedKeyUsagePurpose, GeneralSubtree, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, NameConstraints,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{
        ServerConfig,
        crypto::aws_lc_rs,
        pki_types::{CertificateDer, PrivatePkcs8KeyDer},
    },
};

pub(super) struct Identity {
    /// What the sandbox trusts.
    pub(super) authority: CertificateDer<'static>,
    pub(super) acceptor: TlsAcceptor,
}

impl Identity {
    pub(super) fn new(hosts: Vec<String>) -> Result<Self, Box<dyn Error>> {
        let subtree = |host: &String| match host.parse::<IpAddr>() {
            Ok(address) => GeneralSubtree::IpAddress(CidrSubnet::from_addr_prefix(
                address,
                if address.is_ipv4() { 32 } else { 128 },
            )),
            Err(_) => GeneralSubtree::DnsName(host.clone()),
        };
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "hopgate authority for one sandbox");
        authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        authority.name_constraints = Some(NameConstraints {
            permitted_subtrees: hosts.iter().map(subtree).collect(),
            excluded_subtrees: Vec::new(),
        });

        // Python's strict verification wants the key identifier and the usages.
        let mut server = CertificateParams::new(hosts)?;
        server.distinguished_name.push(DnType::CommonName, "hopgate proxy for package registries");
        server.is_ca = IsCa::ExplicitNoCa;
        server.use_authority_key_identifier_extension = true;
        server.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];

        let (authority_key, server_key) = (KeyPair::generate()?, KeyPair::generate()?);
        let server = server.signed_by(&server_key, &Issuer::from_params(&authority, &authority_key))?;
        let mut config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(
                vec![server.into()],
                PrivatePkcs8KeyDer::from(server_key.serialize_der()).into(),
            )?;
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"http/1.0".to_vec()];
        Ok(Self {
            authority: authority.self_signed(&authority_key)?.into(),
            acceptor: Arc::new(config).into(),
        })
    }
}
