//! The running totals that budgets are checked against.

use crate::{error::Result, locks::Key, spent::Spent, sql::params, tx::Tx};

/// An account's total for one day.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct Total {
    /// Runs of a CLI.
    pub turns: u64,
    /// Input and output tokens.
    pub tokens: u64,
    /// The known cost in US dollars.
    pub cost_usd: f64,
}

impl Tx<'_> {
    /// Adds to an account's total.
    pub fn add_spend(&mut self, account: &str, day: i64, more: &Spent) -> Result<()> {
        let sql = "INSERT INTO spend VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (account, day, slot) DO UPDATE SET \
                   turns = spend.turns + $3, tokens = spend.tokens + $4, cost_usd = spend.cost_usd + $5";
        // A CLI may report any number, and the sum must stay an integer.
        let tokens = more.input_tokens.saturating_add(more.output_tokens).min(1 << 40);
        self.execute(
            sql,
            params![account, day, more.turns, tokens, more.cost_usd.unwrap_or(0.0), self.slot()],
        )
    }

    /// An account's total.
    pub fn total(&self, account: &str, day: i64) -> Result<Total> {
        self.lock(Key::Account, account)?;
        let sql = "SELECT CAST(SUM(turns) AS BIGINT), CAST(SUM(tokens) AS BIGINT), SUM(cost_usd) FROM spend \
                   WHERE account = $1 AND day = $2 GROUP BY day";
        let total = self.one(sql, params![account, day], |row| {
            Ok(Total { turns: row.count()?, tokens: row.count()?, cost_usd: row.get()? })
        })?;
        Ok(total.unwrap_or_default())
    }
}
