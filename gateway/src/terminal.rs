//! Writes to standard output, where text from agents and servers must do no harm.

use std::io::Write;

/// Prints a line. Unlike `println!`, it does not panic when the reader has gone.
pub(crate) fn print(line: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", inert(line))
}

pub(crate) fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

pub(crate) fn print_table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> std::io::Result<()> {
    let rows = Vec::from_iter(std::iter::once(heading.map(str::to_owned)).chain(rows));
    let mut widths = [0; N];
    for (column, cell) in rows.iter().flat_map(|row| row.iter().enumerate()) {
        if let Some(width) = widths.get_mut(column) {
            *width = cell.chars().count().max(*width);
        }
    }
    rows.iter().try_for_each(|row| {
        let cells = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}  ", " ".repeat(width - cell.chars().count())));
        print(cells.collect::<String>().trim_end())
    })
}

/// An agent's text must not steer the terminal that shows it.
pub(crate) fn inert(text: &str) -> String {
    text.replace("\r\n", "\n")
        .replace(|letter: char| letter.is_control() && !matches!(letter, '\n' | '\t'), "\u{fffd}")
}
