//! A usage report as CSV.
//!
//! Invariant: no name can become a formula in a spreadsheet. Clients choose some, such as a model's.

use hopgate_dispatch::{UsageReport, UsageRow};

const UNKNOWN: &str = "unknown";
const COLUMNS: [&str; 12] = [
    "tasks",
    "input_tokens",
    "cached_tokens",
    "output_tokens",
    "cost_usd",
    "known_cost_usd",
    "tasks_of_unknown_cost",
    "pulls_opened",
    "pulls_merged",
    "pulls_closed",
    "pulls_unknown",
    "cost_per_merged_usd",
];

/// It has no line for the total, so that a column can be summed.
pub(crate) fn render(report: &UsageReport) -> anyhow::Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_field(report.by.to_string())?;
    writer.write_record(COLUMNS)?;
    for row in &report.rows {
        let dollars = |usd: Option<f64>| usd.map_or_else(|| UNKNOWN.into(), |usd| usd.to_string());
        writer.write_record([
            as_text(row.name.as_deref().unwrap_or_default()),
            row.tasks.to_string(),
            row.input_tokens.to_string(),
            row.cached_tokens.to_string(),
            row.output_tokens.to_string(),
            dollars(row.cost_usd),
            dollars(row.known_cost_usd),
            row.tasks_of_unknown_cost.to_string(),
            row.pulls_opened.to_string(),
            row.pulls_merged.to_string(),
            row.pulls_closed.to_string(),
            row.pulls_unknown.to_string(),
            if has_no_merge(row) { String::new() } else { dollars(row.cost_per_merged_usd) },
        ])?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// Whether a cost per merged pull request does not exist, which is not the same as being unknown.
pub(crate) fn has_no_merge(row: &UsageRow) -> bool {
    row.pulls_merged == 0 && row.pulls_unknown == 0
}

/// Puts an apostrophe before what could begin a formula. That is also after a semicolon, where a spreadsheet that is
/// set up for decimal commas starts a new cell.
fn as_text(name: &str) -> String {
    let (mut text, mut may_begin_cell) = (String::new(), true);
    for letter in name.chars() {
        if may_begin_cell && "=+-@＝＋－＠".contains(letter) {
            text.push('\'');
        }
        text.push(if letter.is_control() { char::REPLACEMENT_CHARACTER } else { letter });
        let is_skipped = letter.is_whitespace() || matches!(letter, '"' | '\u{feff}');
        may_begin_cell = letter == ';' || (may_begin_cell && is_skipped);
    }
    text
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn ordinary_names_stay_as_they_are() {
        for name in ["gpt-5", "hub:acme/c++", "/srv/app", "2026-03-01", "模型@1", "(claude, no model named)"]
        {
            assert_eq!(as_text(name), name);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_cell_begins_a_formula(name in "[-=+@＝;,\" \t\r\na1]{0,12}") {
            for cell in as_text(&name).split([';', '\t', '\r', '\n']) {
                let is_formula = cell.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@', '＝']);
                prop_assert!(!is_formula, "{:?}", cell);
            }
        }
    }
}
