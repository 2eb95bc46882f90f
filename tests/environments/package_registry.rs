//! A private package registry that demands a token. `tests/support/package_registry.py` lists what it holds.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
};

use crate::support::{Gateway, Server, tools};

/// It stops when dropped.
pub struct PackageRegistry {
    /// With no final slash.
    pub url: String,
    folder: PathBuf,
    outer_proxy: Option<String>,
    _server: Server,
}

impl PackageRegistry {
    pub const TOKEN: &str = "registry-token-5e8d1c7b9a";

    /// On loopback, with `https` or `http`.
    pub async fn start(scheme: &str) -> Self {
        let folder = tools::scratch("registry");
        fs::write(folder.join("token"), Self::TOKEN).unwrap();
        let mut command = tools::command(tools::installed("bin/python3"));
        command
            .arg(tools::project("tests/support/package_registry.py"))
            .arg(&folder)
            .args(["--scheme", scheme]);
        command.env("PATH", which::which("openssl").unwrap().parent().unwrap());
        let server = Server::start(&mut command).await;
        Self { url: server.url.clone(), folder, outer_proxy: None, _server: server }
    }

    /// At `https://packages.example.com`, behind a proxy of the test's own that leads nowhere else.
    pub async fn named() -> Self {
        let registry = Self::start("https").await;
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let outer_proxy = Some(format!("http://{}", listener.local_addr().unwrap()));
        let address = registry.url.trim_start_matches("https://").to_owned();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(tunnel(stream, address.clone()));
            }
        });
        Self { url: "https://packages.example.com".into(), outer_proxy, ..registry }
    }

    /// A gateway that has not started, and whose environment lets it reach this registry.
    pub fn gateway(&self) -> Gateway {
        let mut gateway = Gateway::stopped();
        if self.url.starts_with("https") {
            gateway.env("SSL_CERT_FILE", &self.folder.join("authority.pem").to_string_lossy());
        }
        if let Some(proxy) = &self.outer_proxy {
            gateway.env("HTTPS_PROXY", proxy);
        }
        gateway
    }

    /// The table `[registries.PART]` for a part such as `npm`. A test can append more keys.
    pub fn config(&self, part: &str) -> String {
        let key = if part == "maven" { "username = \"deploy\"\npassword" } else { "token" };
        let (url, token) = (&self.url, self.folder.join("token"));
        format!("\n[registries.{part}]\nurl = \"{url}/{part}/\"\n{key} = {{ file = {token:?} }}\n")
    }

    /// A line `METHOD PATH STATUS` for each request so far.
    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.join("requests.log")).unwrap()
    }

    /// The folders with the package managers that `scripts/setup.sh` installs, and with Node, Python and Rust.
    pub fn toolchains() -> Vec<PathBuf> {
        let prefix = |program| {
            tools::installed(program).canonicalize().unwrap().ancestors().nth(2).map(Path::to_owned)
        };
        let folders = ["rust", "go", "maven", "js-managers", "python-managers"];
        let folders = folders.map(|name| tools::installed(name).canonicalize().unwrap());
        ["bin/node", "bin/python3"].into_iter().filter_map(prefix).chain(folders).collect()
    }
}

async fn tunnel(stream: TcpStream, to: String) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    if head.starts_with("CONNECT packages.example.com:443 ") {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        copy_bidirectional(&mut stream, &mut TcpStream::connect(to).await?).await?;
    }
    Ok(())
}
