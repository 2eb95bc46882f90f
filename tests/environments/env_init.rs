//! `hopgate env init` with the real package managers. Every registry that it is told of is the test's own.

use std::{fs, os::unix::fs::symlink};

use super::{package_registry::PackageRegistry, *};

/// A person's machine: a gateway that is not running, with the toolchains on PATH and this registry as every mirror.
fn host(registry: &PackageRegistry) -> Gateway {
    let mut host = registry.gateway();
    let bins = ["rust/bin", "go/bin", "maven/bin"].map(|bin| tools::installed(bin).display().to_string());
    let node = tools::installed("bin/node").canonicalize().unwrap();
    let (own, node) = (host.folder.join("bin"), node.parent().unwrap());
    host.env(
        "PATH",
        &format!("{}:{}:{}:{}:/usr/bin:/bin", own.display(), tools::path(), node.display(), bins.join(":")),
    );
    let (url, token) = (&registry.url, PackageRegistry::TOKEN);
    let with_login = url.replace("//", &format!("//__token__:{token}@"));
    host.write(
        "home/.npmrc",
        format!("registry={url}/npm/\n{}/npm/:_authToken={token}\n", url.trim_start_matches("http:")),
    );
    host.write("home/.config/pip/pip.conf", format!("[global]\nindex-url = {with_login}/python/simple\n"));
    let cargo =
        format!("source.crates-io.replace-with = 'own'\nregistries.own.index = 'sparse+{url}/cargo/'\n");
    host.write("home/.cargo/config.toml", cargo);
    host.write("home/.config/go/env", format!("GOPROXY={url}/go,direct\n"));
    let mirror = format!("<mirror><id>own</id><mirrorOf>*</mirrorOf><url>{url}/maven/</url></mirror>");
    host.write("home/.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    let java = format!("-Duser.home={}", host.folder.join("home").display());
    host.env("MAVEN_OPTS", &java);
    host
}

async fn init(host: &Gateway, folder: &std::path::Path, flags: &[&str]) -> Output {
    Output::of(host.command(&[&["env", "init"], flags].concat()).current_dir(folder), "").await
}

async fn project_of(script: &str) -> Project {
    let project = Project(tools::scratch("project"));
    project.sh(&format!("git init -qb main; {script}")).await;
    project
}

async fn sample(kind: &str) -> Project {
    project_of(&format!("cp -R {:?}/. .", tools::installed(&format!("sample-{kind}/project")))).await
}

/// Takes the file and the operator's part as they come, with the token filled in, and returns what the check prints.
async fn checked(registry: &PackageRegistry, project: &Project, more_paths: &str) -> String {
    let mut gateway = host(registry);
    let made = init(&gateway, &project.0, &["--json"]).await.json();
    assert!(!made.to_string().contains(PackageRegistry::TOKEN), "{made}");
    project.commit("notes", "").await;

    let config = made["config"].as_str().unwrap().replace("# token", "token");
    let config = match config.contains("read_paths") {
        true => config.replace("read_paths = [", &format!("read_paths = [{more_paths}")),
        false => format!("{config}\n[environments]\nread_paths = [{more_paths}]\n"),
    };
    for name in ["NPM", "PIP", "PIP_2", "CARGO"] {
        gateway.env(&format!("{name}_TOKEN"), PackageRegistry::TOKEN);
    }
    gateway.configure(&(shell("a") + &config)).serve().await;
    let check = format!("({}) 2>&1 </dev/null && echo it passed", made["check"].as_str().unwrap());
    let printed = gateway.agent("a").send(project.ask(&check)).await.answer();
    assert!(printed.ends_with("it passed"), "{printed}");
    assert_eq!(project.pushed().await, "", "running the tests changes nothing");
    printed
}

#[tokio::test]
async fn what_it_writes_runs_the_tests_of_a_real_npm_project() {
    let printed = checked(&PackageRegistry::start("http").await, &sample("npm").await, "").await;
    assert!(printed.contains("# pass"), "{printed}");
}

#[tokio::test]
async fn what_it_writes_runs_the_tests_of_a_real_pip_project() {
    let printed = checked(&PackageRegistry::start("http").await, &sample("python").await, "").await;
    assert!(printed.contains(" passed in "), "{printed}");
}

#[tokio::test]
async fn what_it_writes_runs_the_tests_of_a_uv_project_in_a_subfolder() {
    let registry = PackageRegistry::start("http").await;
    let uv = tools::scratch("uv");
    fs::create_dir(uv.join("bin")).unwrap();
    fs::copy(tools::installed("python-managers/bin/uv"), uv.join("bin/uv")).unwrap();
    let index = registry.url.replace("//", &format!("//__token__:{}@", PackageRegistry::TOKEN));
    let project = project_of(&format!(
        "export HOME={uv:?} PATH={uv:?}/bin:$PATH UV_DEFAULT_INDEX={index}/python/simple UV_PYTHON_DOWNLOADS=never
         echo __pycache__ >.gitignore; mkdir api; cd api
         printf '[project]\\nname=\"api\"\\nversion=\"1\"\\nrequires-python=\">=3.11\"\\n[dependency-groups]\\ntest=[\"pytest\", \"six\"]' >pyproject.toml
         printf '\\n[tool.uv]\\nenvironments=[\"sys_platform == %s\"]' \"'linux'\" >>pyproject.toml
         uv lock; echo 'def test_it(): import six' >test_it.py"
    ))
    .await;
    let printed = checked(&registry, &project, &format!("{uv:?}, ")).await;
    assert!(printed.contains("1 passed in "), "{printed}");
}

#[tokio::test]
async fn what_it_writes_runs_the_tests_of_a_cargo_project() {
    let registry = PackageRegistry::start("http").await;
    let project = project_of(
        "mkdir src; echo /target >.gitignore; echo '#[test] fn it() { use autocfg::AutoCfg; }' >src/lib.rs",
    )
    .await;
    fs::write(
        project.0.join("Cargo.toml"),
        "package = { name = 'a', edition = '2021' }\ndependencies.autocfg = '1'",
    )
    .unwrap();
    let home = host(&registry).folder.join("home");
    let (rust, token) = (tools::installed("rust/bin"), PackageRegistry::TOKEN);
    let login =
        format!("CARGO_REGISTRIES_OWN_TOKEN={token} CARGO_REGISTRY_GLOBAL_CREDENTIAL_PROVIDERS=cargo:token");
    project.sh(&format!("HOME={home:?} PATH={rust:?} {login} cargo generate-lockfile")).await;
    let printed = checked(&registry, &project, "").await;
    assert!(printed.contains("test it ... ok"), "{printed}");
}

#[tokio::test]
async fn it_asks_each_manager_from_a_subfolder_and_keeps_a_file_that_is_there() {
    let registry = PackageRegistry::start("http").await;
    let host = host(&registry);
    symlink(tools::installed("js-managers/node_modules/.bin/pnpm"), host.folder.join("bin/pnpm")).unwrap();
    let project = project_of(
        "mkdir web api java ignored; echo ignored >.gitignore; touch ignored/Cargo.lock web/pnpm-lock.yaml java/pom.xml
         echo 'module api' >api/go.mod; echo mine >.hopgate.toml",
    )
    .await;
    let (web, file) = (project.0.join("web"), project.0.join(".hopgate.toml"));

    let kept = init(&host, &web, &[]).await;
    assert!(kept.code == 1 && kept.stderr.contains("--force"), "{kept:?}");
    assert_eq!(fs::read_to_string(&file).unwrap(), "mine\n");

    let printed = init(&host, &web, &["--force"]).await.ok();
    let config: toml::Table = printed.parse().unwrap();
    assert_eq!(config["registries"].as_table().unwrap().len(), 3, "{printed}");
    for tool in ["go", "maven", "npm"] {
        let table = &config["registries"][tool];
        assert_eq!(table["url"].as_str().unwrap(), format!("{}/{tool}/", registry.url));
        assert_eq!(table["default_for"], vec![tool].into());
    }
    let written = fs::read_to_string(&file).unwrap();
    assert!(written.contains("(cd ./web && pnpm install") && !written.contains("cargo"), "{written}");
    Gateway::stopped().configure(&printed).cli(&["config", "check"]).await.ok();

    let nothing = init(&host, &tools::scratch("empty"), &[]).await;
    assert!(nothing.code == 1 && nothing.stderr.contains("no lock file"), "{nothing:?}");
}

#[tokio::test]
async fn with_no_mirror_it_finds_the_built_in_registries_and_cargos_files() {
    let registry = PackageRegistry::start("http").await;
    let mut host = host(&registry);
    fs::remove_dir_all(host.folder.join("home")).unwrap();
    // A proxy that is closed, so that nothing leaves this machine.
    host.env("HTTPS_PROXY", &format!("http://127.0.0.1:{}", free_port()));
    let project = project_of("touch package-lock.json requirements.txt Cargo.lock go.mod").await;
    let registries = async || {
        let config: toml::Table = init(&host, &project.0, &[]).await.ok().parse().unwrap();
        assert!(!config.to_string().contains("default_for"), "{config}");
        config["registries"].as_table().unwrap().clone()
    };
    let first = registries().await;
    assert_eq!(Vec::from_iter(first.keys()), ["cargo", "go", "npm", "pip", "pip-2"]);

    let index = reqwest::Url::parse(first["cargo"]["url"].as_str().unwrap()).unwrap();
    let cached = format!("home/.cargo/registry/index/{}-0123/config.json", index.host_str().unwrap());
    host.write(&cached, r#"{"dl": "https://files.example.com/crates/{crate}/{version}"}"#);
    assert_eq!(registries().await["cargo-2"]["url"].as_str(), Some("https://files.example.com/crates/"));
}
