//! Weights as 8-bit and activations as 16-bit integers, with one scale for each 32 values.
//!
//! The weights are those of GGML's Q8_0 in another order. Activations get 16 bits because small
//! models have outliers that 8 bits blur, and a 16-bit multiply-add is no slower on AVX2.

use bytemuck::{Pod, Zeroable};
use half::f16;

/// Values that share a scale.
pub(crate) const BLOCK: usize = 32;
/// Matrix rows that are stored, and multiplied, together.
pub(crate) const TILE_ROWS: usize = 16;

/// [`TILE_ROWS`] rows by [`BLOCK`] columns of a matrix.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tile {
    /// The bits of each row's `f16` scale.
    pub(super) scales: [u16; TILE_ROWS],
    /// Indexed by column pair, then row: a vector lane is a row, so no sum crosses lanes.
    pub(super) pairs: [[[i8; 2]; TILE_ROWS]; BLOCK / 2],
}

impl Tile {
    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = f32> {
        let scale = f16::from_bits(self.scales[row]).to_f32();
        let values = self.pairs.iter().flat_map(move |pair| pair[row]);
        values.map(move |value| f32::from(value) * scale)
    }
}

/// [`BLOCK`] activations.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct InputBlock {
    pub(super) scale: f32,
    pub(super) pairs: [[i16; 2]; BLOCK / 2],
}

impl InputBlock {
    #[inline(always)]
    pub(super) fn new(values: &[f32; BLOCK]) -> Self {
        let (scale, inverse) = scale_to(values, f32::from(i16::MAX));
        let mut rounded = [0i16; BLOCK];
        for (rounded, value) in rounded.iter_mut().zip(values) {
            *rounded = round(value * inverse) as i16;
        }
        Self {
            scale,
            pairs: bytemuck::cast(rounded),
        }
    }
}

/// Quantises up to [`TILE_ROWS`] rows into one strip. Missing rows are zero.
pub(crate) fn quantise_rows(rows: &[f32], columns: usize) -> Vec<Tile> {
    let mut strip = vec![Tile::zeroed(); columns / BLOCK];
    for (row, values) in rows.chunks_exact(columns).enumerate() {
        for (tile, block) in strip.iter_mut().zip(values.as_chunks::<BLOCK>().0) {
            let (scale, inverse) = scale_to(block, f32::from(i8::MAX));
            tile.scales[row] = f16::from_f32(scale).to_bits();
            for (pair, values) in tile.pairs.iter_mut().zip(block.as_chunks::<2>().0) {
                pair[row] = values.map(|value| round(value * inverse) as i8);
            }
        }
    }
    strip
}

/// The scale that maps the largest magnitude to `limit`, and its inverse.
#[inline(always)]
fn scale_to(values: &[f32; BLOCK], limit: f32) -> (f32, f32) {
    // Magnitudes order as their bits do, and an integer maximum vectorises.
    let largest = values
        .iter()
        .fold(0, |largest, value| value.abs().to_bits().max(largest));
    let scale = f32::from_bits(largest) / limit;
    (scale, if scale.is_normal() { 1.0 / scale } else { 0.0 })
}

/// Rounds a value below 2^22 to the nearest integer; unlike `as i32`, this vectorises.
#[inline(always)]
pub(super) fn round(value: f32) -> i32 {
    const NO_FRACTION_BITS: f32 = 12_582_912.0;
    (value + NO_FRACTION_BITS)
        .to_bits()
        .wrapping_sub(NO_FRACTION_BITS.to_bits()) as i32
}

/// The portable kernel, which defines the result of the others.
pub(super) fn multiply(strip: &[Tile], inputs: &[InputBlock], out: &mut [[f32; TILE_ROWS]]) {
    out.fill([0.0; TILE_ROWS]);
    for (column, tile) in strip.iter().enumerate() {
        let scales = tile.scales.map(|bits| f16::from_bits(bits).to_f32());
        for (input, sums) in inputs.chunks_exact(strip.len()).zip(&mut *out) {
            let input = &input[column];
            let mut dots = [0i32; TILE_ROWS];
            for (weights, [x0, x1]) in tile.pairs.iter().zip(input.pairs) {
                for (dot, [w0, w1]) in dots.iter_mut().zip(weights) {
                    *dot += i32::from(*w0) * i32::from(x0) + i32::from(*w1) * i32::from(x1);
                }
            }
            for ((sum, dot), scale) in sums.iter_mut().zip(dots).zip(scales) {
                *sum += dot as f32 * (scale * input.scale);
            }
        }
    }
}
