//! Picks the words of a query that are worth looking up.

const MOST_WORDS: usize = 32;
const LONGEST_WORD: usize = 200;
/// English words that say nothing about a subject.
const FILLERS: &str = "a about after all also am an and any are as at be been before but by can could did do does \
    for from get had has have he her here his how i if in into is it its me must my no not of on or our out please \
    s she should so some t than that the their them then there these they this to up us was we were what when \
    where which who why will with would you your";

/// Distinct words in lower case. `DATABASE_URL` gives itself and its two parts, so the whole counts most.
pub(crate) fn words(query: &str) -> Vec<String> {
    let query = query.to_lowercase();
    let is_border = |c: char| !c.is_alphanumeric();
    let runs =
        query.split(|c: char| c.is_whitespace() || c.is_control()).map(|run| run.trim_matches(is_border));
    let all = runs
        .flat_map(|run| std::iter::once(run).chain(run.split(is_border)))
        .filter(|word| (1..=LONGEST_WORD).contains(&word.len()));
    let is_filler =
        |word: &&str| word.split(is_border).all(|part| FILLERS.split(' ').any(|filler| filler == part));
    let only_fillers = all.clone().all(|word| is_filler(&word));

    let mut words: Vec<String> = Vec::new();
    for word in all.filter(|word| only_fillers || !is_filler(word)) {
        if words.len() == MOST_WORDS {
            break;
        }
        if !words.iter().any(|known| known == word) {
            words.push(word.into());
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn fillers_go_unless_there_is_nothing_else() {
        assert_eq!(
            words("What's the DATABASE_URL of Staging? staging!"),
            ["database_url", "database", "url", "staging"]
        );
        assert_eq!(words("the who"), ["the", "who"]);
        assert_eq!(words("\"*\" -- \0"), [""; 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_query_gives_a_bounded_list_of_plain_words(query in "(\\PC|[ \\n\\x00]){0,300}") {
            let words = words(&query);
            prop_assert!(words.len() <= MOST_WORDS);
            for word in words {
                prop_assert!(word.starts_with(char::is_alphanumeric) && !word.contains(char::is_control));
            }
        }
    }
}
