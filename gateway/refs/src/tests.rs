//! What the parsers accept, and that each name survives being stored.

use std::path::{Component, Path};

use proptest::{prelude::*, test_runner::RngSeed};
use serde::{Serialize, de::DeserializeOwned};

use super::*;

const PART: &str = "[a-zA-Z0-9_-][a-zA-Z0-9_-]{0,8}(\\.[a-f]{1,3})?";
/// Short texts made of what could confuse a parser.
const AWKWARD: &str = "(a|B|7|é|\\.|\\.\\.|/|/|\\.git|:|#|%|\\\\| |\n){0,8}";

fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

#[test]
fn a_repository_is_read_as_people_type_it() {
    for typed in ["acme/widgets", " Acme/Widgets/ ", "acme/widgets.git"] {
        assert_eq!(typed.parse(), Ok(Repository::Forge(RepoRef::stored("acme/widgets"))));
    }
    assert_eq!(" /srv/My App.git/".parse(), Ok(Repository::Local("/srv/My App.git".into())));
    let too_long = format!("acme/{}", "w".repeat(101));
    let addresses = ["https://git.example/acme/widgets", "git@host:acme/widgets", ":acme/widgets", "a:b:c/d"];
    for typed in
        ["widgets", "acme/..", "a//b", "acme/wid gets", "/", "/a\nb", &too_long].iter().chain(&addresses)
    {
        assert_eq!(typed.parse::<Repository>(), Err(RefError::Repo), "{typed}");
    }
}

#[test]
fn names_show_as_the_ledger_stores_them() {
    let repo = RepoRef::stored("Acme/Widgets");
    assert_eq!(serde_json::to_string(&repo).unwrap(), r#""acme/widgets""#);
    assert_eq!(repo.item(ItemKind::Pull, 12).to_string(), "acme/widgets#12");

    let nested = RepoRef::new("Work".parse().unwrap(), "group/team/app").unwrap();
    assert_eq!((nested.owner(), nested.name(), nested.is_nested()), ("group/team", "app", true));
    assert_eq!(nested.to_string(), "work:group/team/app");
    assert_eq!(" Work:Group/Team/App.git".parse().as_ref(), Ok(&nested));
    let request = nested.item(ItemKind::Pull, 3);
    assert_eq!(
        request.reference("https://lab.example/group/team/app/-/merge_requests/3"),
        "work:group/team/app!3"
    );
    assert_eq!(request.link("https://git.example/team/app/pulls/3"), "#3");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, cases: 2048, ..Default::default() })]

    #[test]
    fn case_spaces_and_endings_do_not_change_a_name(owner in PART, name in PART, end in "(\\.git|\\.GIT)?/{0,2} ?") {
        let repo: RepoRef = format!(" {owner}/{name}{end}").parse().unwrap();
        prop_assert_eq!((repo.owner(), repo.name()), (&*owner.to_lowercase(), &*name.to_lowercase()));
    }

    #[test]
    fn a_parsed_path_is_safe_in_a_url_and_below_a_folder(start in "(a/)?", rest in AWKWARD) {
        if let Ok(repo) = format!("{start}{rest}").parse::<RepoRef>() {
            let parts = Vec::from_iter(Path::new(repo.path()).components());
            prop_assert!(parts.iter().all(|part| matches!(part, Component::Normal(_))));
            prop_assert!(parts.len() >= 2 && parts.len() == repo.path().split('/').count());
            prop_assert!(repo.path().chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.' | '/')));
        }
    }

    #[test]
    fn a_parsed_repository_survives_being_stored(start in "(a/|/)?", rest in AWKWARD) {
        if let Ok(repository) = format!("{start}{rest}").parse::<Repository>() {
            prop_assert_eq!(&Repository::stored(&repository.to_string()), &repository);
            prop_assert_eq!(through_json(&repository), repository);
        }
    }

    #[test]
    fn an_item_keeps_its_forge_in_json(forge in "[a-z_-]{0,3}", owner in PART, is_pull: bool, number: u64) {
        let repo = RepoRef::new(forge.parse().unwrap_or_default(), &format!("{owner}/app")).unwrap();
        let item = repo.item(ItemKind::from_is_pull(is_pull), number);
        prop_assert_eq!(through_json(&item), item);
    }

    #[test]
    fn only_a_whole_hash_is_a_commit_id(digits in "[0-9a-fA-F]{38,66}", stray in "[g é-]?") {
        let typed = format!("{stray}{digits}");
        let is_whole = stray.is_empty() && [40, 64].contains(&digits.len());
        prop_assert_eq!(typed.parse().ok(), is_whole.then(|| CommitId::stored(&digits.to_lowercase())));
        prop_assert!(typed.starts_with(CommitId::stored(&typed).short()));
    }
}
