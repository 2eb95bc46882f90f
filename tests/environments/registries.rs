//! What the proxy passes to a package registry, and what it keeps from the sandbox.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    extract::Request,
    http::{StatusCode, header},
    response::IntoResponse,
};
use rustix::process::Signal;

use super::{Project, package_registry::PackageRegistry};
use crate::support::*;

const TOKEN: &str = PackageRegistry::TOKEN;

/// A server on plain HTTP that notes each request, and quotes its `Authorization` wherever it can.
struct Recorder {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Recorder {
    async fn start() -> Self {
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let log = requests.clone();
        let routes = Router::new().fallback(async move |request: Request| {
            let value =
                |name| request.headers().get(name).map_or("-", |value| value.to_str().unwrap()).to_owned();
            let (key, uri) = (value("authorization"), request.uri());
            let extras = ["range", "x-http-method-override"].map(value).join("").replace("--", "");
            log.lock().unwrap().push(format!("{} {uri} {key}{extras}", request.method()));
            match uri.path() {
                "/npm/moved" => {
                    (StatusCode::FOUND, [(header::LOCATION, uri.query().unwrap())]).into_response()
                }
                "/npm/packed" => ([(header::CONTENT_ENCODING, "gzip")], key).into_response(),
                "/npm/denied" => (StatusCode::UNAUTHORIZED, key).into_response(),
                "/npm/echo" => {
                    ([("x-seen", key.clone()), ("set-cookie", "session=1".into())], key).into_response()
                }
                _ => "ok".into_response(),
            }
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, requests }
    }

    fn config(&self) -> String {
        format!("\n[registries.internal]\nurl = \"{}/npm\"\ntoken = {TOKEN:?}\n", self.url)
    }

    /// The requests since the last call.
    fn take(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// What the script prints. It travels reversed, so that the gateway's masking of replies cannot hide a leak.
async fn printed(gateway: &Gateway, script: &str) -> String {
    let answer = gateway.agent("a").send(format!("{{ {script}; }} 2>&1 | rev").as_str()).await.answer();
    Vec::from_iter(answer.lines().map(|line| String::from_iter(line.chars().rev()))).join("\n")
}

/// The status of each request, given as curl's arguments.
async fn statuses(gateway: &Gateway, requests: &[String]) -> String {
    let curl = |request| format!("curl -s --path-as-is -o /dev/null -w '%{{http_code}} ' {request}");
    printed(gateway, &Vec::from_iter(requests.iter().map(curl)).join("; ")).await.trim().to_owned()
}

async fn progress(gateway: &Gateway, script: &str) -> String {
    gateway
        .agent("a")
        .stream(format!("{script}; echo done").as_str())
        .await
        .finish()
        .await
        .progress()
        .join("\n")
}

#[tokio::test]
async fn only_reads_pass_and_only_those_below_the_url_get_the_token() {
    let registry = Recorder::start().await;
    let (gateway, url) = (Gateway::start(&(shell("a") + &registry.config())).await, &registry.url);

    let passing = [
        format!("{url}/npm/@acme%2fwidgets?write=true"),
        format!("-I -u own:secret -r 0-1 -H 'X-HTTP-Method-Override: PUT' {url}/npm/a"),
        format!("--noproxy '' {url}/npm/by-proxy"),
        format!("--noproxy '' -p {url}/npm/by-tunnel"),
        format!("-d '{{}}' {url}/npm/-/npm/v1/security/advisories/bulk?_method=PUT"),
        format!("{url}/files/a-1.0.tgz"),
    ];
    assert_eq!(statuses(&gateway, &passing).await, ["200"; 6].join(" "));
    let expected = [
        format!("GET /npm/@acme%2fwidgets?write=true Bearer {TOKEN}"),
        format!("HEAD /npm/a Bearer {TOKEN}"),
        format!("GET /npm/by-proxy Bearer {TOKEN}"),
        format!("GET /npm/by-tunnel Bearer {TOKEN}"),
        format!("POST /npm/-/npm/v1/security/advisories/bulk Bearer {TOKEN}"),
        "GET /files/a-1.0.tgz -".into(),
    ];
    assert_eq!(registry.take(), expected);

    let writes = ["PUT", "POST", "PATCH", "DELETE", "TRACE"].map(|method| format!("-X {method} {url}/npm/a"));
    let outside = [
        "/admin",
        "/npm-admin/a",
        "/npm/../admin",
        "/npm/%2e%2e/admin",
        "/npm/..%2fadmin",
        "/npm/..;/a.tgz",
        "/npm/v2/token",
    ];
    let refused = [writes.as_slice(), &outside.map(|path| format!("'{url}{path}'"))].concat();
    assert_eq!(statuses(&gateway, &refused).await, ["403"; 12].join(" "));
    assert_eq!(statuses(&gateway, &[format!("-H 'Host: other.example.com' {url}/npm/a")]).await, "421");
    assert_eq!(registry.take(), [""; 0]);
    assert!(
        progress(&gateway, &format!("curl -X PUT {url}/npm/a")).await.contains("a registry can only be read")
    );
}

#[tokio::test]
async fn the_token_follows_no_redirect_and_does_not_come_back() {
    let (registry, elsewhere) = (Recorder::start().await, Recorder::start().await);
    let storage = format!("[registries.storage]\nurl = {:?}\n", elsewhere.url);
    let (gateway, url) = (Gateway::start(&(shell("a") + &registry.config() + &storage)).await, &registry.url);

    let moved = [format!("-L {url}/npm/moved?{}/blob", elsewhere.url), format!("-L {url}/npm/moved?/admin")];
    assert_eq!(statuses(&gateway, &moved).await, "200 403");
    assert_eq!(elsewhere.take(), ["GET /blob -"]);

    let seen =
        printed(&gateway, &format!("for path in echo packed denied; do curl -si {url}/npm/$path; done"))
            .await;
    let masked = format!("Bearer {}", "*".repeat(TOKEN.len()));
    assert_eq!(seen.matches(&masked).count(), 3, "{seen}");
    assert!(
        !seen.contains(TOKEN) && !seen.contains("session=") && seen.contains("compressed an answer"),
        "{seen}"
    );
    let told = progress(&gateway, &format!("curl {url}/npm/denied")).await;
    assert!(told.contains("Check its credential in `[registries.internal]`"), "{told}");
}

#[tokio::test]
async fn the_rest_of_a_server_in_allow_hosts_stays_open_and_gets_no_token() {
    let registry = Recorder::start().await;
    let (url, host) = (&registry.url, registry.url.trim_start_matches("http://"));
    let gateway =
        Gateway::start(&format!("{}allow_hosts = [{host:?}]\n{}", shell("a"), registry.config())).await;
    let requests = [format!("-d x -H 'Authorization: own' {url}/api"), format!("-d x {url}/npm/a")];
    assert_eq!(statuses(&gateway, &requests).await, "200 403");
    assert_eq!(registry.take(), ["POST /api own"]);
}

#[tokio::test]
async fn a_sandbox_trusts_a_certificate_of_its_own_and_holds_neither_key_nor_token() {
    let registry = PackageRegistry::named().await;
    let mut gateway = registry.gateway();
    gateway.configure(&(shell("a") + &registry.config("npm"))).serve().await;
    let tape = format!("{}/npm/tape", registry.url);
    assert_eq!(
        statuses(&gateway, &[tape.clone(), format!("-H 'Host: example.com' {tape}")]).await,
        "200 421"
    );

    let authority = printed(&gateway, "openssl x509 -text <$SSL_CERT_FILE").await;
    assert!(
        authority.contains("Permitted:") && authority.contains("DNS:packages.example.com"),
        "{authority}"
    );
    let with_the_last_turns =
        format!("echo '{authority}' >/tmp/old; curl -s --cacert /tmp/old {tape}; echo $?");
    assert_eq!(printed(&gateway, &with_the_last_turns).await, "60");

    let (start, end) = TOKEN.split_at(5);
    let places = "/.hopgate/registries /etc /home /tmp /workspace /proc/[0-9]*/environ /proc/[0-9]*/cmdline";
    let search = format!("echo 'PRIVATE KEY\n{start}''{end}' | grep -rlsaFf - {places}; echo searched");
    assert_eq!(printed(&gateway, &search).await, "searched");
}

#[tokio::test]
async fn a_registry_on_the_hosts_loopback_leaves_the_sandboxs_own_loopback_free() {
    let registry = PackageRegistry::start("https").await;
    let python = tools::installed("bin/python3").canonicalize().unwrap();
    let agent = shell("a")
        .replace("read_paths = [", &format!("read_paths = [{:?}, ", python.ancestors().nth(2).unwrap()));
    let by_name = registry.config("go").replace("127.0.0.1", "localhost");
    let mut gateway = registry.gateway();
    gateway.configure(&(agent + &registry.config("npm") + &by_name)).serve().await;

    let (url, named, own) = (&registry.url, registry.url.replace("127.0.0.1", "localhost"), free_port());
    let script = format!(
        "echo mine >file; {python:?} -m http.server -b 127.0.0.1 {own} >/dev/null 2>&1 & \
         until curl -sf 127.0.0.1:{own}/file; do sleep 0.1; done; \
         curl -sf {named}/go/example.com/greeting/@v/list; curl -sf {url}/npm/tape | head -c 15"
    );
    assert_eq!(printed(&gateway, &script).await, "mine\nv1.0.0\n{\"name\": \"tape\"");
}

#[tokio::test]
async fn a_registry_that_the_gateway_does_not_trust_is_sent_nothing() {
    let registry = PackageRegistry::start("https").await;
    let gateway = Gateway::start(&(shell("a") + &registry.config("npm"))).await;
    let told = progress(&gateway, &format!("curl {}/npm/tape", registry.url)).await;
    assert!(told.contains("the gateway's `SSL_CERT_FILE`"), "{told}");
    assert_eq!(registry.log(), "");
}

#[tokio::test]
async fn repos_chooses_who_gets_a_registry_and_a_reload_changes_it() {
    let (registry, forge) = (Recorder::start().await, Forge::start().await);
    let config =
        |repos: &str| format!("{}{}repos = {repos:?}\n{}", shell("a"), registry.config(), forge.config());
    let mut gateway = Gateway::start(&config("other/*")).await;
    let (agent, script) = (gateway.agent("a"), format!("curl -sf {}/npm/a || echo no", registry.url));
    let in_repo =
        async || agent.send(Message::from(script.as_str()).meta("repo", forge.repo.as_str())).await.answer();
    assert_eq!(in_repo().await, "no");

    gateway.configure(&config("ACME/*")).signal(Signal::HUP);
    until("the registry", async || in_repo().await == "ok").await;
    assert_eq!(agent.send(script.as_str()).await.answer(), "no");
}

#[tokio::test]
async fn a_set_up_whose_token_is_refused_names_the_registry() {
    let registry = Recorder::start().await;
    let project = Project::with_setup(&format!("curl -s --fail-with-body {}/npm/denied", registry.url)).await;
    let gateway = Gateway::start(&(shell("a") + &registry.config())).await;
    let task = gateway.agent("a").send(project.ask("echo hello")).await;
    let told = task.status_text();
    assert_eq!(task.outcome(), "environment");
    assert!(
        told.contains("code 22. The registry `internal` answered 401") && !told.contains(TOKEN),
        "{told}"
    );
}

#[tokio::test]
async fn a_turn_in_an_image_gets_its_registries_and_the_tools_files() {
    let (registry, images) = (Recorder::start().await, ImageRegistry::start().await);
    let image = images.push("team/dev:1", &[]).await;
    let setup = format!("wget -Y off -qO /env/got {}/npm/a", registry.url);
    let project = Project::new(&format!("[environment]\nimage = {image:?}\nsetup = {setup:?}")).await;
    let more = "default_for = ['cargo', 'maven']\n[environments]\nimages = ['127.0.0.1:*/team/*']\n";
    let gateway = Gateway::start(&(shell("a") + &registry.config() + more)).await;
    let script = "test -s $SSL_CERT_FILE -a -s /.cargo/config.toml -a -s /etc/mavenrc && cat /env/got";
    assert_eq!(gateway.agent("a").send(project.ask(script)).await.answer(), "ok");
    assert_eq!(registry.take(), [format!("GET /npm/a Bearer {TOKEN}")]);
}

#[tokio::test]
async fn a_refused_registry_says_how_to_get_an_environment() {
    let (registry, gateway) = (Recorder::start().await, Gateway::start(&shell("a")).await);
    let told = progress(&gateway, &format!("curl --noproxy '' {}/npm/tape", registry.url)).await;
    assert!(told.contains("`hopgate env init`") && told.contains("`[registries]`"), "{told}");
    let told = progress(&gateway, &format!("curl --noproxy '' {}/news", registry.url)).await;
    assert!(told.contains("was refused") && !told.contains("env init"), "{told}");
}

#[tokio::test]
async fn a_wrong_table_names_its_mistake_and_shows_no_secret() {
    let mut gateway = Gateway::stopped();
    for (keys, words) in [
        ("url = 'https://example.com/?key=hunter22'", "no query"),
        ("url = 'https://me:hunter22@example.com/'", "cannot hold a user"),
        ("url = 'https://example.com'\nusername = 'me'\ntoken = 'hunter22'", "either `token`, or both"),
        ("url = 'https://example.com'\npassword = 'hunter22'", "either `token`, or both"),
        ("url = 'https://example.com'\nrepos = ['acme']", "`owner/*`"),
        ("url = 'https://example.com'\ndefault_for = ['carg']", "did you mean `cargo`"),
    ] {
        let output = gateway.configure(&format!("[registries.a]\n{keys}\n")).cli(&["config", "check"]).await;
        assert!(output.code == 2 && output.stderr.contains(words), "{output:?}");
        assert!(!output.stderr.contains("hunter22"), "{output:?}");
    }
}
