//! The quantised weights of a model: one file in the cache, mapped into memory.
//!
//! The file is a [`Header`] and then each tensor of [`layout`], in the machine's byte order.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bytemuck::{Pod, Zeroable};
use memmap2::Mmap;
use sha2::{Digest, Sha256};

use super::{Config, convert};
use crate::error::{Error, Result};
use crate::files::{self, CacheEntry};
use crate::kernels::{BLOCK, Matrix, TILE_ROWS, Tile, Workers};

/// Also part of the file's name, so that releases which share a cache keep their own copies.
const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 24],
    format_version: u64,
    /// A hash of the model's shape and of the sizes and times of its files.
    source: [u8; 32],
}

/// Tensors of the source that are stacked into one. A vector has no `rows`, and stays float.
pub(super) struct Tensor {
    pub(super) parts: Vec<(String, Option<usize>)>,
    pub(super) columns: usize,
}

impl Tensor {
    fn rows(&self) -> Option<usize> {
        self.parts.iter().map(|(_, rows)| *rows).sum()
    }

    pub(super) fn bytes(&self) -> usize {
        match self.rows() {
            Some(rows) => rows.div_ceil(TILE_ROWS) * (self.columns / BLOCK) * size_of::<Tile>(),
            None => self.columns * size_of::<f32>(),
        }
    }
}

pub(super) struct Layer<'a> {
    pub(super) attention_norm: &'a [f32],
    pub(super) query_key_value: Matrix<'a>,
    pub(super) attention_out: Matrix<'a>,
    pub(super) feed_forward_norm: &'a [f32],
    pub(super) gate_up: Matrix<'a>,
    pub(super) down: Matrix<'a>,
}

const TENSORS_PER_LAYER: usize = 6;

/// Each layer in the order of [`Layer`], the last norm, the embeddings and any untied output.
pub(super) fn layout(config: &Config) -> Vec<Tensor> {
    let (hidden, wide) = (config.hidden, config.feed_forward);
    let queries = config.heads * config.head_size;
    let keys = Some(config.kv_heads * config.head_size);
    let mut tensors = Vec::new();
    let mut add = |prefix: &str, parts: &[(&str, Option<usize>)], columns| {
        let name = |(name, rows): &(&str, _)| (format!("{prefix}{name}.weight"), *rows);
        let parts = parts.iter().map(name).collect();
        tensors.push(Tensor { parts, columns });
    };
    for layer in 0..config.layers {
        let layer = format!("model.layers.{layer}.");
        let (attention, mlp) = (format!("{layer}self_attn."), format!("{layer}mlp."));
        add(&layer, &[("input_layernorm", None)], hidden);
        let stacked = [
            ("q_proj", Some(queries)),
            ("k_proj", keys),
            ("v_proj", keys),
        ];
        add(&attention, &stacked, hidden);
        add(&attention, &[("o_proj", Some(hidden))], queries);
        add(&layer, &[("post_attention_layernorm", None)], hidden);
        let stacked = [("gate_proj", Some(wide)), ("up_proj", Some(wide))];
        add(&mlp, &stacked, hidden);
        add(&mlp, &[("down_proj", Some(hidden))], wide);
    }
    let vocabulary = config.vocabulary;
    add("model.", &[("norm", None)], hidden);
    add("model.", &[("embed_tokens", Some(vocabulary))], hidden);
    if !config.tied_embeddings {
        add("", &[("lm_head", Some(vocabulary))], hidden);
    }
    tensors
}

pub(super) struct Weights {
    file: Mmap,
    tensors: Vec<(Tensor, Range<usize>)>,
    layers: usize,
}

impl Weights {
    /// Maps the quantised copy of `folder`, making it first if it is missing, stale or cut short.
    /// `progress` hears the bytes written and their total.
    pub(super) fn open(
        folder: &Path,
        config: &Config,
        cache: &Path,
        workers: &Workers,
        progress: &dyn Fn(u64, u64),
    ) -> Result<Self> {
        let shards = convert::shard_names(folder)?;
        let shards: Vec<_> = shards.iter().map(|name| folder.join(name)).collect();
        let header = Header::new(config, &shards)?;
        let header = bytemuck::bytes_of(&header);
        let mut end = header.len();
        let place = |tensor: Tensor| {
            let start = end;
            end += tensor.bytes();
            (tensor, start..end)
        };
        let tensors: Vec<_> = layout(config).into_iter().map(place).collect();

        let key = fs::canonicalize(folder).map_err(Error::in_file(folder))?;
        let extension = format!("v{FORMAT_VERSION}.q8");
        let path = CacheEntry::path(cache, key.as_os_str().as_encoded_bytes(), &extension);
        let is_current = |file: &Mmap| file.len() == end && file.starts_with(header);
        let current = || files::map(&path).ok().filter(is_current);
        let make = || {
            let entry = CacheEntry::lock(path.clone())?;
            if let Some(made_meanwhile) = current() {
                return Ok(made_meanwhile);
            }
            entry.replace(|file| {
                let mut written = 0;
                let mut write = |bytes: &[u8]| {
                    file.write_all(bytes)
                        .map_err(|source| entry.error(source))?;
                    written += bytes.len() as u64;
                    progress(written, end as u64);
                    Ok(())
                };
                write(header)?;
                let tensors = tensors.iter().map(|(tensor, _)| tensor);
                convert::quantise(folder, &shards, tensors, workers, &mut write)
            })?;
            files::map(&path).map_err(|source| entry.error(source))
        };
        let file = current().map_or_else(make, Ok)?;
        Ok(Self {
            file,
            tensors,
            layers: config.layers,
        })
    }

    pub(super) fn layer(&self, layer: usize) -> Layer<'_> {
        let first = layer * TENSORS_PER_LAYER;
        Layer {
            attention_norm: self.values(first),
            query_key_value: self.matrix(first + 1),
            attention_out: self.matrix(first + 2),
            feed_forward_norm: self.values(first + 3),
            gate_up: self.matrix(first + 4),
            down: self.matrix(first + 5),
        }
    }

    pub(super) fn final_norm(&self) -> &[f32] {
        self.values(self.layers * TENSORS_PER_LAYER)
    }

    pub(super) fn embeddings(&self) -> Matrix<'_> {
        self.matrix(self.layers * TENSORS_PER_LAYER + 1)
    }

    pub(super) fn output(&self) -> Matrix<'_> {
        self.matrix(self.tensors.len() - 1)
    }

    fn values<T: Pod>(&self, index: usize) -> &[T] {
        bytemuck::cast_slice(&self.file[self.tensors[index].1.clone()])
    }

    fn matrix(&self, index: usize) -> Matrix<'_> {
        let tensor = &self.tensors[index].0;
        Matrix {
            tiles: self.values(index),
            rows: tensor.rows().unwrap_or(0),
            columns: tensor.columns,
        }
    }
}

impl Header {
    fn new(config: &Config, shards: &[PathBuf]) -> Result<Self> {
        let mut source = Sha256::new();
        source.update(format!("{config:?}"));
        for shard in shards {
            let metadata = fs::metadata(shard).map_err(Error::in_file(shard))?;
            let modified = metadata.modified().ok();
            source.update(format!("{} {modified:?}", metadata.len()));
        }
        Ok(Self {
            magic: *b"HoloDeck 8-bit weights\n\0",
            format_version: FORMAT_VERSION,
            source: source.finalize().into(),
        })
    }
}
