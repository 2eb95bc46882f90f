//! Copies a whole ledger: for a backup, or from SQLite to PostgreSQL.

use std::{path::Path, time::Duration};

use crate::{
    error::{Error, Result},
    ledger::{FILE, lock_folder, private_file, unusable},
    migrate::{self, migrate},
    sql::{Connection, Location, Server, params},
    tx::Tx,
};

const TIMEOUT: Duration = Duration::from_mins(30);
/// These describe running nodes, and mean nothing elsewhere.
const NODE_TABLES: [&str; 4] = ["nodes", "holds", "rates", "followers"];

/// Writes the ledger of a data folder, or the one at `database_url`, as a SQLite ledger in the folder `to`.
/// Gateways may be running. The copy is paused, because what it has queued may have run since.
pub async fn back_up(folder: &Path, database_url: Option<&str>, to: &Path) -> Result<()> {
    let from = database_url
        .map_or_else(|| existing(folder), |url| Ok(Location::Server(Server::new(url)?.or_read_only())))?;
    let (path, to) = (to.join(FILE), to.to_owned());
    blocking(move || {
        let source = from.connect(TIMEOUT)?;
        private_file(&path).map_err(|error| unusable(&to, &error))?;
        if let Connection::Sqlite(_) = source {
            source.tx().execute("VACUUM INTO $1", params![*path.to_string_lossy()])?;
        }
        let target = Location::File(path).connect(TIMEOUT)?;
        if let Connection::Postgres(_) = source {
            copy(&source, &target, |_| Ok(()))?;
        }
        target.tx().set_paused(true)
    })
    .await
}

/// Copies a stopped gateway's SQLite ledger into an empty PostgreSQL database, and returns how many rows it had.
/// `node` is the name of the node that has the sessions. The file is then renamed to `ledger.db.copied`.
pub async fn copy_to_postgres(folder: &Path, database_url: &str, node: &str) -> Result<u64> {
    let (from, to) = (existing(folder)?, Location::Server(Server::new(database_url)?));
    let (lock, node, folder) = (lock_folder(folder)?, node.to_owned(), folder.to_owned());
    blocking(move || {
        let _lock = lock;
        let source = from.connect(TIMEOUT)?;
        migrate(&source)?;
        let seat = |tx: &mut Tx| tx.execute("UPDATE sessions SET node = $1", params![node]);
        let rows = copy(&source, &to.connect(TIMEOUT)?, seat)?;
        // Closing it takes its log into the file.
        drop(source);
        let file = folder.join(FILE);
        std::fs::rename(&file, file.with_added_extension("copied"))
            .map_err(|error| unusable(&folder, &error))?;
        Ok(rows)
    })
    .await
}

fn existing(folder: &Path) -> Result<Location> {
    let path = folder.join(FILE);
    path.metadata()
        .map(|_| Location::File(path))
        .map_err(|_| Error::Copy(format!("there is no ledger in {}", folder.display())))
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or(Err(Error::Closed))
}

/// One snapshot into one transaction, so the target gets all of it or nothing.
fn copy(source: &Connection, target: &Connection, finish: impl FnOnce(&mut Tx) -> Result<()>) -> Result<u64> {
    source.begin_read()?;
    let from = source.tx();
    let format = migrate::format(&from)?;
    if format == 0 {
        return Err(Error::Copy(
            "the database has no ledger of this version; start the gateway on it once".into(),
        ));
    }
    // A backup taken before an upgrade keeps the old format, so that the old version can still open it.
    migrate::migrate_to(target, format)?;
    target.begin_write()?;
    let mut to = target.tx();
    let in_use = "SELECT 1 FROM threads UNION SELECT 1 FROM nodes UNION SELECT 1 FROM note_scopes";
    if to.one(in_use, params![], |_| Ok(()))?.is_some() {
        return Err(Error::Copy(
            "the target holds a ledger already, or a gateway runs on it; use an empty database".into(),
        ));
    }
    let mut rows = 0;
    for table in from.tables()?.into_iter().filter(|table| !NODE_TABLES.contains(&&**table)) {
        // Each dialect has a search index of its own, which the gateway builds from the tasks.
        if table.starts_with("search_") {
            continue;
        }
        let theirs = to.columns(&table)?;
        let columns: Vec<_> =
            from.columns(&table)?.into_iter().filter(|column| theirs.contains(column)).collect();
        if columns.is_empty() {
            continue;
        }
        let (names, slots) = (columns.join(", "), (1..=columns.len()).map(|number| format!("${number}")));
        let insert =
            format!("INSERT INTO {table} ({names}) VALUES ({})", slots.collect::<Vec<_>>().join(", "));
        to.execute(&format!("DELETE FROM {table}"), params![])?;
        from.each(&format!("SELECT {names} FROM {table}"), params![], |row| {
            to.execute(&insert, &columns.iter().map(|_| row.cell()).collect::<Result<Vec<_>>>()?)?;
            rows += 1;
            Ok(true)
        })?;
    }
    carry_counters(&from, &mut to)?;
    to.index_copied_words()?;
    to.index_copied_tasks_later()?;
    to.mirror_copied_vectors()?;
    finish(&mut to)?;
    target.run("COMMIT").map(|()| rows)
}

/// A `{serial_key}` is never used twice, also after its row has gone.
fn carry_counters(from: &Tx, to: &mut Tx) -> Result<()> {
    let counters = match from.is_postgres() {
        true => {
            "SELECT CAST(table_name AS TEXT), \
             pg_sequence_last_value(CAST(pg_get_serial_sequence(table_name, column_name) AS regclass)) \
             FROM information_schema.columns WHERE table_schema = current_schema() AND is_identity = 'YES'"
        }
        false => "SELECT name, seq FROM sqlite_sequence",
    };
    for (table, last) in
        from.all(counters, params![], |row| Ok((row.get::<String>()?, row.get::<Option<i64>>()?)))?
    {
        let Some(last) = last.filter(|last| *last > 0) else { continue };
        if to.is_postgres() {
            let sql = "SELECT setval(pg_get_serial_sequence($1, column_name), $2) FROM information_schema.columns \
                       WHERE table_schema = current_schema() AND table_name = $1 AND is_identity = 'YES'";
            to.each(sql, params![table, last], |_| Ok(true))?;
        } else {
            to.execute("DELETE FROM sqlite_sequence WHERE name = $1", params![table])?;
            to.execute("INSERT INTO sqlite_sequence VALUES ($1, $2)", params![table, last])?;
        }
    }
    Ok(())
}
