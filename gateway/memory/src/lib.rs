//! Embeddings and ranking for long-term memory.
