//! Shows foreign text as text.

/// The longest start of `text` that fits in `limit` bytes and ends on a character boundary.
pub fn cut(text: &str, limit: usize) -> &str {
    text.get(..text.floor_char_boundary(limit)).unwrap_or_default()
}

/// `text` as a block of code that nothing in it can close.
pub fn fenced(language: &str, text: &str) -> String {
    let text = printable(text);
    let (mark, run) = match (longest_run(&text, '`'), longest_run(&text, '~')) {
        (ticks, tildes) if ticks > 16 && tildes < ticks => ("~", tildes),
        (ticks, _) => ("`", ticks),
    };
    let fence = mark.repeat(run.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

/// The start of `text` as inline code on one line. Do not put it in a table, where a `|` would end it.
pub fn code(text: &str) -> String {
    let line = one_line(text, 200);
    let ticks = "`".repeat(longest_run(&line, '`') + 1);
    let pad = if line.is_empty() || line.contains('`') { " " } else { "" };
    format!("{ticks}{pad}{line}{pad}{ticks}")
}

/// A title for an issue or a pull request: the first line of `text`, without the power to close an issue.
pub fn title(text: &str) -> String {
    let first = text.lines().map(|line| one_line(line, 80)).find(|line| !line.is_empty());
    crate::closing::defuse_closing_words(first.as_deref().unwrap_or("(no text)"))
}

fn one_line(text: &str, most_chars: usize) -> String {
    let line =
        printable(cut(text.trim_start(), most_chars * 8)).split_whitespace().collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(most_chars) {
        Some((end, _)) => format!("{}…", cut(&line, end)),
        None => line,
    }
}

/// Without control characters: PostgreSQL cannot store a NUL, and terminals obey escapes.
pub(super) fn printable(text: &str) -> String {
    crate::prose::normalize(text).chars().filter(|&c| !c.is_control() || c == '\n' || c == '\t').collect()
}

fn longest_run(text: &str, mark: char) -> usize {
    text.split(|c| c != mark).map(str::len).max().unwrap_or_default()
}
