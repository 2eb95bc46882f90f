//! Makes a GitHub App from a manifest, waits for its installation, and keeps its webhook right.
//!
//! Invariant: GitHub gives an App's key once, so it and the config are written before anything else can fail.

use std::time::Duration;

use anyhow::{Context, bail};
use hopgate_forge_mirror::{
    App, ForgeError,
    setup::{AppSettings, PlainClient, app_permissions, github_events},
};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::browser::{Browser, PATIENCE};
use crate::{
    init::{
        secret,
        session::{Actor, Session, explained},
    },
    text_file::{expand_home, read_text},
};

const LONGEST_NAME: usize = 34;
const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
struct Made {
    #[serde(flatten)]
    app: AppSettings,
    pem: String,
    webhook_secret: Option<String>,
}

pub(super) async fn set_up(mut session: Session<'_>, admin: Option<Actor>) -> anyhow::Result<()> {
    // It is kept until the end, as it sends the browser on to the installation.
    let mut browser = None;
    let app = match known(&mut session).await? {
        Some(app) => app,
        None => match make(&mut session, admin.as_ref(), &mut browser).await? {
            Some(app) => app,
            None => return Ok(()),
        },
    };
    let actor = sign_in(&session, app).await?;
    wait_for_installation(&mut session, &actor.plain).await?;
    if admin.is_none() && !session.flags.dry_run {
        session.check_people(&actor).await?;
        session.lacks_audit_repo(&actor).await?;
    }
    webhook(&mut session, &actor.plain).await
}

async fn sign_in(session: &Session<'_>, app: App) -> anyhow::Result<Actor> {
    let (mut access, id) = (session.wanted().access(), app.id);
    access.app = Some(app);
    match Actor::of(&access).await {
        Err(ForgeError::Unauthorized | ForgeError::NotFound) => bail!(
            "GitHub has no App {id} with that key; make a new key in the App's settings and give it with --app-id \
             and --app-key, or for a new App remove `app` from the config, and the key's file"
        ),
        actor => actor.map_err(explained),
    }
}

/// The App of the flags or the config.
async fn known(session: &mut Session<'_>) -> anyhow::Result<Option<App>> {
    let (table, flags) = (session.table, session.flags);
    let written =
        table.get(session.draft, "app").and_then(|app| u64::try_from(app.get("id")?.as_integer()?).ok());
    let Some(id) = flags.app_id.or(written) else { return Ok(None) };
    let slot = table.app_key(session.draft, Some(id))?;
    let brought = flags.app_key.as_ref().map(|file| read_text(&expand_home(file))).transpose()?;
    let key = brought.map(|key| SecretString::from(key.trim())).or_else(|| slot.value.clone());
    let key = key.with_context(|| {
        format!("the key of the App {id} is missing; make one in its settings, and give it with --app-id and --app-key")
    })?;
    let app = App::new(id, key.clone());
    let login = sign_in(session, app.clone()).await?.login;
    if slot.value.as_ref().is_some_and(|kept| kept.expose_secret() == key.expose_secret()) {
        session.steps.found(format!("the App {login} and its key"))?;
    } else {
        let what = format!("keep the key of the App {login} in {}", slot.file()?.display());
        session.steps.take(what, async { slot.keep(&key) }).await?;
    }
    Ok(Some(app))
}

/// `None` in a dry run.
async fn make(
    session: &mut Session<'_>,
    admin: Option<&Actor>,
    browser: &mut Option<Browser>,
) -> anyhow::Result<Option<App>> {
    let (table, wanted) = (session.table, session.wanted());
    let owner = sole_owner(session)?;
    let anonymous = PlainClient::new(&wanted.access())?;
    let buttons = buttons(session, admin.map_or(&anonymous, |admin| &admin.plain), owner).await?;
    let (key, hook_url) = (table.app_key(session.draft, Some(0))?, session.webhook_url());
    let file = key.file()?.display();
    if key.value.is_some() {
        bail!("{file} holds the key of an App already; give its id with --app-id, or remove the file");
    }
    let hook_secret = hook_url.as_ref().map(|_| table.webhook_secret(session.draft)).transpose()?;
    let manifest = manifest(session, owner, hook_url.as_deref());
    let no_browser = session.flags.no_browser || std::env::var_os("SSH_CONNECTION").is_some();
    let made = async {
        key.check_writable()?;
        let browser = browser.insert(Browser::open(manifest, &buttons, no_browser).await?);
        let made = convert(&anonymous, browser).await?;
        key.keep(&made.pem.trim().into())?;
        Ok(made)
    };
    let Some(made) =
        session.steps.take(format!("make an App for {owner}, with its key in {file}"), made).await?
    else {
        return Ok(None);
    };
    // A secret that only the operator can change is given to the App later.
    if let Some(slot) = hook_secret.filter(|slot| slot.file().is_ok()) {
        slot.keep(&made.webhook_secret.map_or_else(secret::random, Into::into))?;
    }
    table.app_key(session.draft, Some(made.app.id))?;
    session.draft.save(session.steps).await?;
    browser.iter().for_each(|browser| browser.send_on(made.app.install_url()));
    Ok(Some(App::new(made.app.id, made.pem.into())))
}

async fn convert(anonymous: &PlainClient, browser: &mut Browser) -> anyhow::Result<Made> {
    loop {
        let code = browser.code().await?;
        match anonymous.write(Method::POST, &["app-manifests", &code, "conversions"], Value::Null).await {
            Ok(made) => return Ok(made),
            Err(ForgeError::NotFound) => {
                eprintln!("GitHub does not know that code. One is good once, for an hour.")
            }
            Err(error) => {
                eprintln!("The App was not fetched: {error}. To try again, paste this code: {code}")
            }
        }
    }
}

fn watched<'a>(session: &Session<'a>) -> Vec<&'a str> {
    let wanted = session.wanted();
    wanted.repos.iter().chain([&wanted.audit_repo]).map(String::as_str).filter(|it| !it.is_empty()).collect()
}

/// A private App can be installed only on the account that owns it.
fn sole_owner<'a>(session: &Session<'a>) -> anyhow::Result<&'a str> {
    let mut owners = watched(session).into_iter().filter_map(|repo| repo.split('/').next());
    let first = owners.next().unwrap_or_default();
    if let Some(other) = owners.find(|owner| *owner != first) {
        bail!(
            "an App serves one account, and these are {first} and {other}; run this for each, with a --name of its own"
        );
    }
    Ok(first)
}

/// Each button's label, and the page that it posts to. A server that answers no stranger gets both.
async fn buttons(
    session: &Session<'_>,
    client: &PlainClient,
    owner: &str,
) -> anyhow::Result<Vec<(String, String)>> {
    #[derive(Deserialize)]
    struct Account {
        #[serde(rename = "type")]
        kind: String,
    }
    let web = session.wanted().url.as_str().trim_end_matches('/');
    let of_user = (format!("Create the App as the user {owner}"), format!("{web}/settings/apps/new"));
    let of_organisation = (
        format!("Create the App in the organisation {owner}"),
        format!("{web}/organizations/{owner}/settings/apps/new"),
    );
    Ok(match client.get::<Account>(&["users", owner]).await {
        Ok(account) if account.kind == "Organization" => vec![of_organisation],
        Ok(_) => vec![of_user],
        Err(ForgeError::NotFound) => {
            bail!("GitHub has no user or organisation `{owner}`; correct --repo or --forge")
        }
        Err(ForgeError::Unauthorized | ForgeError::Forbidden(_) | ForgeError::Busy { status: 429, .. }) => {
            vec![of_organisation, of_user]
        }
        Err(error) => return Err(explained(error)),
    })
}

fn manifest(session: &Session<'_>, owner: &str, hook_url: Option<&str>) -> serde_json::Map<String, Value> {
    let wanted = session.wanted();
    let has_teams = wanted.people.iter().any(|name| name.contains('/'));
    let mut keys = vec![
        // A name is unique on all of GitHub, whose page lets the person change it.
        ("name", json!(format!("{:.LONGEST_NAME$}", format!("{}-{owner}", session.flags.account)))),
        ("url", json!(format!("{}/{owner}", wanted.url.as_str().trim_end_matches('/')))),
        ("description", json!("Runs coding agents when people ask for them in issues and pull requests.")),
        ("public", json!(false)),
        ("default_permissions", json!(app_permissions(has_teams))),
    ];
    // GitHub refuses a webhook without an address, even one that is off.
    if let Some(url) = hook_url {
        keys.extend([
            ("hook_attributes", json!({ "url": url, "active": true })),
            ("default_events", json!(github_events())),
        ]);
    }
    keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

async fn wait_for_installation(session: &mut Session<'_>, app: &PlainClient) -> anyhow::Result<()> {
    let (wanted, all) = (session.wanted(), watched(session));
    let uncovered = async |repos: &[&str]| {
        let mut missing = Vec::new();
        for repo in repos {
            if app.installation(repo).await?.is_none() {
                missing.push((*repo).to_owned());
            }
        }
        Ok::<_, ForgeError>(missing)
    };
    let mut missing = uncovered(&all).await.map_err(explained)?;
    if missing.is_empty() {
        return session.steps.found(format!("the App's installation on {}", all.join(", ")));
    }
    let what = format!("install the App on {}", missing.join(", "));
    let waited = async {
        let (page, deadline) = (app.app().await.map_err(explained)?.install_url(), Instant::now() + PATIENCE);
        if let Some((owner, name)) =
            wanted.audit_repo.split_once('/').filter(|_| missing.contains(&wanted.audit_repo))
        {
            let web = wanted.url.as_str().trim_end_matches('/');
            eprintln!(
                "\nAn App cannot make repositories. Unless {owner}/{name} is there, make it, as a private one:\n  \
                 {web}/new?owner={owner}&name={name}&visibility=private"
            );
        }
        eprintln!("\nInstall the App on {}:\n  {page}\n", missing.join(", "));
        while !missing.is_empty() {
            if Instant::now() > deadline {
                bail!(
                    "it is not on {} yet; check those names in the config, then run this again",
                    missing.join(", ")
                );
            }
            tokio::time::sleep(LOOK_EVERY).await;
            match uncovered(&all).await {
                Ok(now) if now != missing && !now.is_empty() => {
                    eprintln!("Still waiting for {}, which the App cannot see.", now.join(", "));
                    missing = now;
                }
                Ok(now) => missing = now,
                Err(error) if error.is_temporary() => {
                    tokio::time::sleep(error.retry_after().unwrap_or_default()).await
                }
                Err(error) => return Err(explained(error)),
            }
        }
        Ok(())
    };
    session.steps.take(what, waited).await.map(drop)
}

async fn webhook(session: &mut Session<'_>, app: &PlainClient) -> anyhow::Result<()> {
    let Some(url) = session.webhook_url() else { return session.note_polling() };
    let Some(now) = app.app_webhook().await.map_err(explained)? else {
        return session.steps.warn(format!(
            "the App has no webhook, and no API turns it on, so the gateway polls. In the App's settings make it \
             active with the address {url}, subscribe to {}, then run this again",
            github_events().join(", ")
        ));
    };
    let slot = session.table.webhook_secret(session.draft)?;
    if now == url && slot.value.is_some() && slot.file().is_ok() {
        return session.steps.found("the App's webhook");
    }
    let secret = slot.value.clone().unwrap_or_else(secret::random);
    let changed = async {
        if slot.value.is_none() {
            slot.file()?;
        }
        let config = json!({ "url": url, "content_type": "json", "secret": secret.expose_secret() });
        app.write::<IgnoredAny>(Method::PATCH, &["app", "hook", "config"], config)
            .await
            .map_err(explained)?;
        // It is kept last, so that a run that breaks off is followed by one that sets another.
        if slot.value.is_none() { slot.keep(&secret) } else { Ok(()) }
    };
    session
        .steps
        .take(format!("give the App's webhook its secret and the address {url}"), changed)
        .await
        .map(drop)
}
