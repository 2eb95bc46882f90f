//! Finds import circles: between files, and between modules that have the same parent.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::modules::{Crate, Dependency, Sources};

/// For each node, the nodes that it uses, each with one name that makes it so.
type Graph<'a> = BTreeMap<String, BTreeMap<String, &'a str>>;

/// Each circle as a line, such as `a.rs -(B)-> b.rs -(A)-> a.rs`.
pub fn find(sources: &Sources) -> Vec<String> {
    let parsed = Crate::parse(sources);
    let (mut files, mut siblings) = (Graph::new(), Graph::new());
    for Dependency { from, to, name } in parsed.dependencies() {
        files.entry(from.file.clone()).or_default().insert(to.file.clone(), name);
        if let Some(fork) = from.path.iter().zip(&to.path).position(|(one, other)| one != other) {
            let [from, to] = [from, to].map(|module| module.path[..=fork].join("::"));
            siblings.entry(from).or_default().insert(to, name);
        }
    }
    [circles(&files), circles(&siblings)].concat()
}

fn circles(graph: &Graph) -> Vec<String> {
    let mut seen = BTreeSet::new();
    let shortest = graph.keys().filter_map(|node| shortest_circle(graph, node));
    let distinct = shortest.filter(|circle| seen.insert(BTreeSet::from_iter(circle.clone())));
    let describe = |circle: Vec<&str>| {
        let steps = circle.windows(2).map(|pair| format!(" -({})-> {}", graph[pair[0]][pair[1]], pair[1]));
        circle[0].to_owned() + &steps.collect::<String>()
    };
    distinct.map(describe).collect()
}

/// The way from `start` back to it, with `start` at both ends.
fn shortest_circle<'a>(graph: &'a Graph, start: &'a str) -> Option<Vec<&'a str>> {
    let (mut ways, mut reached) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(way) = ways.pop_front() {
        for next in graph.get(*way.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [way.as_slice(), &[next.as_str()]].concat();
            if next == start {
                return Some(longer);
            }
            ways.extend(reached.insert(next).then_some(longer));
        }
    }
    None
}
