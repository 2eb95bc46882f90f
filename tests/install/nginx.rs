//! The example for nginx, in a real nginx with TLS and a path prefix.

use serde_json::{Value, json};

use super::{bash, example};
use crate::support::*;

#[tokio::test]
async fn cards_tokens_large_requests_live_events_and_grpc_pass_through_nginx() {
    let port = free_port();
    let (origin, public) = (format!("https://127.0.0.1:{port}"), format!("https://127.0.0.1:{port}/ai"));
    let config =
        format!("public_url = {public:?}\n[clients.ci]\nsecret = \"a-long-secret\"\n{}", shell("sh"));
    let gateway = Gateway::start(&config).await;
    let folder = gateway.folder.to_str().unwrap();

    let mut certify = bash(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout privkey.pem -out fullchain.pem",
    );
    Output::of(certify.current_dir(folder), "").await.ok();
    let server = example("nginx.conf")
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("/etc/hopgate/tls", folder)
        .replace("127.0.0.1:8700", gateway.url.trim_start_matches("http://"));
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {folder}/{kind};\n"));
    let whole = format!(
        "user nobody nogroup;\ndaemon off;\nmaster_process off;\npid {folder}/nginx.pid;\nerror_log stderr;\nevents {{}}\n\
         http {{\naccess_log off;\n{}{server}}}",
        temporary.concat()
    );
    let mut nginx = tools::command(tools::installed("bin/nginx"));
    let _nginx = nginx.args(["-e", "stderr", "-c"]).arg(gateway.write("nginx.conf", whole)).spawn().unwrap();

    let certificate =
        reqwest::Certificate::from_pem(&std::fs::read(gateway.folder.join("fullchain.pem")).unwrap());
    let https = reqwest::Client::builder().no_proxy().tls_certs_only([certificate.unwrap()]).build().unwrap();
    let read = async |request: reqwest::RequestBuilder| request.send().await.ok()?.json::<Value>().await.ok();

    let discovery = format!("{origin}/.well-known/oauth-authorization-server/ai");
    let issuer = eventually("nginx", async || read(https.get(&discovery)).await).await;
    let ask = https.post(issuer["token_endpoint"].as_str().unwrap()).basic_auth("ci", Some("a-long-secret"));
    let grant = read(ask.form(&[("grant_type", "client_credentials")])).await.unwrap();
    let card = read(https.get(format!("{public}/agents/sh/.well-known/agent-card.json"))).await.unwrap();

    let gate = Gate::closed();
    let parts = json!([{"text": format!("wc -c </input/big.bin; {}", gate.wait())},
        {"raw": "AAAA".repeat(500_000), "filename": "big.bin"}]);
    let params = json!({"message": Message::new("").with("parts", parts).0});
    let send =
        https.post(card["supportedInterfaces"][0]["url"].as_str().unwrap()).header("A2A-Version", "1.0");
    let send =
        send.json(&json!({"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": params}));
    let mut stream =
        Stream::new(send.bearer_auth(grant["access_token"].as_str().unwrap()).send().await.unwrap());

    stream.read_until("words from a task that still runs", |stream| stream.reply() == "1500000").await;
    gate.open();
    assert_eq!(stream.finish().await.states().last().unwrap(), "completed");

    let mut client = tools::script("examples/clients/client.py", "python-a2a-grpc");
    for variable in ["SSL_CERT_FILE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] {
        client.env(variable, gateway.folder.join("fullchain.pem"));
    }
    client.env("HOPGATE_TOKEN", grant["access_token"].as_str().unwrap());
    client.args([&format!("{public}/agents/sh/"), "printf hello", &Gate::closed().wait(), "GRPC"]);
    assert_eq!(
        Output::of(&mut client, "").await.ok(),
        "streamed: hello\nfetched: TASK_STATE_COMPLETED hello\ncanceled: TASK_STATE_CANCELED\n"
    );
}
