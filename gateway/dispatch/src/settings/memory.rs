//! What the operator decides about long-term memory.

use hopgate_memory::Source as EmbeddingSource;

/// How notes are embedded and shared.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MemorySettings {
    /// Where vectors come from.
    pub embeddings: EmbeddingSource,
    /// The cosine that a note needs in order to be found with none of the query's words.
    pub min_similarity: f32,
    /// Whether there is a scope that every client reads.
    pub fleet: bool,
    /// How many notes a cold turn is briefed with.
    pub recall: usize,
    /// How many bytes a note may have.
    pub note_size: usize,
    /// How many notes a scope may have.
    pub max_notes: u64,
}

impl Default for MemorySettings {
    fn default() -> Self {
        Self {
            embeddings: EmbeddingSource::default(),
            min_similarity: 0.2,
            fleet: false,
            recall: 3,
            note_size: 2 << 10,
            max_notes: 200_000,
        }
    }
}
