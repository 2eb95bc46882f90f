//! Remembers from when each trigger counts, so that a new one does not fire for every pull request that is open.

use std::collections::BTreeMap;

use hopgate_ledger::{Tx, now};
use hopgate_tasks::{Result, Rules, triggers::Trigger};

use crate::store::Store;

const SETTING: &str = "forge_triggers_since";

/// Notes the triggers that are new, and forgets those that are gone.
pub(crate) async fn note_new(store: &Store, rules: &Rules) -> Result<()> {
    let names = Vec::from_iter(rules.triggers.iter().filter(|it| it.on.is_forge_event()).map(name_of));
    let noted = store.write(move |_, tx| {
        let known = load(tx)?;
        let times = BTreeMap::from_iter(
            names.iter().map(|name| (name.clone(), known.get(name).map_or_else(now, |at| *at))),
        );
        if times == known { Ok(()) } else { save(tx, &times) }
    });
    noted.await
}

/// When a trigger was first configured. A node with another config may have forgotten it, and then that is now.
pub(super) fn of(tx: &mut Tx, trigger: &Trigger) -> Result<i64> {
    let mut times = load(tx)?;
    let since = *times.entry(name_of(trigger)).or_insert_with(now);
    save(tx, &times).map(|()| since)
}

fn name_of(trigger: &Trigger) -> String {
    format!("{} on {}", trigger.name, trigger.on)
}

fn load(tx: &Tx) -> Result<BTreeMap<String, i64>> {
    Ok(tx.setting(SETTING)?.and_then(|stored| serde_json::from_str(&stored).ok()).unwrap_or_default())
}

fn save(tx: &mut Tx, times: &BTreeMap<String, i64>) -> Result<()> {
    Ok(tx.set_setting(SETTING, &serde_json::json!(times).to_string())?)
}
