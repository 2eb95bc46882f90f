//! Each real package manager installs from a private registry, in a sandbox with no settings of the test's.

use super::package_registry::PackageRegistry;
use crate::support::*;

const PACKAGE_JSON: &str = r#"echo '{"name": "app", "dependencies": {"tape": "1.0.4"}}' >package.json"#;

/// A gateway whose agent `a` sees the toolchains, with the registry's `part` as the default for `tool`.
async fn gateway(registry: &PackageRegistry, part: &str, tool: &str) -> Gateway {
    let toolchains =
        String::from_iter(PackageRegistry::toolchains().iter().map(|folder| format!("{folder:?}, ")));
    let agent = shell("a").replace("read_paths = [", &format!("read_paths = [{toolchains}"));
    let mut gateway = registry.gateway();
    gateway.configure(&format!("{agent}{}default_for = {tool:?}\n", registry.config(part))).serve().await;
    gateway
}

/// What a script printed, of which every command must succeed. All scripts of a gateway share one workspace.
async fn printed(gateway: &Gateway, script: &str) -> String {
    let path =
        std::env::join_paths(PackageRegistry::toolchains().iter().map(|folder| folder.join("bin"))).unwrap();
    let js = tools::installed("js-managers/node_modules");
    let script =
        format!("PATH={path:?}:$PATH; js={js:?}; (set -e; {script}; echo succeeded) 2>&1 </dev/null; true");
    let printed = gateway.agent("a").send(Message::new(&script).with("contextId", "one")).await.answer();
    assert!(printed.ends_with("succeeded"), "{printed}");
    printed
}

async fn run(registry: &PackageRegistry, part: &str, tool: &str, script: &str) -> String {
    let printed = printed(&gateway(registry, part, tool).await, script).await;
    assert!(registry.log().contains(" 200\n"), "{printed}");
    printed
}

async fn run_named(part: &str, tool: &str, script: &str) -> String {
    run(&PackageRegistry::named().await, part, tool, script).await
}

#[tokio::test]
async fn npm_installs_and_keeps_the_mirror_out_of_the_lock_file() {
    let script = format!("{PACKAGE_JSON}; npm install; node -e 'require(\"tape\")'; cat package-lock.json");
    let printed = run_named("npm", "npm", &script).await;
    assert!(printed.contains("node_modules/tape") && !printed.contains("resolved"), "{printed}");
}

#[tokio::test]
async fn npm_leaves_the_addresses_in_a_lock_file_that_has_them_and_obeys_the_projects_own_registry() {
    let registry = PackageRegistry::named().await;
    let gateway = gateway(&registry, "npm", "npm").await;
    printed(&gateway, &format!("{PACKAGE_JSON}; npm install --omit-lockfile-registry-resolved=false")).await;

    let lock = printed(&gateway, "rm -r node_modules; npm install; cat package-lock.json").await;
    assert!(
        lock.contains(r#""resolved": "https://packages.example.com/npm/tape/-/tape-1.0.4.tgz""#),
        "{lock}"
    );
    printed(&gateway, "echo registry=https://own.example.com/ >.npmrc").await;
    let own = printed(&gateway, "npm config get registry; $js/.bin/pnpm config get registry").await;
    assert_eq!(own.matches("https://own.example.com/").count(), 2, "{own}");
}

#[tokio::test]
async fn pnpm_installs() {
    let script =
        format!("{PACKAGE_JSON}; $js/.bin/pnpm install; node -e 'require(\"tape\")'; cat pnpm-lock.yaml");
    let printed = run_named("npm", "npm", &script).await;
    assert!(printed.contains("tape@1.0.4") && !printed.contains("example.com"), "{printed}");
}

#[tokio::test]
async fn yarn_1_installs() {
    let script =
        format!("{PACKAGE_JSON}; node $js/yarn/bin/yarn.js; node -e 'require(\"tape\")'; cat yarn.lock");
    let printed = run_named("npm", "npm", &script).await;
    assert!(printed.contains("resolved \"https://packages.example.com/npm/tape/"), "{printed}");
}

#[tokio::test]
async fn yarn_4_installs() {
    let script = format!("{PACKAGE_JSON}; node $js/@yarnpkg/cli-dist/bin/yarn.js; cat yarn.lock");
    let printed = run_named("npm", "npm", &script).await;
    assert!(printed.contains("resolution: \"tape@npm:1.0.4\""), "{printed}");
}

#[tokio::test]
async fn pip_installs_over_plain_http() {
    let pip = tools::installed("python-managers/bin/pip");
    let script = format!("{pip:?} install --disable-pip-version-check --target . six; test -f six.py");
    run(&PackageRegistry::start("http").await, "python", "pip", &script).await;
}

#[tokio::test]
async fn uv_installs_and_keeps_the_mirror_out_of_a_lock_file_from_another_index() {
    let registry = PackageRegistry::named().await;
    let gateway = gateway(&registry, "python", "pip").await;
    let lock =
        printed(&gateway, "uv init --bare; uv add six; .venv/bin/python -c 'import six'; cat uv.lock").await;
    assert!(lock.contains("https://packages.example.com/python/files/six-1.16.0"), "{lock}");

    printed(&gateway, "test $UV_DEFAULT_INDEX; sed -i s/packages.example.com/other.example.com/ uv.lock")
        .await;
    printed(&gateway, "test -z $UV_DEFAULT_INDEX").await;
}

#[tokio::test]
async fn poetry_installs() {
    let script = "poetry init -n; poetry source add internal https://packages.example.com/python/simple/; \
                  poetry add six; poetry run python -c 'import six'; cat poetry.lock";
    let printed = run_named("python", "pip", script).await;
    assert!(printed.contains("url = \"https://packages.example.com/python/simple\""), "{printed}");
}

#[tokio::test]
async fn cargo_fetches_and_keeps_the_mirror_out_of_the_lock_file() {
    let script = "cargo init -q --name app --vcs none; echo 'autocfg = \"1\"' >>Cargo.toml; cargo fetch -q; cat Cargo.lock";
    let printed = run_named("cargo", "cargo", script).await;
    assert!(printed.contains("name = \"autocfg\"") && !printed.contains("example.com"), "{printed}");
}

#[tokio::test]
async fn go_downloads_from_a_named_registry_and_from_one_on_the_hosts_loopback() {
    let script = "go mod init app; GONOSUMDB=example.com go get example.com/greeting@v1.0.0; cat go.sum";
    for registry in [PackageRegistry::named().await, PackageRegistry::start("https").await] {
        assert!(run(&registry, "go", "go", script).await.contains("example.com/greeting v1.0.0 h1:"));
    }
}

#[tokio::test]
async fn maven_resolves_with_a_username_and_a_password() {
    let pom = "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><parent><groupId>com.example\
               </groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent></project>";
    let printed =
        run_named("maven", "maven", &format!("echo '{pom}' >pom.xml; mvn --batch-mode validate")).await;
    assert!(printed.contains("BUILD SUCCESS"), "{printed}");
}
