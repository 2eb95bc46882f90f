//! `[memory]`.

use std::path::PathBuf;

use hopgate_dispatch::{EmbeddingSource, MemorySettings};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    resolver::Resolver,
    source::ConfigError,
    values::{Address, Secret, Size, Spanned},
};

const LARGEST_NOTE: usize = 64 << 10;
const MOST_RECALLED: usize = 20;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct MemoryTable {
    /// `false` searches by words alone. Default: `true`.
    embeddings: Option<bool>,
    /// A folder with the sentence model, in place of the download.
    model_dir: Option<Spanned<PathBuf>>,
    /// An OpenAI-compatible embeddings endpoint, in place of the local model.
    base_url: Option<Spanned<Address>>,
    /// The model to ask that endpoint for.
    model: Option<Spanned<String>>,
    /// That endpoint's key.
    api_key: Option<Secret>,
    /// The least cosine, from 0 to 1, at which a note matches by meaning.
    min_similarity: Option<Spanned<f32>>,
    /// Adds a scope that all projects and clients share. Default: `false`.
    fleet: bool,
    /// How many notes a cold turn is briefed with, up to 20.
    recall: Option<Spanned<usize>>,
    /// The largest note, up to 64KiB.
    note_size: Option<Spanned<Size>>,
    /// Notes per scope.
    max_notes: Option<u64>,
}

impl Resolver<'_> {
    pub(super) fn memory(&mut self, table: MemoryTable) -> Result<MemorySettings, ConfigError> {
        let mut memory = MemorySettings::default();
        if let Some(cosine) = &table.min_similarity {
            memory.min_similarity = *cosine.get_ref();
            if !(0.0..=1.0).contains(&memory.min_similarity) {
                return Err(self.error(cosine, "`min_similarity` is a cosine, from 0 to 1"));
            }
        }
        if let Some(count) = &table.recall {
            memory.recall = *count.get_ref();
            if memory.recall > MOST_RECALLED {
                return Err(self.error(count, format!("`recall` can be {MOST_RECALLED} at most")));
            }
        }
        if let Some(size) = &table.note_size {
            memory.note_size = size.get_ref().in_memory();
            if memory.note_size > LARGEST_NOTE {
                return Err(self.error(size, "`note_size` can be 64KiB at most"));
            }
        }
        (memory.fleet, memory.max_notes) = (table.fleet, table.max_notes.unwrap_or(memory.max_notes));
        memory.embeddings = self.embeddings(table)?;
        Ok(memory)
    }

    fn embeddings(&mut self, table: MemoryTable) -> Result<EmbeddingSource, ConfigError> {
        let api_key = self.optional_secret(table.api_key)?;
        match (table.model_dir, table.base_url, table.model) {
            _ if table.embeddings == Some(false) => Ok(EmbeddingSource::Off),
            (Some(folder), Some(_), _) => Err(self.error(&folder, "set `model_dir` or `base_url`, not both")),
            (_, Some(url), None) => Err(self.error(&url, "name the endpoint's embedding model as `model`")),
            (_, None, Some(model)) => Err(self.error(
                &model,
                "`model` names a model at `base_url`, which is not set; for a model on disk, set `model_dir` instead",
            )),
            (None, Some(url), Some(model)) => {
                self.sends_secret_to("memory.base_url", url.get_ref());
                let (base_url, model) = (url.get_ref().base().into(), model.get_ref().trim().into());
                Ok(EmbeddingSource::Endpoint { base_url, model, api_key })
            }
            (Some(written), None, None) => match self.source.path(written.get_ref()) {
                folder if folder.is_dir() => Ok(EmbeddingSource::Folder(folder)),
                folder => Err(self.error(&written, format!("there is no folder {}", folder.display()))),
            },
            // The variable that the hub's own clients read for a mirror.
            (None, None, None) => Ok(std::env::var("HF_ENDPOINT")
                .ok()
                .filter(|hub| !hub.trim().is_empty())
                .map_or_else(EmbeddingSource::default, EmbeddingSource::Hub)),
        }
    }
}
