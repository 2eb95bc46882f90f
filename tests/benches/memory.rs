//! Times a search of long-term memory against a bare scan of the same vectors.
//!
//! `cargo bench -p hopgate-memory`. It fails if the median search takes more than twice the median scan.
//!
//! The notes are synthetic and all in one scope: 10 to 40 words from a vocabulary of 30,000 with Zipf frequencies,
//! and a random vector. A query is six words of one note, however common, and a noisy copy of its vector.

#[path = "../../gateway/dispatch/src/memory/store.rs"]
mod store;

use std::{error::Error, hint::black_box, process::ExitCode, time::Instant};

use hopgate_ledger::{Ledger, memory::Note};
use hopgate_memory::{Index, Meaning, Query};
use rand::{
    RngExt, SeedableRng,
    distr::{Distribution, weighted::WeightedIndex},
    rngs::StdRng,
    seq::IndexedRandom,
};

const SIZES: [usize; 2] = [20_000, 200_000];
const DIMENSIONS: usize = 384;
const VOCABULARY: u32 = 30_000;
const QUERIES: usize = 200;
const MOST_RATIO: f64 = 2.0;
const SCOPE: &str = "repo:acme/widgets";
const MODEL: &str = "random";

type Vector = [f32; DIMENSIONS];
type Fallible<T> = Result<T, Box<dyn Error>>;

/// A random unit vector, leaning towards `towards`.
fn vector(random: &mut StdRng, towards: &Vector) -> Vector {
    let vector = towards.map(|x| x + random.random_range(-0.1..0.1));
    let length = dot(&vector, &vector).sqrt();
    vector.map(|x| x / length)
}

/// Sixteen running sums, so that the compiler uses vector instructions.
fn dot(a: &Vector, b: &Vector) -> f32 {
    let mut sums = [0.0; 16];
    for (a, b) in a.as_chunks::<16>().0.iter().zip(b.as_chunks::<16>().0) {
        sums.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b);
    }
    sums.iter().sum()
}

/// The least that a search by meaning can do with the model's vectors: one pass in memory for the nearest.
fn bare_scan(vectors: &[Vector], query: &Vector) -> Option<u64> {
    let cosines = vectors.iter().map(|vector| dot(vector, query)).zip(1..);
    cosines.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, note)| note)
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (black_box(work()), start.elapsed().as_secs_f64() * 1000.0)
}

fn percentile(times: &mut [f64], percent: usize) -> f64 {
    times.sort_by(f64::total_cmp);
    times.get(times.len() * percent / 100).copied().unwrap_or(f64::NAN)
}

async fn fill(ledger: &Ledger, texts: &[String], vectors: &[Vector]) -> Fallible<()> {
    // Many commits, so that the word index is in several segments, as it is in use.
    for (texts, vectors) in texts.chunks(100).zip(vectors.chunks(100)) {
        let (texts, vectors) = (texts.to_vec(), vectors.to_vec());
        let write = ledger.write(move |tx| {
            texts.into_iter().zip(&vectors).try_for_each(|(text, vector)| {
                let mut note = Note::default();
                (note.scope, note.text) = (SCOPE.into(), text);
                let id = tx.add_note(note)?.0.id;
                tx.set_vector(id, MODEL, vector)
            })
        });
        write.await?;
    }
    Ok(())
}

/// What the gateway does once a query is embedded: one read that ranks, and fetches the five notes.
async fn search(ledger: &Ledger, mut index: Index, query: Query) -> Fallible<(Index, Vec<Note>, f64)> {
    let start = Instant::now();
    let read = ledger.read(move |tx| {
        let hits = index.search(&store::Notes(tx), &query)?.hits;
        let notes = hits.iter().filter_map(|hit| tx.note(hit.note).transpose()).collect::<Result<_, _>>()?;
        Ok::<_, hopgate_ledger::Error>((index, notes))
    });
    let (index, notes) = read.await?;
    Ok((index, notes, start.elapsed().as_secs_f64() * 1000.0))
}

/// Prints one row, and returns its ratio.
async fn measure(size: usize) -> Fallible<f64> {
    let random = &mut StdRng::seed_from_u64(7);
    let zipf = WeightedIndex::new((1..=VOCABULARY).map(|rank| 1.0 / f64::from(rank)))?;
    let mut text =
        || Vec::from_iter((0..random.random_range(10..=40)).map(|_| format!("w{}", zipf.sample(random))));
    let texts = Vec::from_iter((0..size).map(|_| text().join(" ")));
    let vectors = Vec::from_iter((0..size).map(|_| vector(random, &[0.0; DIMENSIONS])));
    let folder = tempfile::tempdir()?;
    let (ledger, _notices) = Ledger::open(folder.path())?;
    fill(&ledger, &texts, &vectors).await?;

    let (mut index, mut scans, mut searches) = (Index::default(), Vec::new(), Vec::new());
    for (text, own) in texts.iter().zip(&vectors).step_by(size / QUERIES) {
        let words = Vec::from_iter(Vec::from_iter(text.split(' ')).sample(random, 6).copied());
        let meaning = vector(random, own);
        let mut query = Query::new(vec![SCOPE.into()], words.join(" "), 5);
        query.meaning = Some(Meaning::new(MODEL.into(), meaning.into(), 0.0));

        let (nearest, scan) = timed(|| bare_scan(black_box(&vectors), &meaning));
        let (kept, notes, search) = search(&ledger, index, query).await?;
        if notes.len() != 5 || notes.first().map(|note| note.id) != nearest {
            return Err("the search and the scan disagree on the best note".into());
        }
        index = kept;
        scans.push(scan);
        searches.push(search);
    }
    ledger.close().await;

    // The first search also reads the vectors from the ledger.
    let first = searches.remove(0);
    let (scan, search, slow) =
        (percentile(&mut scans, 50), percentile(&mut searches, 50), percentile(&mut searches, 95));
    println!("{size:>7}  {scan:>9.2}  {search:>9.2}  {:>5.2}  {slow:>10.2}  {first:>12.0}", search / scan);
    Ok(search / scan)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Fallible<ExitCode> {
    println!("  notes    scan ms  search ms  ratio  search p95  first search");
    let mut within = true;
    for size in SIZES {
        within &= measure(size).await? <= MOST_RATIO;
    }
    Ok(if within { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
