//! Brings a ledger to the current format, or refuses one from a later version.

use crate::{Error, Tx, error::Result, sql::Connection};

/// Step N takes format N to N + 1. A released step never changes.
const STEPS: [&str; 1] = [concat!(
    include_str!("../migrations/0001_core.sql"),
    include_str!("../migrations/0001_nodes.sql"),
    include_str!("../migrations/0001_forge.sql"),
    include_str!("../migrations/0001_memory.sql"),
    include_str!("../migrations/0001_overview.sql"),
    include_str!("../migrations/0001_workflows.sql")
)];
pub(crate) const FORMAT: u32 = STEPS.len() as u32;

pub(crate) fn migrate(connection: &Connection) -> Result<()> {
    if let Connection::Sqlite(sqlite) = connection {
        // Read before anything is set, so that a newer ledger stays untouched.
        format(&connection.tx())?;
        sqlite.make_durable()?;
    }
    // Nodes that start together take turns here.
    connection.begin_write()?;
    let found = format(&connection.tx())?;
    for (step, format) in STEPS.iter().zip(1..).filter(|(_, format)| *format > found) {
        connection
            .script("CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)")?;
        connection.script(step)?;
        connection.tx().set_setting("format", &u32::to_string(&format))?;
    }
    connection.run("COMMIT")
}

/// 0 is an empty database.
pub(crate) fn format(tx: &Tx) -> Result<u32> {
    if tx.columns("settings")?.is_empty() {
        return Ok(0);
    }
    let stored = tx.setting("format")?.unwrap_or_default();
    match stored.parse() {
        Ok(found) if found > FORMAT => Err(Error::NewerFormat { found, known: FORMAT }),
        Ok(found) => Ok(found),
        Err(_) => Err(Error::Corrupt(format!("the format `{stored}` is not a number"))),
    }
}
