//! What `hopgate-memory` 0.1.0 exports.

use super::prelude::*;

async fn root() {
    use hopgate_memory::{
        Compared, Embedder, Embeddings, Error, Hit, Index, Meaning, Query, Ranking, Source, Store,
    };

    implements!(Source: Debug + Clone + Default + Send + Sync);
    variants!(Source {
        Off, Hub(String), Folder(PathBuf),
        Endpoint { base_url: String, model: String, api_key: Option<SecretString> },
    });

    implements!(Embeddings: Debug + Clone + Send + Sync);
    fields!(Embeddings { model: String, vectors: Vec<Vec<f32>> });

    implements!(Embedder: Send + Sync);
    methods!(Embedder {
        new(Source, &Path) -> Result<Embedder, Error>;
        embed(&Embedder, Vec<String>).await -> Result<Embeddings, Error>;
        forget_failure(&Embedder).await;
    });

    implements!(Error: Clone + Eq + StdError + Send + Sync);
    variants!(Error {
        Off, NotBuilt, Fetching { done: u64, total: u64 }, Fetch(String), Model(String),
        Endpoint(String), Refused(u16),
    });

    implements!(Query: Debug + Clone + Default + Send + Sync);
    fields!(Query {
        scopes: Vec<String>, text: String, meaning: Option<Meaning>, topic: Option<String>, limit: usize,
    });
    methods!(Query {
        new(Vec<String>, &str, usize) -> Query;
    });

    implements!(Meaning: Debug + Clone + Send + Sync);
    fields!(Meaning { model: String, vector: Vec<f32>, min_similarity: f32 });
    methods!(Meaning {
        new(String, Vec<f32>, f32) -> Meaning;
    });

    implements!(Hit: Debug + Copy + PartialEq + Send + Sync);
    fields!(Hit { note: u64, score: f32 });

    implements!(Ranking: Debug + Clone + Default + Send + Sync);
    fields!(Ranking { hits: Vec<Hit>, unembedded: u64 });

    implements!(Index: Default + Send + Sync);
    methods!(Index {
        search(&mut Index, &Own, &Query) -> Result<Ranking, u8>;
        forget(&mut Index, u64) -> bool;
    });

    implements!(Compared: Debug + Clone + Default + Send + Sync);
    fields!(Compared { cosines: HashMap<u64, f32>, embedded: u64 });

    struct Own;
    impl Store for Own {
        type Error = u8;
        fn count(&self, _: &str) -> Result<u64, u8> {
            any()
        }
        fn vectors(&self, _: &str, _: &str, _: u64, _: &mut dyn FnMut(u64, &[f32])) -> Result<u64, u8> {
            any()
        }
        fn with_word(&self, _: &str, _: &str, _: u64) -> Result<Vec<u64>, u8> {
            any()
        }
        fn with_topic(&self, _: &str, _: &str) -> Result<Vec<u64>, u8> {
            any()
        }
        fn lengths(&self, _: &[u64]) -> Result<Vec<(u64, u64)>, u8> {
            any()
        }
    }
    methods!(Own {
        compare(&Own, &Query, &Meaning, usize, &[u64]) -> Result<Option<Compared>, u8>;
    });
}
