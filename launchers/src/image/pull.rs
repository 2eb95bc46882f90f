//! Asks a registry for manifests and blobs. oci-client checks each against its digest.

use std::{error::Error, fs::File, io::Seek, path::Path, time::Duration};

use futures::StreamExt;
use oci_client::{
    Client, Reference,
    client::{ClientConfig, ClientProtocol},
    errors::{DigestError, OciDistributionError, OciErrorCode},
    manifest::{self, OciDescriptor, OciManifest},
    secrets::RegistryAuth,
};
use secrecy::ExposeSecret;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{Pull, error::Problem, settings};
use crate::{Credential, text};

const MOST_LAYERS: usize = 256;
const MAX_CONFIG: u64 = 4 << 20;
const CONNECT_WITHIN: Duration = Duration::from_secs(10);
/// For one manifest, and for the next bytes of a layer.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MANIFEST_TYPES: [&str; 4] = [
    manifest::OCI_IMAGE_INDEX_MEDIA_TYPE,
    manifest::OCI_IMAGE_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_LIST_MEDIA_TYPE,
    manifest::IMAGE_MANIFEST_MEDIA_TYPE,
];

/// One platform's image.
pub(super) struct Manifest {
    pub(super) digest: String,
    config: Blob,
    pub(super) layers: Vec<Blob>,
}

/// It has no `urls`: a manifest must not send the gateway to another host.
pub(super) struct Blob {
    digest: String,
    pub(super) size: u64,
}

/// One repository of a registry, with a login that it accepts.
pub(super) struct Registry {
    client: Client,
    name: Reference,
    auth: RegistryAuth,
}

impl Registry {
    /// Finds what the name means now, on this machine's platform.
    pub(super) async fn resolve(pull: &Pull) -> Result<(Self, Manifest), Problem> {
        if !pull.name.is_on_loopback() {
            return Self::sign_in(pull, ClientProtocol::Https).await;
        }
        match Self::sign_in(pull, ClientProtocol::Http).await {
            Err(plain @ Problem::Unreachable(_)) => match Self::sign_in(pull, ClientProtocol::Https).await {
                Err(Problem::Unreachable(why)) if !why.contains("certificate") => Err(plain),
                secure => secure,
            },
            plain => plain,
        }
    }

    async fn sign_in(pull: &Pull, protocol: ClientProtocol) -> Result<(Self, Manifest), Problem> {
        let logins = match &pull.login {
            None => vec![RegistryAuth::Anonymous],
            Some(Credential::Password { username, password }) => {
                vec![RegistryAuth::Basic(username.clone(), password.expose_secret().into())]
            }
            // Some registries take a token as it is, and others only as any user's password.
            Some(Credential::Token(token)) => vec![
                RegistryAuth::Bearer(token.expose_secret().into()),
                RegistryAuth::Basic("token".into(), token.expose_secret().into()),
            ],
        };
        for auth in logins {
            let mut config = ClientConfig {
                protocol: protocol.clone(),
                connect_timeout: Some(CONNECT_WITHIN),
                read_timeout: Some(READ_TIMEOUT),
                user_agent: concat!("hopgate/", env!("CARGO_PKG_VERSION")),
                ..ClientConfig::default()
            };
            if pull.name.is_on_loopback() {
                // A proxy that is used for no host is the only way to turn the system's off.
                config.http_proxy = Some("http://localhost".into());
                config.no_proxy = Some("*,0.0.0.0/0,::/0".into());
            }
            let registry = Self { client: Client::try_from(config)?, name: pull.name.0.clone(), auth };
            match registry.manifest().await {
                Err(Problem::Refused) => {}
                found => return found.map(|manifest| (registry, manifest)),
            }
        }
        Err(Problem::Refused)
    }

    async fn manifest(&self) -> Result<Manifest, Problem> {
        let mut name = self.name.clone();
        // An index may hold one more index.
        for _ in 0..3 {
            let asked = self.client.pull_manifest_raw(&name, &self.auth, &MANIFEST_TYPES);
            let asked = tokio::time::timeout(READ_TIMEOUT, asked).await;
            let (body, digest) = asked.map_err(|_| Problem::Unreachable("timed out".into()))??;
            let index = match serde_json::from_slice(&body) {
                Ok(OciManifest::ImageIndex(index)) => index,
                Ok(OciManifest::Image(image)) if image.layers.len() > MOST_LAYERS => {
                    return Err(Problem::Malformed(format!("it has more than {MOST_LAYERS} layers")));
                }
                Ok(OciManifest::Image(image)) => {
                    let layers = image.layers.iter().map(Blob::new).collect::<Result<_, _>>()?;
                    return Ok(Manifest { digest, config: Blob::new(&image.config)?, layers });
                }
                Err(_) => break,
            };
            let platforms: Vec<_> = (index.manifests.iter())
                .map(|entry| entry.platform.as_ref().map(|it| format!("{}/{}", it.os, it.architecture)))
                .collect();
            let wanted = Some(settings::platform());
            let place =
                [&wanted, &None].into_iter().find_map(|it| platforms.iter().position(|other| other == it));
            let Some(entry) = place.and_then(|place| index.manifests.get(place)) else {
                let offered: Vec<_> =
                    platforms.into_iter().flatten().filter(|it| !it.contains("unknown")).collect();
                return Err(settings::wrong_platform(&offered.join(", ")));
            };
            name = name.clone_with_digest(checked(&entry.digest)?);
        }
        Err(Problem::Malformed("its manifest is not one of an OCI or Docker image".into()))
    }

    pub(super) async fn config(&self, manifest: &Manifest) -> Result<Vec<u8>, Problem> {
        if manifest.config.size > MAX_CONFIG {
            return Err(Problem::Malformed("its config is over 4 MiB".into()));
        }
        let mut bytes = Vec::new();
        self.copy(&manifest.config, &mut bytes).await?;
        Ok(bytes)
    }

    /// The layer, in a file with no name. Nothing reads it before all of it has passed its digest.
    pub(super) async fn layer(&self, blob: &Blob, folder: &Path) -> Result<File, Problem> {
        let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(folder)?);
        self.copy(blob, &mut file).await?;
        let mut file = file.into_std().await;
        file.rewind()?;
        Ok(file)
    }

    async fn copy(&self, blob: &Blob, out: &mut (impl AsyncWrite + Unpin)) -> Result<(), Problem> {
        let mut stream = self.client.pull_blob_stream(&self.name, blob.digest.as_str()).await?;
        let mut left = blob.size;
        while let Some(bytes) = stream.next().await {
            let bytes = bytes.map_err(|error| match error.get_ref() {
                Some(cause) if cause.is::<DigestError>() => Problem::Digest,
                _ => unreachable(&error),
            })?;
            left = left.checked_sub(bytes.len() as u64).ok_or(Problem::Digest)?;
            out.write_all(&bytes).await?;
        }
        Ok(out.flush().await?)
    }
}

impl Blob {
    fn new(descriptor: &OciDescriptor) -> Result<Self, Problem> {
        let size = descriptor.size.try_into().unwrap_or_default();
        Ok(Self { digest: checked(&descriptor.digest)?, size })
    }
}

/// A digest becomes part of a URL.
fn checked(digest: &str) -> Result<String, Problem> {
    match digest.split_once(':') {
        Some(("sha256" | "sha384" | "sha512", sum)) if hex::decode(sum).is_ok() => Ok(digest.to_owned()),
        _ => Err(Problem::Malformed("its manifest has a digest that is not SHA-2".into())),
    }
}

/// Only the innermost cause, since the outer ones quote URLs, which may be signed.
fn unreachable(error: &(dyn Error + 'static)) -> Problem {
    let innermost = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    Problem::Unreachable(text::one_line(&innermost.to_string()))
}

/// A registry's own words are left out: they could repeat the login.
impl From<OciDistributionError> for Problem {
    fn from(error: OciDistributionError) -> Self {
        use OciDistributionError as Oci;
        #[expect(
            clippy::wildcard_enum_match_arm,
            reason = "the library's other errors all mean a malformed answer"
        )]
        match error {
            Oci::DigestError(_) => Self::Digest,
            Oci::AuthenticationFailure(_)
            | Oci::UnauthorizedError { .. }
            | Oci::ServerError { code: 403, .. } => Self::Refused,
            Oci::ImageManifestNotFoundError(_) | Oci::ServerError { code: 404, .. } => Self::Missing,
            Oci::ServerError { code, .. } => Self::Unreachable(format!("HTTP {code}")),
            Oci::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
                Some(OciErrorCode::Denied | OciErrorCode::Unauthorized) => Self::Refused,
                Some(OciErrorCode::Toomanyrequests) => Self::Unreachable("too many requests".into()),
                _ => Self::Missing,
            },
            Oci::RequestError(error) => unreachable(&error.without_url()),
            _ => Self::Unreachable("its answer is not a registry's".into()),
        }
    }
}
