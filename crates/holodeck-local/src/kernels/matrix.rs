//! A quantised matrix times a batch of vectors.

use bytemuck::Zeroable;

use super::quant::InputBlock;
use super::{BLOCK, TILE_ROWS, Tile, Workers};

/// Tiles times input vectors in one job: about ten microseconds, so that threads end together.
const JOB_SIZE: usize = 512;

/// A view of quantised weights: strips of [`TILE_ROWS`] rows, one after another.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a> {
    pub(crate) tiles: &'a [Tile],
    pub(crate) rows: usize,
    pub(crate) columns: usize,
}

impl Matrix<'_> {
    /// One row, as floats.
    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = f32> {
        let width = self.columns / BLOCK;
        let strip = &self.tiles[row / TILE_ROWS * width..][..width];
        strip.iter().flat_map(move |tile| tile.row(row % TILE_ROWS))
    }

    /// Multiplies each `columns` values of `inputs`, giving `rows` values for each.
    pub(crate) fn multiply(&self, inputs: &[f32], workers: &Workers) -> Vec<f32> {
        let (width, count) = (self.columns / BLOCK, inputs.len() / self.columns);
        let simd = workers.simd;

        let mut blocks = vec![InputBlock::zeroed(); count * width];
        let vectors = blocks.chunks_mut(width).zip(inputs.chunks(self.columns));
        workers.for_each(vectors, |(blocks, values)| {
            simd.run(
                #[inline(always)]
                || {
                    for (block, values) in blocks.iter_mut().zip(values.as_chunks().0) {
                        *block = InputBlock::new(values);
                    }
                },
            );
        });

        let mut by_strip = vec![[0.0; TILE_ROWS]; self.tiles.len() / width * count];
        let strips_per_job = JOB_SIZE.div_ceil(width * count).max(2);
        let jobs = self.tiles.chunks(strips_per_job * width);
        workers.for_each(
            jobs.zip(by_strip.chunks_mut(strips_per_job * count)),
            |(tiles, out)| {
                for (strip, out) in tiles.chunks(width).zip(out.chunks_mut(count)) {
                    simd.multiply(strip, &blocks, out);
                }
            },
        );

        let mut by_input = vec![0.0; count * self.rows];
        workers.for_each(
            by_input.chunks_mut(self.rows).enumerate(),
            |(input, out)| {
                let (whole, rest) = out.as_chunks_mut();
                let mut strips = by_strip[input..].iter().step_by(count);
                whole
                    .iter_mut()
                    .zip(&mut strips)
                    .for_each(|(out, strip)| *out = *strip);
                if let Some(padded) = strips.next() {
                    rest.copy_from_slice(&padded[..rest.len()]);
                }
            },
        );
        by_input
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::{Simd, quantise_rows};

    #[test]
    fn every_kernel_gives_the_same_bits_and_is_close_to_floats() {
        let mut rng = fastrand::Rng::with_seed(1);
        let plain = Workers::new(1, Simd::Portable).unwrap();
        let fast = Workers::new(3, Simd::detect()).unwrap();
        for _ in 0..40 {
            let (rows, columns, count) =
                (rng.usize(1..90), rng.usize(1..6) * BLOCK, rng.usize(1..12));
            let mut random = |n| (0..n).map(|_| rng.f32() * 2.0 - 1.0).collect::<Vec<_>>();
            let (weights, mut inputs) = (random(rows * columns), random(count * columns));
            inputs[..BLOCK].fill(0.0);
            let strips = weights.chunks(TILE_ROWS * columns);
            let tiles: Vec<_> = strips
                .flat_map(|strip| quantise_rows(strip, columns))
                .collect();
            let matrix = Matrix {
                tiles: &tiles,
                rows,
                columns,
            };

            let product = matrix.multiply(&inputs, &fast);
            assert_eq!(product, matrix.multiply(&inputs, &plain));
            assert_eq!(product.len(), rows * count);
            for (index, actual) in product.iter().enumerate() {
                let row = &weights[index % rows * columns..][..columns];
                let input = &inputs[index / rows * columns..];
                let exact: f32 = row.iter().zip(input).map(|(w, x)| w * x).sum();
                assert!((actual - exact).abs() < 0.08, "{actual} for {exact}");
            }
        }
    }

    #[test]
    fn the_largest_values_do_not_overflow() {
        let tiles = quantise_rows(&[-127.0; BLOCK], BLOCK);
        let matrix = Matrix {
            tiles: &tiles,
            rows: 1,
            columns: BLOCK,
        };
        let workers = Workers::new(1, Simd::detect()).unwrap();
        assert_eq!(
            matrix.multiply(&[-32767.0; BLOCK], &workers),
            [127.0 * 32767.0 * 32.0]
        );
    }
}
