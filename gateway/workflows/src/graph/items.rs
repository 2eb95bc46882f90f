//! Reads a planner's answer as a list of subtasks.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::Value;

use crate::markdown::{normalize, slice};

/// The items of a JSON array that is the whole answer or in a code block, or else of its Markdown lists.
pub(super) fn items(answer: &str) -> Vec<String> {
    let answer = normalize(answer);
    let (mut arrays, mut listed) = (Vec::from_iter(json_items(&answer)), Vec::new());
    let (mut depth, mut code) = (0_usize, String::new());
    for (event, range) in Parser::new(&answer).into_offset_iter() {
        #[expect(clippy::wildcard_enum_match_arm, reason = "other Markdown events hold no list structure")]
        match event {
            Event::Start(tag) => {
                if tag == Tag::Item && depth == 1 {
                    listed.push(without_marker(slice(&answer, range)).to_owned());
                }
                depth += 1;
                code.clear();
            }
            Event::Text(text) => code += &text,
            Event::End(tag) => {
                depth -= 1;
                if tag == TagEnd::CodeBlock && depth == 0 {
                    arrays.extend(json_items(&code));
                }
            }
            _ => {}
        }
    }
    let mut items = arrays.pop().unwrap_or(listed);
    items.retain(|item| !item.trim().is_empty());
    items
}

fn json_items(text: &str) -> Option<Vec<String>> {
    let values: Vec<Value> = serde_json::from_str(text).ok()?;
    Some(values.iter().map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into)).collect())
}

fn without_marker(item: &str) -> &str {
    let text = item.trim_start().split_once(char::is_whitespace).map_or("", |(_, text)| text).trim();
    text.strip_prefix("[ ] ").unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_planners_write_it() {
        for answer in [
            r#"["one", "two"]"#,
            "Notes:\n- ignored\n\n```json\n[\"one\", \"two\"]\n```",
            "\u{feff}The parts:\r\n\r\n1. one\r\n2. two\r\n\r\nGood luck.",
            "> - quoted\n\n* [ ] one\n* two\n*\n\n```\n- code\n```",
        ] {
            assert_eq!(items(answer), ["one", "two"], "{answer}");
        }
        assert_eq!(items("- one\n  - detail\n- two"), ["one\n  - detail", "two"]);
        assert_eq!(items("No list here."), [""; 0]);
    }
}
