//! Brings a ledger to the current format, or refuses one from a later version.

use crate::{Error, error::Result, sql::Connection};

/// Step N takes format N to N + 1. A released step never changes.
const STEPS: [&str; 1] = [concat!(
    include_str!("../migrations/0001_core.sql"),
    include_str!("../migrations/0001_forge.sql"),
    include_str!("../migrations/0001_memory.sql"),
    include_str!("../migrations/0001_overview.sql"),
    include_str!("../migrations/0001_workflows.sql")
)];
const FORMAT: u32 = STEPS.len() as u32;

pub(crate) fn migrate(connection: &Connection) -> Result<()> {
    // Read before anything is set, so that a newer ledger stays untouched.
    let found = format(connection)?;
    if found > FORMAT {
        return Err(Error::NewerFormat { found, known: FORMAT });
    }
    connection.make_durable()?;
    for (step, format) in STEPS.iter().zip(1..).filter(|(_, format)| *format > found) {
        connection.begin_write()?;
        connection.run("CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)")?;
        connection.script(step)?;
        connection.tx().set_setting("format", &u32::to_string(&format))?;
        connection.run("COMMIT")?;
    }
    Ok(())
}

fn format(connection: &Connection) -> Result<u32> {
    if !connection.has_table("settings")? {
        return Ok(0);
    }
    let stored = connection.tx().setting("format")?.unwrap_or_default();
    stored.parse().map_err(|_| Error::Corrupt(format!("the format `{stored}` is not a number")))
}
