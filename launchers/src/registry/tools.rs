//! The variables and files that make package managers use a sandbox's registries. Values in, values out.

use std::{collections::BTreeMap, net::SocketAddr};

use super::{PackageTool, Registry, trust};

const FOLDER: &str = "/.hopgate/registries";
const BUNDLE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "NIX_SSL_CERT_FILE",
];

/// Gives the start of a file at the workspace's root, or nothing.
pub(crate) type ReadProject<'a> = &'a dyn Fn(&str) -> String;

/// What a sandbox gets for its package managers.
#[derive(Default)]
pub(super) struct ToolSettings {
    pub(super) env: BTreeMap<String, String>,
    /// By path in the sandbox. None is in the home or the workspace, so none gets into a snapshot or a commit.
    pub(super) files: BTreeMap<String, Vec<u8>>,
}

impl ToolSettings {
    pub(super) fn new(
        registries: &[Registry],
        authority: &[u8],
        proxy: SocketAddr,
        read: ReadProject,
    ) -> Self {
        let mut settings = Self::default();
        settings.trust_and_proxy(authority, proxy);
        // An install would send its list of packages off each time. `npm audit` itself still works.
        settings.set("npm_config_audit", "false");
        let plain = registries.iter().filter(|registry| !registry.origin().tls);
        let plain = Vec::from_iter(plain.filter_map(|registry| registry.url.host_str()));
        if !plain.is_empty() {
            settings.set("PIP_TRUSTED_HOST", plain.join(" "));
            settings.set("YARN_UNSAFE_HTTP_WHITELIST", plain.join(","));
        }
        // Backwards, so that the first in the config wins.
        for registry in registries.iter().rev() {
            let url = format!("{}/", registry.url.as_str().trim_end_matches('/'));
            for tool in &registry.default_for {
                settings.default_registry(*tool, &url, read);
            }
        }
        settings
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.env.insert(name.into(), value.into());
    }

    /// Adds a file to [`FOLDER`], and gives its path.
    fn file(&mut self, name: &str, contents: impl Into<Vec<u8>>) -> String {
        let path = format!("{FOLDER}/{name}");
        self.files.insert(path.clone(), contents.into());
        path
    }

    fn trust_and_proxy(&mut self, authority: &[u8], proxy: SocketAddr) {
        let bundle = self.file("bundle.pem", trust::bundle(authority));
        for name in BUNDLE_VARIABLES {
            self.set(name, &bundle);
        }
        let extras = self.file("node.pem", trust::node_extras(authority));
        self.set("NODE_EXTRA_CA_CERTS", extras);

        // Java and Yarn 2 and later do not read `HTTPS_PROXY`.
        for name in ["YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"] {
            self.set(name, format!("http://{proxy}"));
        }
        let (store, host, port) =
            (self.file("java.jks", trust::java_store(authority)), proxy.ip(), proxy.port());
        let java = format!(
            "-Djavax.net.ssl.trustStore={store} -Dhttp.proxyHost={host} -Dhttp.proxyPort={port} \
             -Dhttps.proxyHost={host} -Dhttps.proxyPort={port} -Daether.connector.http.useSystemProperties=true"
        );
        self.set("JAVA_TOOL_OPTIONS", java);
    }

    fn default_registry(&mut self, tool: PackageTool, url: &str, read: ReadProject) {
        match tool {
            PackageTool::Npm => {
                // With this npm also takes the addresses out of a lock file that has them, which nobody asked for.
                let omit = !read("package-lock.json").contains("\"resolved\": \"http");
                // The global file, since a project's own `.npmrc` wins over that and not over a variable.
                let npmrc =
                    self.file("npmrc", format!("registry={url}\nomit-lockfile-registry-resolved={omit}\n"));
                self.set("NPM_CONFIG_GLOBALCONFIG", npmrc);
                self.set("COREPACK_NPM_REGISTRY", url.trim_end_matches('/'));
                // The others have only variables, which would win over the project's choice.
                let sets = |file, key| {
                    read(file).lines().any(|line| line.split(['=', ':', ' ']).next() == Some(key))
                };
                if ![".npmrc", ".yarnrc", "pnpm-workspace.yaml"].iter().any(|file| sets(file, "registry")) {
                    self.set("pnpm_config_registry", url);
                    self.set("YARN_REGISTRY", url);
                }
                if !sets(".yarnrc.yml", "npmRegistryServer") {
                    self.set("YARN_NPM_REGISTRY_SERVER", url);
                }
            }
            PackageTool::Pip => {
                let index = if url.ends_with("simple/") { url.to_owned() } else { format!("{url}simple/") };
                self.set("PIP_INDEX_URL", &index);
                // uv would write the mirror all over a lock file that came from another index.
                let lock = read("uv.lock");
                if !lock.contains("registry = ") || lock.contains(index.trim_end_matches('/')) {
                    self.set("UV_DEFAULT_INDEX", index);
                }
            }
            PackageTool::Cargo => {
                // No variable can replace a source. Cargo reads this file from any folder, and last.
                let index = toml::Value::from(format!("sparse+{url}"));
                let config = format!(
                    "[source.crates-io]\nreplace-with = \"hopgate\"\n\n[source.hopgate]\nregistry = {index}\n"
                );
                self.files.insert("/.cargo/config.toml".into(), config.into());
            }
            PackageTool::Go => self.set("GOPROXY", url),
            PackageTool::Maven => {
                // Its id stays `central`, so that what Maven has downloaded is good with and without the mirror.
                let mirror = format!(
                    "<id>central</id><mirrorOf>central</mirrorOf><url>{}</url>",
                    url.replace('&', "&amp;")
                );
                let path = self.file(
                    "maven.xml",
                    format!("<settings><mirrors><mirror>{mirror}</mirror></mirrors></settings>\n"),
                );
                self.set("MAVEN_ARGS", format!("-gs {path}"));
                // Maven before 3.9 does not read that variable.
                self.files.insert("/etc/mavenrc".into(), format!("set -- \"$@\" -gs {path}\n").into());
            }
        }
    }
}
