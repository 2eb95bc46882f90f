//! Which forge's table the flags mean, and what they change in it.
//!
//! Invariant: a table that is there is never given to another server's kind, so adding a forge loses none.

use anyhow::Context;
use hopgate_dispatch::ForgeSettings;
use hopgate_forge_mirror::{ForgeKind, ForgeName, setup::detect_kind};
use toml_edit::{InlineTable, Item, Table, TableLike, value};

use super::{
    draft::{Draft, set},
    flags::{self, Init},
    secret::Slot,
};
use crate::config::{Address, ConfigError};

/// `[forge]` or one `[forges.NAME]`.
pub(super) struct ForgeTable {
    /// What it asks for once the flags are merged in, without its secrets.
    pub(super) wanted: ForgeSettings,
    pub(super) is_new: bool,
    /// Its `NAME` as written.
    key: Option<String>,
}

/// A forge's table as the config has it.
#[derive(Clone)]
struct Written {
    key: Option<String>,
    url: Option<Address>,
    kind: ForgeKind,
    item: Item,
}

impl Written {
    fn all(draft: &Draft) -> Vec<Self> {
        let named =
            draft.document.get("forges").and_then(Item::as_table_like).into_iter().flat_map(|all| all.iter());
        let default = draft.document.get("forge").map(|item| (None, item));
        let all = default.into_iter().chain(named.map(|(key, item)| (Some(key.to_owned()), item)));
        all.map(|(key, item)| {
            let text = |key: &str| item.get(key).and_then(Item::as_str);
            Self {
                key,
                url: text("url").and_then(|url| url.to_owned().try_into().ok()),
                kind: text("kind").and_then(|name| flags::kind(name).ok()).unwrap_or_default(),
                item: item.clone(),
            }
        })
        .collect()
    }

    fn name(&self) -> ForgeName {
        ForgeName::stored(self.key.as_deref().unwrap_or_default())
    }

    fn is_at(&self, url: &Address) -> bool {
        self.url.as_ref().is_some_and(|own| own.base() == url.base())
    }
}

fn word_for(kind: ForgeKind) -> String {
    kind.to_string().to_lowercase()
}

pub(super) fn is_like_gitea(kind: ForgeKind) -> bool {
    matches!(kind, ForgeKind::Gitea | ForgeKind::Forgejo)
}

impl ForgeTable {
    /// Finds or adds the table, and merges the flags into it.
    pub(super) async fn merge(draft: &mut Draft, flags: &Init) -> anyhow::Result<Self> {
        let all = Written::all(draft);
        let mut written = match (&flags.name, &flags.forge) {
            (Some(name), _) => all.iter().find(|it| it.name() == *name),
            (None, Some(url)) => all.iter().find(|it| it.is_at(url)),
            (None, None) => all.first().filter(|it| it.key.is_none() || all.len() == 1),
        };
        let url = flags.forge.clone().or_else(|| written?.url.clone()).ok_or_else(|| {
            ConfigError(match (&flags.name, all.is_empty()) {
                (Some(name), _) => {
                    format!("the config has no forge `{name}` yet; name its address with --forge")
                }
                (None, true) => "the config has no forge yet; name its address with --forge".into(),
                (None, false) => "the config has several forges; choose one with --name".into(),
            })
        })?;
        let kind = match flags.kind.or(written.map(|it| it.kind)) {
            Some(kind) => kind,
            None => ask_for_kind(&url, flags).await?,
        };
        let mut key = written.map_or(flags.name.as_ref().map(ToString::to_string), |it| it.key.clone());
        if written.is_none() && flags.name.is_none() && !all.is_empty() {
            // A new address for the default Gitea is a move, as it was before there were several forges.
            written = all.first().filter(|it| it.key.is_none() && it.kind == kind && is_like_gitea(kind));
            key = written.is_none().then(|| word_for(kind));
            if key.is_some() && all.iter().any(|it| it.kind == kind || it.name().as_str() == word_for(kind)) {
                let advice = "add this one under a name with --name, or if it has moved, change its `url`";
                return Err(
                    ConfigError(format!("the config has a {kind} at another address; {advice}")).into()
                );
            }
        }
        let is_moved = written.is_some_and(|it| !it.is_at(&url));
        if let Some(old) = written.filter(|it| is_moved && (it.kind != kind || !is_like_gitea(kind))) {
            let table = old.name().table();
            let advice = "choose another --name, or if it has moved, change its `url`";
            return Err(
                ConfigError(format!("`[{table}]` is a {} at another address; {advice}", old.kind)).into()
            );
        }
        let name = ForgeName::stored(key.as_deref().unwrap_or_default());
        let needs_audit_repo = name.is_default()
            || !all.iter().any(|it| it.name() != name && it.item.get("audit_repo").is_some());
        let mut base = ForgeSettings::new(url.0.clone(), "".into(), "").named(name);
        base.kind = kind;
        let wanted = wanted(base, &url, written.map(|it| &it.item), flags, needs_audit_repo)?;
        let table = Self { wanted, is_new: written.is_none(), key };
        table.write(draft, &url, flags)?;
        Ok(table)
    }

    fn path(&self) -> Vec<&str> {
        self.key.as_deref().map_or_else(|| vec!["forge"], |key| vec!["forges", key])
    }

    pub(super) fn get<'a>(&self, draft: &'a Draft, key: &str) -> Option<&'a Item> {
        self.path().into_iter().chain([key]).try_fold(draft.document.as_item(), |item, part| item.get(part))
    }

    /// Its keys. A table that is missing is added.
    pub(super) fn keys<'a>(&self, draft: &'a mut Draft) -> anyhow::Result<&'a mut dyn TableLike> {
        let mut new = Table::new();
        new.decor_mut()
            .set_prefix("\n# Every task is written to an issue, and `people` summon agents in `repos`.\n");
        let item = match &self.key {
            None => Some(draft.document.entry("forge").or_insert(Item::Table(new))),
            Some(key) => {
                let mut all = Table::new();
                all.set_implicit(true);
                let all = draft.document.entry("forges").or_insert(Item::Table(all));
                let new = if all.is_inline_table() { value(InlineTable::new()) } else { Item::Table(new) };
                all.as_table_like_mut().map(|all| all.entry(key).or_insert(new))
            }
        };
        item.and_then(Item::as_table_like_mut)
            .with_context(|| format!("`{}` is no table", self.wanted.name.table()))
    }

    fn write(&self, draft: &mut Draft, url: &Address, flags: &Init) -> anyhow::Result<()> {
        let (wanted, table) = (&self.wanted, self.keys(draft)?);
        let is_other_kind = wanted.kind != ForgeKind::default();
        let has_audit_repo = !wanted.audit_repo.is_empty();
        let keys: [(&str, Option<toml_edit::Value>, bool); 6] = [
            (
                "kind",
                (is_other_kind || flags.kind.is_some()).then(|| word_for(wanted.kind).into()),
                flags.kind.is_some(),
            ),
            ("url", Some(url.base().into()), flags.forge.is_some()),
            ("api_url", flags.api_url.as_ref().map(|url| url.base().into()), true),
            (
                "audit_repo",
                has_audit_repo.then(|| wanted.audit_repo.as_str().into()),
                flags.audit_repo.is_some(),
            ),
            ("repos", Some(wanted.repos.iter().collect()), !flags.repos.is_empty()),
            ("people", Some(wanted.people.iter().collect()), !flags.people.is_empty()),
        ];
        for (key, new, is_given) in keys {
            if let Some(new) = new.filter(|_| is_given || !table.contains_key(key)) {
                set(table, key, new);
            }
        }
        Ok(())
    }

    /// A secret's file has its forge's name in front, so that no two forges share one.
    pub(super) fn file(&self, name: &str) -> String {
        if self.wanted.name.is_default() { name.to_owned() } else { format!("{}.{name}", self.wanted.name) }
    }

    pub(super) fn token(&self, draft: &mut Draft) -> anyhow::Result<Slot> {
        draft.slot(&self.path(), "token", &self.file("forge.token"))
    }

    pub(super) fn webhook_secret(&self, draft: &mut Draft) -> anyhow::Result<Slot> {
        draft.slot(&self.path(), "webhook_secret", &self.file("webhook.secret"))
    }

    /// The App's key. With an `id`, the table names that App from now on.
    pub(super) fn app_key(&self, draft: &mut Draft, id: Option<u64>) -> anyhow::Result<Slot> {
        let app = self.keys(draft)?.entry("app").or_insert(value(InlineTable::new()));
        if let (Some(app), Some(id)) = (app.as_table_like_mut(), id) {
            set(app, "id", i64::try_from(id)?.into());
        }
        draft.slot(&[self.path(), vec!["app"]].concat(), "private_key", &self.file("app.pem"))
    }

    pub(super) fn agent_token(&self, draft: &mut Draft, agent: &str) -> anyhow::Result<Slot> {
        let file = self.file(&format!("agent-{}.token", agent.to_lowercase()));
        let Some(key) = &self.key else { return draft.slot(&["agents", agent], "forge_token", &file) };
        let own = draft.document.get_mut("agents").and_then(|all| all.get_mut(agent));
        if let Some(own) = own.and_then(Item::as_table_like_mut) {
            own.entry("forge_tokens").or_insert(value(InlineTable::new()));
        }
        draft.slot(&["agents", agent, "forge_tokens"], key, &file)
    }

    /// Where the forge is to send its webhooks.
    pub(super) fn webhook_url(&self, draft: &Draft) -> String {
        draft.gateway_url() + &self.wanted.webhook_path()
    }
}

async fn ask_for_kind(url: &Address, flags: &Init) -> anyhow::Result<ForgeKind> {
    match detect_kind(&url.0).await {
        Ok(Some(kind)) => Ok(kind),
        // Signing in says what is wrong with a Gitea.
        _ if flags.admin.is_some() && !flags.brings_token() && flags.api_url.is_none() => {
            Ok(ForgeKind::Gitea)
        }
        Ok(None) => {
            Err(ConfigError(format!("{} does not show which forge it is; say so with --kind", url.base()))
                .into())
        }
        Err(error) => {
            Err(error).with_context(|| format!("nothing answers at {}; correct --forge", url.base()))
        }
    }
}

fn wanted(
    mut wanted: ForgeSettings,
    url: &Address,
    written: Option<&Item>,
    flags: &Init,
    needs_audit_repo: bool,
) -> Result<ForgeSettings, ConfigError> {
    let text = |key: &str| written?.get(key)?.as_str().map(str::to_owned);
    let list = |key: &str, more: &[String]| -> Vec<String> {
        let names = written.and_then(|table| table.get(key)?.as_array());
        let names = names.into_iter().flatten().filter_map(|name| name.as_str().map(str::to_owned));
        names.chain(text(key)).chain(more.iter().cloned()).collect()
    };
    // People paste a repository's address.
    let name = |repo: &String| match repo.trim().strip_prefix(url.base()) {
        Some(path) => path.trim_matches('/').trim_end_matches(".git").to_owned(),
        None => repo.trim().trim_end_matches('/').to_owned(),
    };
    wanted.repos = list("repos", &flags.repos).iter().map(name).collect();
    if let Some(foreign) = wanted.repos.iter().find(|repo| repo.contains("://")) {
        return Err(ConfigError(format!("{foreign} is not on {}; give --repo as owner/name", url.base())));
    }
    wanted.people = list("people", &flags.people);
    if wanted.people.is_empty() {
        wanted.people.extend(flags.admin.clone());
    }
    let owner = wanted.repos.first().and_then(|repo| repo.rsplit_once('/')).map(|(owner, _)| owner);
    let usual =
        owner.or(flags.admin.as_deref()).filter(|_| needs_audit_repo).map(|it| format!("{it}/agent-audit"));
    wanted.audit_repo =
        flags.audit_repo.as_ref().map(name).or_else(|| text("audit_repo")).or(usual).unwrap_or_default();
    if wanted.audit_repo.is_empty() && (needs_audit_repo || wanted.repos.is_empty()) {
        return Err(ConfigError("name a repository with --repo, as owner/name".into()));
    }
    wanted.api_url = flags.api_url.clone().or_else(|| text("api_url")?.try_into().ok()).map(|url| url.0);
    let mut wanted = wanted.checked().map_err(|error| ConfigError(error.to_string()))?;
    for names in [&mut wanted.repos, &mut wanted.people] {
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
    }
    Ok(wanted)
}
