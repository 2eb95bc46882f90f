//! Runs a BERT sentence model on the CPU: the mean of a text's token vectors.

use std::{fmt::Display, path::Path};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::bert::{BertModel, Config};
use tokenizers::Tokenizer;

use super::sha256;
use crate::{Error, vectors::MOST_DIMENSIONS};

/// Sentence models are made for short texts. A longer one is read in windows of this many tokens.
const WINDOW: usize = 256;

pub(super) struct Bert {
    /// Made from the files' contents, so a copy is the same model and new weights are another.
    pub(super) name: String,
    model: BertModel,
    tokenizer: Tokenizer,
    window: usize,
}

fn unusable<E: Display>(what: &str) -> impl Fn(E) -> Error {
    move |error| Error::Model(format!("{what}: {}", error.to_string().lines().next().unwrap_or_default()))
}

impl Bert {
    pub(super) fn load(folder: &Path) -> Result<Self, Error> {
        let mut sums = String::new();
        let mut read = |name| {
            std::fs::read(folder.join(name)).inspect(|bytes| sums += &sha256(bytes)).map_err(unusable(name))
        };
        let config: Config =
            serde_json::from_slice(&read("config.json")?).map_err(unusable("config.json"))?;
        if config.hidden_size > MOST_DIMENSIONS || config.max_position_embeddings < 16 {
            return Err(Error::Model("config.json: its sizes are out of range".into()));
        }

        let mut tokenizer =
            Tokenizer::from_bytes(read("tokenizer.json")?).map_err(unusable("tokenizer.json"))?;
        tokenizer.with_padding(None).with_truncation(None).map_err(unusable("tokenizer.json"))?;

        let model =
            VarBuilder::from_buffered_safetensors(read("model.safetensors")?, DType::F32, &Device::Cpu)
                .and_then(|weights| BertModel::load(weights, &config))
                .map_err(unusable("model.safetensors"))?;
        let sum: String = sha256(sums.as_bytes()).chars().take(16).collect();
        Ok(Self {
            name: format!("bert:{sum}"),
            model,
            tokenizer,
            window: WINDOW.min(config.max_position_embeddings),
        })
    }

    /// Texts go through one at a time, so there is no padding to leave out of the mean.
    pub(super) fn embed(&self, text: &str) -> Result<Vec<f32>, Error> {
        let encoded = self.tokenizer.encode(text, true).map_err(unusable("tokenizer.json"))?;
        // The tokenizer's own truncation stops reading early, so its overflow is not the rest of the text.
        let windows: Vec<Vec<u32>> = match encoded.get_ids() {
            [open, words @ .., close] if !words.is_empty() => {
                words.chunks(self.window - 2).map(|words| [&[*open], words, &[*close]].concat()).collect()
            }
            few => vec![few.to_vec()],
        };
        self.mean_of_tokens(&windows).map_err(unusable("model.safetensors"))
    }

    fn mean_of_tokens(&self, windows: &[Vec<u32>]) -> candle_core::Result<Vec<f32>> {
        let tokens = windows.iter().map(|window| {
            let ids = Tensor::new(window.as_slice(), &Device::Cpu)?.unsqueeze(0)?;
            self.model.forward(&ids, &ids.zeros_like()?, None)?.squeeze(0)
        });
        Tensor::cat(&tokens.collect::<Result<Vec<_>, _>>()?, 0)?.mean(0)?.to_vec1()
    }
}
