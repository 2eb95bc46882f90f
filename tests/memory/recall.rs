//! Recall@5 of fused search beside word search alone. Run it with `--nocapture` to see the table.
//!
//! A language model wrote `recall.tsv`: its notes, its queries, and which note answers which query. Each line is a
//! kind, a query and its one right note. A line of the kind `other` is a note that no query wants.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;

fn rows() -> impl Iterator<Item = [&'static str; 3]> {
    include_str!("recall.tsv").lines().map(|line| Vec::from_iter(line.split('\t')).try_into().unwrap())
}

/// For each kind and for `all`: how many queries have their note in the first five, and how many there are.
async fn recalled(gateway: &Gateway) -> BTreeMap<&'static str, (u32, u32)> {
    let mut counts = BTreeMap::<_, (u32, u32)>::new();
    for [kind, query, note] in rows().filter(|[kind, ..]| *kind != "other") {
        let answer = post(gateway, "search", json!({ "query": query, "limit": 5 })).await;
        for kind in [kind, "all"] {
            let (found, asked) = counts.entry(kind).or_default();
            (*found, *asked) = (*found + u32::from(each(&answer, "text").contains(&note)), *asked + 1);
        }
    }
    counts
}

#[tokio::test]
async fn fused_search_recalls_more_than_words_alone_and_no_fewer_of_any_kind() {
    let mut gateway = Gateway::start(&model::from_folder()).await;
    for [_, _, note] in rows() {
        post(&gateway, "add", json!({ "text": note })).await;
    }
    let fused = recalled(&gateway).await;
    gateway.configure(WORDS_ONLY).restart().await;
    let words = recalled(&gateway).await;

    println!("Recall@5 among {} notes", rows().count());
    for (kind, (found, asked)) in &fused {
        println!("{kind:<10}  words {:>2}/{asked}  fused {found:>2}/{asked}", words[kind].0);
    }
    assert!(fused.iter().all(|(kind, (found, _))| *found >= words[kind].0));
    assert!(fused["all"].0 > words["all"].0 && fused["all"].0 * 10 >= fused["all"].1 * 8);
}
