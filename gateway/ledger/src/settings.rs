//! Single named values, such as the kill switch.

use crate::{error::Result, locks::Key, notice::Notice, sql::params, tx::Tx};

impl Tx<'_> {
    /// A named value.
    pub fn setting(&self, name: &str) -> Result<Option<String>> {
        self.lock(Key::Name, name)?;
        self.read_setting(name)
    }

    fn read_setting(&self, name: &str) -> Result<Option<String>> {
        self.one("SELECT value FROM settings WHERE name = $1", params![name], |row| row.get())
    }

    /// Sets a named value.
    pub fn set_setting(&mut self, name: &str, value: &str) -> Result<()> {
        self.lock(Key::Name, name)?;
        self.evict(|recent| &mut recent.switches, name);
        let sql =
            "INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = excluded.value";
        self.execute(sql, params![name, value])
    }

    /// Whether the kill switch is on.
    pub fn paused(&self) -> Result<bool> {
        // Every launch reads it. It needs no lock, as only an exclusive write changes it.
        let load = || Ok(Some(self.read_setting("paused")?.is_some_and(|value| value == "true")));
        Ok(self.cached(|recent| &mut recent.switches, "paused", load)? == Some(true))
    }

    /// Sets the kill switch.
    pub fn set_paused(&mut self, paused: bool) -> Result<()> {
        self.lock_all()?;
        self.notify(Notice::Paused(paused));
        self.set_setting("paused", &paused.to_string())
    }
}
