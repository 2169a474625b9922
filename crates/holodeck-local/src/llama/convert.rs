//! From safetensors to quantised tiles, a tensor at a time.

use std::collections::{BTreeSet, HashMap};
use std::path::{Component, Path, PathBuf};

use half::{bf16, f16};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

use super::weights::Tensor;
use crate::error::{Error, Result};
use crate::files;
use crate::kernels::{TILE_ROWS, Workers, quantise_rows};

pub(crate) const WEIGHTS: &str = "model.safetensors";
pub(crate) const WEIGHTS_INDEX: &str = "model.safetensors.index.json";

/// The files that hold the weights of the model in `folder`.
pub(crate) fn shard_names(folder: &Path) -> Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Index {
        weight_map: HashMap<String, String>,
    }
    let index = folder.join(WEIGHTS_INDEX);
    if folder.join(WEIGHTS).exists() || !index.exists() {
        return Ok([WEIGHTS.to_owned()].into());
    }
    let Index { weight_map } = files::read_json(&index)?;
    let names: BTreeSet<_> = weight_map.into_values().collect();
    for name in &names {
        let mut components = Path::new(name).components();
        if !components.all(|c| matches!(c, Component::Normal(_))) {
            let problem = format!("{name:?} is outside the model's folder");
            return Err(Error::model(&index, problem));
        }
    }
    Ok(names)
}

pub(super) fn quantise<'a>(
    folder: &Path,
    shards: &[PathBuf],
    tensors: impl Iterator<Item = &'a Tensor>,
    workers: &Workers,
    write: &mut dyn FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let map = |path: &PathBuf| files::map(path).map_err(Error::in_file(path));
    let maps = shards.iter().map(map).collect::<Result<Vec<_>>>()?;
    let mut sources = HashMap::new();
    for (path, map) in shards.iter().zip(&maps) {
        let shard =
            SafeTensors::deserialize(map).map_err(|cause| Error::not_safetensors(path, cause))?;
        for (name, view) in shard.tensors() {
            sources.insert(name, (path, view));
        }
    }

    for Tensor { parts, columns } in tensors {
        for (name, rows) in parts {
            let missing = || Error::model(folder, format!("the weights have no tensor `{name}`"));
            let (path, view) = sources.get(name).ok_or_else(missing)?;
            let shape: Vec<_> = rows.iter().copied().chain([*columns]).collect();
            let decode = checked_decoder(path, name, view, &shape)?;
            let Some(rows) = rows else {
                write(bytemuck::cast_slice(&decode(view.data())))?;
                continue;
            };
            let mut strips = vec![Vec::new(); rows.div_ceil(TILE_ROWS)];
            let data = view.data().chunks(view.data().len() / rows * TILE_ROWS);
            let jobs = strips.iter_mut().zip(data);
            workers.for_each(jobs, |(strip, bytes)| {
                *strip = quantise_rows(&decode(bytes), *columns)
            });
            write(bytemuck::cast_slice(&strips.concat()))?;
        }
    }
    Ok(())
}

type Decoder = fn(&[u8]) -> Vec<f32>;

/// How to read the tensor `name` of the file at `path`, if it has this shape.
pub(crate) fn checked_decoder(
    path: &Path,
    name: &str,
    view: &TensorView<'_>,
    shape: &[usize],
) -> Result<Decoder> {
    if view.shape() != shape {
        let found = view.shape();
        let problem = format!("`{name}` has shape {found:?}, and config.json implies {shape:?}");
        return Err(Error::model(path, problem));
    }
    match view.dtype() {
        Dtype::F32 => Ok(|bytes| each(bytes, f32::from_le_bytes)),
        Dtype::F16 => Ok(|bytes| each(bytes, |b| f16::from_le_bytes(b).to_f32())),
        Dtype::BF16 => Ok(|bytes| each(bytes, |b| bf16::from_le_bytes(b).to_f32())),
        kind => {
            let problem = format!("`{name}` is {kind:?}, not F32, F16 or BF16");
            Err(Error::model(path, problem))
        }
    }
}

fn each<const N: usize>(bytes: &[u8], value: impl Fn([u8; N]) -> f32) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(value).collect()
}
