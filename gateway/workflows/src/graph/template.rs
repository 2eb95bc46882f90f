//! Prompt templates. They are filled in one pass, so braces in a request or an answer stay text.

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Piece<'a> {
    Text(&'a str),
    Request,
    Item,
    Step(&'a str),
    /// Looks like a placeholder and is none, which is most likely a typing mistake.
    Unknown(&'a str),
}

pub(super) fn parse(template: &str) -> Vec<Piece<'_>> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some((before, after)) = rest.split_once("{{") {
        let is_name = |c: char| c.is_ascii_alphanumeric() || "._- ".contains(c);
        let (name, tail) = after.split_at(after.find(|c| !is_name(c)).unwrap_or(after.len()));
        rest = match (before.strip_suffix('\\'), tail.strip_prefix("}}"), name.trim()) {
            (None, Some(tail), name) if !name.is_empty() => {
                let hole = match name {
                    "request" => Piece::Request,
                    "item" => Piece::Item,
                    _ => name.strip_prefix("steps.").map_or(Piece::Unknown(name), Piece::Step),
                };
                pieces.extend([Piece::Text(before), hole]);
                tail
            }
            (unescaped, ..) => {
                pieces.extend([Piece::Text(unescaped.unwrap_or(before)), Piece::Text("{{")]);
                after
            }
        };
    }
    pieces.push(Piece::Text(rest));
    pieces
}

pub(super) fn fill(template: &str, request: &str, item: &str, step: impl Fn(&str) -> String) -> String {
    let filled = parse(template).into_iter().map(|piece| match piece {
        Piece::Text(text) | Piece::Unknown(text) => text.into(),
        Piece::Request => request.into(),
        Piece::Item => item.into(),
        Piece::Step(name) => step(name),
    });
    filled.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_in_values_json_and_escapes_stay_text() {
        let template = r#"{{ request }} {{steps.a}} {{"k": 1}} \{{item}} {{"#;
        let filled = fill(template, "{{steps.a}}", "", |_| "{{request}}".into());
        assert_eq!(filled, r#"{{steps.a}} {{request}} {{"k": 1}} {{item}} {{"#);
    }
}
