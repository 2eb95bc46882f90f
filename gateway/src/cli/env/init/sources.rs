//! Asks the host's package managers which registries they use, and those registries where their files are.

use std::{
    collections::BTreeSet,
    env, fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::{Map, Value};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::TcpListener,
};
use url::Url;

use super::{
    checkout::{Manager, Project, python_requirements, read, toml_value},
    host::{Page, Probe, read_page},
    locks,
    operator::{OperatorPart, address},
};

/// Prints pip's built-in index and the host of its files. Without pip, the copy that `venv` installs will do.
const USUAL_INDEX: &str = "import glob, os, sys
sys.path += glob.glob('/usr/share/python-wheels/pip-*.whl')
sys.path += glob.glob(os.path.dirname(os.__file__) + '/ensurepip/_bundled/pip-*.whl')
from pip._internal.models.index import PyPI
print(PyPI.url, 'https://' + PyPI.file_storage_domain)";
const MAX_REPLACEMENTS: usize = 8;

pub(super) async fn collect(projects: &[Project<'_>], part: &mut OperatorPart, notes: &mut Vec<String>) {
    let scratch = tempfile::tempdir();
    let scratch = scratch.as_ref().map_or(Path::new("/nonexistent"), |scratch| scratch.path());
    let (mut unanswered, mut usual_npm) = (BTreeSet::new(), None);
    for (index, project) in projects.iter().enumerate() {
        let family = project.manager.family();
        let is_first = !projects.iter().take(index).any(|earlier| earlier.manager == project.manager);
        let answered = match family {
            "npm" => {
                if usual_npm.is_none() {
                    usual_npm = built_in_npm(scratch).await;
                }
                npm(project, usual_npm.as_ref(), scratch, part).await
            }
            "pip" if is_first => pip(project, part, notes).await,
            "cargo" => cargo(project, scratch, part, notes).await,
            "go" if is_first => go(part).await,
            "maven" if is_first => maven(scratch, part).await,
            _ => Some(()),
        };
        unanswered.extend(answered.is_none().then_some(project.manager.program()));
        locks::collect(project, usual_npm.as_ref(), part);
    }
    notes.extend(unanswered.iter().map(|program| {
        format!("`{program}` did not say which registry it uses; install it and run this again, or add its `[registries]` table by hand")
    }));
}

fn add(family: &'static str, url: &Url, is_mirror: bool, part: &mut OperatorPart) {
    if is_mirror { part.add_mirror(family, url) } else { part.add(family, url) }
}

async fn built_in_npm(scratch: &Path) -> Option<Url> {
    let probe = Probe::new("npm", &["config", "get", "registry"]).without("NPM_CONFIG_").within(scratch);
    let probe = probe.with("npm_config_userconfig", scratch.join("user"));
    address(&probe.with("npm_config_globalconfig", scratch.join("global")).stdout().await?)
}

async fn npm(
    project: &Project<'_>,
    usual: Option<&Url>,
    scratch: &Path,
    part: &mut OperatorPart,
) -> Option<()> {
    // pnpm and Yarn 1 read npm's settings, and have their own too.
    let own = match project.manager {
        Manager::Npm
        | Manager::Uv
        | Manager::Poetry
        | Manager::Pip
        | Manager::Cargo
        | Manager::Go
        | Manager::Maven => None,
        Manager::YarnBerry => env::var("YARN_NPM_REGISTRY_SERVER").ok().or_else(|| {
            let settings = read(&env::home_dir()?.join(".yarnrc.yml"));
            settings.lines().find_map(|line| Some(line.strip_prefix("npmRegistryServer:")?.to_owned()))
        }),
        Manager::Pnpm | Manager::YarnClassic => {
            Probe::new(project.manager.program(), &["config", "get", "registry"]).stdout().await
        }
    };
    let is_yarn = project.manager.program() == "yarn";
    let built_in = if is_yarn { built_in_yarn(scratch).await } else { usual.cloned() };
    if let Some(own) = own.as_deref().and_then(address).filter(|own| Some(own) != built_in.as_ref()) {
        add("npm", &own, Some(&own) != usual, part);
    }

    let settings = Probe::new("npm", &["config", "list", "--json"]).within(&project.path()).stdout().await?;
    let settings: Map<String, Value> = serde_json::from_str(&settings).ok()?;
    let logins = read(&env::home_dir().unwrap_or_default().join(".npmrc")) + &project.read(".npmrc");
    let registry = settings.get_key_value("registry").into_iter();
    let scopes = settings.iter().filter(|(key, _)| key.ends_with(":registry"));
    for (key, url) in registry.chain(scopes).filter_map(|(key, url)| Some((key, address(url.as_str()?)?))) {
        let is_the_hosts =
            !project.read(".npmrc").lines().any(|line| line.trim_start().starts_with("registry"));
        add("npm", &url, key == "registry" && is_the_hosts && Some(&url) != usual, part);
        let start = format!("//{}", &url[url::Position::BeforeHost..url::Position::AfterPort]);
        if logins.lines().any(|line| line.starts_with(&start)) && Some(&url) != usual {
            part.entry("npm", &url)?.needs_login = true;
        }
    }
    // Yarn has a registry of its own. Where it cannot say which, npm's serves the same packages.
    match built_in {
        _ if !is_yarn || part.has_mirror("npm") => {}
        Some(built_in) => part.add("npm", &built_in),
        None => part.add_mirror("npm", usual?),
    }
    Some(())
}

async fn built_in_yarn(scratch: &Path) -> Option<Url> {
    for key in ["registry", "npmRegistryServer"] {
        let probe = Probe::new("yarn", &["config", "get", key]).without("NPM_CONFIG_").without("YARN_");
        if let Some(url) = probe.with("HOME", scratch).stdout().await.as_deref().and_then(address) {
            return Some(url);
        }
    }
    None
}

async fn pip(project: &Project<'_>, part: &mut OperatorPart, notes: &mut Vec<String>) -> Option<()> {
    let usual = Probe::new("python3", &["-I", "-c", USUAL_INDEX]).stdout().await.unwrap_or_default();
    let usual = Vec::from_iter(usual.split_whitespace().filter_map(address));
    let settings = match Probe::new("python3", &["-I", "-m", "pip", "config", "list"]).stdout().await {
        Some(settings) => settings,
        None => Probe::new("pip", &["config", "list"]).stdout().await.unwrap_or_default(),
    };
    let setting = |key: &str| {
        let listed = [":env:", "install", "global"].iter().find_map(|section| {
            settings
                .lines()
                .find_map(|line| line.strip_prefix(&format!("{section}.{key}=")).map(str::to_owned))
        });
        env::var(format!("PIP_{}", key.to_ascii_uppercase().replace('-', "_"))).ok().or(listed)
    };
    let of_uv = if project.manager == Manager::Uv { uv_index(project) } else { None };
    let index = of_uv.or_else(|| setting("index-url")).as_deref().and_then(address);
    let mirror = index.filter(|index| usual.first().is_none_or(|usual| usual.origin() != index.origin()));
    let extras = setting("extra-index-url").unwrap_or_default().replace("\\n", " ");
    let extras = Vec::from_iter(extras.split_whitespace().filter_map(address));
    mirror.iter().for_each(|mirror| part.add_mirror("pip", mirror));
    extras.iter().for_each(|extra| part.add("pip", extra));
    for index in mirror.iter().chain(&extras) {
        python_files(project, index, part, notes).await;
    }
    // Poetry takes no mirror from the host.
    if mirror.is_none() || project.manager == Manager::Poetry {
        usual.first()?;
        usual.iter().for_each(|url| part.add("pip", url));
    }
    Some(())
}

/// uv has no command that prints it.
fn uv_index(project: &Project) -> Option<String> {
    let folder = env::var_os("XDG_CONFIG_HOME")
        .map(PathBuf::from)
        .or(env::home_dir().map(|home| home.join(".config")));
    let files = [project.path(), folder.unwrap_or_default().join("uv"), "/etc/uv".into()];
    let in_file = |folder: &PathBuf| {
        let text = read(&folder.join("uv.toml"));
        let indexes =
            toml_value(&text, &["index"]).and_then(|indexes| indexes.as_array().cloned()).unwrap_or_default();
        let default = indexes.iter().find(|index| index.get("default") == Some(&true.into()));
        let url =
            default.and_then(|index| index.get("url").cloned()).or_else(|| toml_value(&text, &["index-url"]));
        url?.as_str().map(str::to_owned)
    };
    ["UV_DEFAULT_INDEX", "UV_INDEX_URL"]
        .iter()
        .find_map(|name| env::var(name).ok())
        .or_else(|| files.iter().find_map(in_file))
}

/// Reads the index's page for one package, to see where its links lead.
async fn python_files(project: &Project<'_>, index: &Url, part: &mut OperatorPart, notes: &mut Vec<String>) {
    let listed: String = python_requirements(project).iter().map(|file| project.read(file) + "\n").collect();
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let names = listed.lines().filter(|line| line.starts_with(|letter: char| letter.is_ascii_alphanumeric()));
    let names = names.filter_map(|line| line.split(|letter| !is_in_name(letter)).next());
    for name in names.take(1).chain(["pytest", "pip"]) {
        let Ok(page) = index.join(&format!("{}/", name.to_ascii_lowercase().replace(['_', '.'], "-"))) else {
            continue;
        };
        match read_page(&page).await {
            Page::Found(page, html) => {
                let links = html.split("href=").skip(1).filter_map(|rest| rest.split(['"', '\'']).nth(1));
                let files = links.filter(|link| link.contains(".whl") || link.contains(".tar.gz"));
                if let Some(mut file) =
                    files.filter_map(|link| address(page.join(link).ok()?.as_str())).next()
                {
                    // The index's login goes with files on its own server.
                    let _ = file.set_username(if file.origin() == index.origin() {
                        index.username()
                    } else {
                        ""
                    });
                    return locks::add("pip", &file, part);
                }
            }
            Page::NeedsLogin => {
                part.entry("pip", index).into_iter().for_each(|registry| registry.needs_login = true);
                break;
            }
            Page::Unknown => {}
        }
    }
    notes.push(unknown_files(index));
}

fn unknown_files(index: &Url) -> String {
    let host = index.host_str().unwrap_or_default();
    format!(
        "{host} did not say where its files are; if they are outside its `url`, add a `[registries]` table for them"
    )
}

/// `config.json` of a Cargo index.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct CargoIndexConfig {
    /// Where crates are downloaded.
    dl: Option<String>,
    auth_required: bool,
}

async fn cargo(
    project: &Project<'_>,
    scratch: &Path,
    part: &mut OperatorPart,
    notes: &mut Vec<String>,
) -> Option<()> {
    let home =
        env::var_os("CARGO_HOME").map(PathBuf::from).or(env::home_dir().map(|home| home.join(".cargo")))?;
    // `cargo config get` is not stable, so this reads the files that it would, nearest first.
    let folders =
        Vec::from_iter(project.path().ancestors().map(|it| it.join(".cargo")).chain([home.clone()]));
    let texts = Vec::from_iter(
        folders.iter().flat_map(|it| ["config", "config.toml"].map(|name| read(&it.join(name)))),
    );
    let setting = |keys: &[&str]| {
        let variable = format!("CARGO_{}", keys.join("_").to_ascii_uppercase().replace('-', "_"));
        env::var(variable)
            .ok()
            .or_else(|| texts.iter().find_map(|text| toml_value(text, keys)?.as_str().map(str::to_owned)))
    };
    let replacements = std::iter::successors(Some("crates-io".to_owned()), |name| {
        setting(&["source", name, "replace-with"])
    });
    let mirror = replacements.skip(1).take(MAX_REPLACEMENTS).last();
    let index = match &mirror {
        None => built_in_cargo(scratch).await?,
        Some(name) => {
            match setting(&["source", name, "registry"]).or_else(|| setting(&["registries", name, "index"])) {
                Some(index) if index.starts_with("sparse+") => address(&index)?,
                Some(_) => return None,
                // The crates are in a folder.
                None => return Some(()),
            }
        }
    };
    add("cargo", &index, mirror.is_some(), part);

    let lock = project.read("Cargo.lock");
    let others = lock.lines().filter_map(|line| address(line.strip_prefix("source = \"sparse+")?));
    for index in BTreeSet::from_iter(others.chain([index])) {
        let config = match cached_config(&home, &index) {
            Some(config) => Page::Found(index.clone(), config),
            None => read_page(&index.join("config.json").ok()?).await,
        };
        let registry = part.entry("cargo", &index)?;
        let config = match config {
            Page::Found(_, config) => serde_json::from_str(&config).unwrap_or_default(),
            Page::NeedsLogin => CargoIndexConfig { dl: None, auth_required: true },
            Page::Unknown => CargoIndexConfig::default(),
        };
        registry.needs_login |= config.auth_required;
        // Up to the first marker, such as `{crate}`.
        let files = config.dl.as_deref().and_then(|files| match files.split_once('{') {
            Some((start, _)) => address(start.rsplit_once('/')?.0),
            None => address(files),
        });
        match files {
            Some(files) => part.add("cargo", &files),
            None if notes.contains(&unknown_files(&index)) => {}
            None => notes.push(unknown_files(&index)),
        }
    }
    Some(())
}

/// Cargo does not print its built-in index. So it gets a proxy that leads nowhere, and asks that for the host.
async fn built_in_cargo(scratch: &Path) -> Option<Url> {
    let proxy = TcpListener::bind("127.0.0.1:0").await.ok()?;
    let probe = Probe::new("cargo", &["search", "--registry=crates-io", "nothing"]);
    let probe = probe.without("CARGO_").without("NO_PROXY").with("CARGO_HOME", scratch);
    let probe = probe.with("CARGO_HTTP_PROXY", format!("http://{}", proxy.local_addr().ok()?));
    let asked_for = async {
        let mut line = String::new();
        BufReader::new(proxy.accept().await.ok()?.0.take(1024)).read_line(&mut line).await.ok()?;
        address(&format!("https://{}", line.strip_prefix("CONNECT ")?.split(' ').next()?))
    };
    tokio::select! { biased; index = asked_for => index, _ = probe.stdout() => None }
}

/// Cargo names an index's folder `HOST-HASH`. With a port or path, one host may have several.
fn cached_config(home: &Path, index: &Url) -> Option<String> {
    let host = index.host_str().filter(|_| index.path() == "/" && index.port().is_none())?;
    let folders = fs::read_dir(home.join("registry/index")).ok()?.flatten();
    let mut folders = folders
        .filter(|it| it.file_name().to_string_lossy().rsplit_once('-').is_some_and(|(it, _)| it == host));
    folders.find_map(|folder| fs::read_to_string(folder.path().join("config.json")).ok())
}

async fn go(part: &mut OperatorPart) -> Option<()> {
    let ask = || Probe::new("go", &["env", "GOPROXY"]);
    let (proxies, usual) =
        (ask().stdout().await?, ask().without("GOPROXY").with("GOENV", "off").stdout().await?);
    for proxy in proxies.split([',', '|']).filter_map(address) {
        add("go", &proxy, usual.split([',', '|']).filter_map(address).all(|usual| usual != proxy), part);
    }
    Some(())
}

/// Offline and with nothing downloaded, Maven names the repository that it cannot reach, after mirrors.
async fn maven(scratch: &Path, part: &mut OperatorPart) -> Option<()> {
    let empty = format!("-Dmaven.repo.local={}", scratch.display());
    let probe = Probe::new("mvn", &["--batch-mode", "--offline", &empty, "com.example:nothing:1:nothing"]);
    let output = probe.all_output().await?;
    let (id, rest) = output.split_once("Cannot access ")?.1.split_once(" (")?;
    let url = address(rest.split_once(") in offline mode")?.0)?;
    let settings = read(&env::home_dir().unwrap_or_default().join(".m2/settings.xml"));
    add("maven", &url, id != "central" || settings.contains(url.as_str().trim_end_matches('/')), part);
    Some(())
}
