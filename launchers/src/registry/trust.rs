//! The lists of certificates that a sandbox's tools trust: the gateway's own, and the turn's authority.
//!
//! Most tools take one file in place of their usual list, so each file holds the usual list too.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use base64::{Engine, engine::general_purpose::STANDARD};
use tokio_rustls::rustls::pki_types::{CertificateDer, pem::PemObject};

use crate::sandbox::system;

const SYSTEM_LISTS: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The certificates that the gateway's machine and environment trust. They are read once.
struct Roots {
    all: BTreeSet<Vec<u8>>,
    pem: String,
    /// Those that Node adds to its own.
    node_pem: String,
}

static ROOTS: LazyLock<Roots> = LazyLock::new(|| {
    let named = system::certificates().map(|(_, path)| path);
    let all = BTreeSet::from_iter(
        SYSTEM_LISTS.map(PathBuf::from).into_iter().chain(named).flat_map(|path| read(&path)),
    );
    let node = system::certificates().filter(|(name, _)| *name == "NODE_EXTRA_CA_CERTS");
    Roots {
        pem: all.iter().map(|certificate| pem(certificate)).collect(),
        node_pem: node.flat_map(|(_, path)| read(&path)).map(|certificate| pem(&certificate)).collect(),
        all,
    }
});

/// Certificates only: a file may hold a key as well.
fn read(path: &Path) -> Vec<Vec<u8>> {
    let text = fs::read(path).unwrap_or_default();
    CertificateDer::pem_slice_iter(&text).flatten().map(|certificate| certificate.to_vec()).collect()
}

fn pem(certificate: &[u8]) -> String {
    // 48 bytes make a line of 64 letters.
    let lines = String::from_iter(certificate.chunks(48).map(|line| STANDARD.encode(line) + "\n"));
    format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}

pub(super) fn bundle(authority: &[u8]) -> String {
    pem(authority) + &ROOTS.pem
}

pub(super) fn node_extras(authority: &[u8]) -> String {
    pem(authority) + &ROOTS.node_pem
}

/// A key store in the JKS format, which every Java reads. Its password is the customary `changeit`.
pub(super) fn java_store(authority: &[u8]) -> Vec<u8> {
    const MAGIC_AND_VERSION: [u8; 8] = [0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2];
    const TRUSTED_CERTIFICATE: u32 = 2;
    let length = |length: usize| u32::try_from(length).unwrap_or(u32::MAX).to_be_bytes();
    let text = |text: &str| [&u16::try_from(text.len()).unwrap_or(0).to_be_bytes(), text.as_bytes()].concat();

    let mut store = [MAGIC_AND_VERSION.as_slice(), &length(ROOTS.all.len() + 1)].concat();
    for (number, certificate) in ROOTS.all.iter().map(Vec::as_slice).chain([authority]).enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&number.to_string()));
        let added_at = 0_u64;
        store.extend(added_at.to_be_bytes());
        store.extend(text("X.509"));
        store.extend(length(certificate.len()));
        store.extend_from_slice(certificate);
    }
    let password = Vec::from_iter("changeit".encode_utf16().flat_map(u16::to_be_bytes));
    let seal =
        digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password, b"Mighty Aphrodite".as_slice(), &store].concat());
    store.extend_from_slice(seal.as_ref());
    store
}
