//! A real registry of container images on loopback, and images made of this machine's files.

use std::{fs, process::Stdio};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    process::Child,
};

use super::{Forge, Output, free_port, http, tools, until};

/// This machine's.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };
const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";

/// Busybox, and a C library that would stop any of the host's programs that loaded it.
const BUSYBOX: &str = r#"
mkdir -p usr/bin usr/lib etc home/builder; ln -s usr/bin bin; ln -s /usr/lib lib; ln -s usr/lib lib64
cp "$busybox" usr/bin/busybox
for name in $("$busybox" --list); do [ -e "usr/bin/$name" ] || ln -s busybox "usr/bin/$name"; done
for name in ld-linux-x86-64.so.2 ld-linux-aarch64.so.1 libc.so.6 libm.so.6 libstdc++.so.6; do
    echo "the image's own" >"usr/lib/$name"
done
echo 'echo musl libc' >usr/bin/ldd
echo 'builder:x:500:500::/home/builder:/bin/sh' >etc/passwd
"#;

/// `crane registry serve`, which stops when dropped, or Gitea's.
pub struct ImageRegistry {
    /// `127.0.0.1:PORT`.
    pub host: String,
    token: Option<&'static str>,
    _process: Option<Child>,
}

impl ImageRegistry {
    pub async fn start() -> Self {
        let host = format!("127.0.0.1:{}", free_port());
        let mut command = tools::command(tools::installed("bin/crane"));
        command.args(["registry", "serve", "--address", &host]);
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        until("the registry to listen", async || {
            http().get(format!("http://{host}/v2/")).send().await.is_ok()
        })
        .await;
        Self { host, token: None, _process: Some(process) }
    }

    /// Pushes as alice.
    pub fn of(forge: &Forge) -> Self {
        let host = forge.url.trim_start_matches("http://").to_owned();
        Self { host, token: Some(forge.token("alice")), _process: None }
    }

    /// Another `127.0.0.1:PORT` for this registry, where each byte 1 of an answer arrives as 2.
    pub async fn damaging_relay(&self) -> String {
        let (listener, host) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), self.host.clone());
        let address = listener.local_addr().unwrap().to_string();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (mut answers, mut to_server) = TcpStream::connect(&host).await.unwrap().into_split();
                let (mut requests, mut to_client) = client.into_split();
                tokio::spawn(async move { tokio::io::copy(&mut requests, &mut to_server).await });
                tokio::spawn(async move {
                    let mut bytes = Vec::new();
                    while let Ok(1..) = answers.read_buf(&mut bytes).await {
                        let damaged = Vec::from_iter(bytes.drain(..).map(|byte| byte + u8::from(byte == 1)));
                        let _ = to_client.write_all(&damaged).await;
                    }
                });
            }
        });
        address
    }

    /// A layer of what this script makes in an empty folder.
    pub async fn layer(script: &str) -> Vec<u8> {
        let folder = tools::scratch("layer");
        let mut shell = tools::command("sh");
        shell.args(["-ec", &format!("mkdir root; cd root\n{script}\ntar -cf - . | gzip -1 >../layer")]);
        shell
            .env("PATH", "/usr/bin:/bin")
            .env("busybox", tools::installed("bin/busybox"))
            .current_dir(&folder);
        Output::of(&mut shell, "").await.ok();
        fs::read(folder.join("layer")).unwrap()
    }

    /// Pushes Busybox with a layer for each script, behind an index that lists another platform first.
    /// Returns the image's whole name.
    pub async fn push(&self, name: &str, scripts: &[&str]) -> String {
        let mut layers = Vec::new();
        for script in [BUSYBOX].iter().chain(scripts) {
            layers.push(Self::layer(script).await);
        }
        let (path, tag) = name.split_once(':').unwrap();
        let manifests = [
            self.manifest(path, "s390x", &layers[..1]).await,
            self.manifest(path, ARCHITECTURE, &layers).await,
        ];
        let index = json!({"schemaVersion": 2, "mediaType": INDEX, "manifests": manifests});
        self.put(&format!("{path}/manifests/{tag}"), INDEX, index.to_string().into()).await;
        format!("{}/{name}", self.host)
    }

    /// Pushes one platform's image, and returns its entry for an index.
    pub async fn manifest(&self, path: &str, architecture: &str, layers: &[Vec<u8>]) -> Value {
        let variables =
            ["PATH=/opt/tools:/usr/bin", "LD_LIBRARY_PATH=/usr/lib", "FROM_IMAGE=yes", "HOME=/root"];
        let config = json!({"os": "linux", "architecture": architecture, "config": {"Env": variables}});
        let config =
            self.blob(path, "application/vnd.oci.image.config.v1+json", config.to_string().as_bytes()).await;
        let mut pushed = Vec::new();
        for layer in layers {
            pushed.push(self.blob(path, "application/vnd.oci.image.layer.v1.tar+gzip", layer).await);
        }
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": pushed});
        let mut entry = descriptor(MANIFEST, manifest.to_string().as_bytes());
        let place = format!("{path}/manifests/{}", entry["digest"].as_str().unwrap());
        self.put(&place, MANIFEST, manifest.to_string().into()).await;
        entry["platform"] = json!({"os": "linux", "architecture": architecture});
        entry
    }

    async fn blob(&self, path: &str, kind: &str, bytes: &[u8]) -> Value {
        let blob = descriptor(kind, bytes);
        let url = format!(
            "http://{}/v2/{path}/blobs/uploads/?digest={}",
            self.host,
            blob["digest"].as_str().unwrap()
        );
        self.send(http().post(url).body(bytes.to_vec())).await;
        blob
    }

    async fn put(&self, place: &str, kind: &str, body: Vec<u8>) {
        self.send(
            http().put(format!("http://{}/v2/{place}", self.host)).header("content-type", kind).body(body),
        )
        .await;
    }

    async fn send(&self, mut request: reqwest::RequestBuilder) {
        if let Some(token) = self.token {
            request = request.basic_auth("alice", Some(token));
        }
        let response = request.send().await.unwrap();
        assert!(response.status().is_success(), "{}: {:?}", response.status(), response.text().await);
    }
}

fn descriptor(kind: &str, bytes: &[u8]) -> Value {
    json!({"mediaType": kind, "size": bytes.len(), "digest": format!("sha256:{}", hex::encode(Sha256::digest(bytes)))})
}
