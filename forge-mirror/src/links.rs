//! Finds the attachments that a text links to.

use url::Url;

const FOLDER: &str = "attachments/";
const UUID_LENGTH: usize = 36;
/// Of the part of a link before [`FOLDER`]. It keeps the time linear.
const LONGEST_START: usize = 500;

/// The UUIDs in the links of `text` that are relative, or lead to the server of one of `pages`.
///
/// A link says nothing true about whose file it is or which repository has it.
pub fn linked_attachments(text: &str, pages: &[Url]) -> Vec<String> {
    let is_border = |c: char| c.is_whitespace() || "()<>\"'".contains(c);
    let linked = text.match_indices(FOLDER).filter_map(|(at, _)| {
        let uuid = text.get(at + FOLDER.len()..)?.get(..UUID_LENGTH).filter(|uuid| is_uuid(uuid))?;
        let start = text.get(text.ceil_char_boundary(at.saturating_sub(LONGEST_START))..at)?;
        let start = start.rsplit(is_border).next()?;
        let link = pages.first()?.join(&format!("{start}{FOLDER}")).ok()?;
        let is_ours =
            start.len() < LONGEST_START / 2 && pages.iter().any(|page| page.origin() == link.origin());
        is_ours.then(|| uuid.to_ascii_lowercase())
    });
    linked.collect()
}

pub(crate) fn is_uuid(text: &str) -> bool {
    let fits = |(at, c): (usize, char)| {
        if matches!(at, 8 | 13 | 18 | 23) { c == '-' } else { c.is_ascii_hexdigit() }
    };
    text.len() == UUID_LENGTH && text.char_indices().all(fits)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const UUID: &str = "3e8a2763-5ff4-477f-9237-6fc029e38f98";

    fn linked(text: &str) -> Vec<String> {
        linked_attachments(
            &text.replace("ID", UUID),
            &["https://git.example/acme/widgets/issues/1".parse().unwrap()],
        )
    }

    #[test]
    fn only_a_link_to_the_forge_counts() {
        for text in [
            "![shot](/attachments/ID)",
            "<img width=\"9\" src=\"attachments/ID\">",
            "見て https://GIT.example/acme/widgets/attachments/ID.",
        ] {
            assert_eq!(linked(text), [UUID], "{text}");
        }
        for text in [
            "https://other.example/attachments/ID",
            "![a](//other.example/attachments/ID)",
            "https://git.example@other.example/attachments/ID",
            "https://git.example:8443/attachments/ID",
            "/attachments/../../api/v1/admin/users/0123456789",
        ] {
            assert_eq!(linked(text), [""; 0], "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_link_is_found_among_any_text(before in ".{0,600}", after: String) {
            let text = format!("{before}attachments/{after}(/attachments/{UUID}){after}");
            prop_assert!(linked(&text).contains(&UUID.to_owned()));
        }
    }
}
