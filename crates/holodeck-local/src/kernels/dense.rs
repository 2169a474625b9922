//! A linear layer in full precision, for models so small that rounding would save little.

use super::Simd;

/// Outputs and inputs that are worked on side by side: their sums fill the vector registers.
const COLUMNS: usize = 16;
const ROWS: usize = 4;

pub(crate) struct Dense {
    inputs: usize,
    /// For each strip of outputs, their weights for each input.
    strips: Vec<[f32; COLUMNS]>,
    bias: Vec<f32>,
}

impl Dense {
    /// `weights` has a row for each output, and their number is a multiple of 16.
    pub(crate) fn new(weights: &[f32], bias: Vec<f32>) -> Self {
        let inputs = weights.len() / bias.len();
        let transpose = |strip: &[f32]| -> Vec<[f32; COLUMNS]> {
            (0..inputs)
                .map(|input| std::array::from_fn(|output| strip[output * inputs + input]))
                .collect()
        };
        Self {
            inputs,
            strips: weights
                .chunks_exact(COLUMNS * inputs)
                .flat_map(transpose)
                .collect(),
            bias,
        }
    }

    /// One row of outputs for each row of `rows`.
    pub(crate) fn apply(&self, rows: &[f32], simd: Simd) -> Vec<f32> {
        let (inputs, outputs) = (self.inputs, self.bias.len());
        let mut out = vec![0.0; rows.len() / inputs * outputs];
        // Interleaved, so that the innermost loop reads straight on.
        let interleave = |block: &[f32]| -> Vec<[f32; ROWS]> {
            (0..inputs)
                .map(|input| {
                    std::array::from_fn(|row| block.get(row * inputs + input).map_or(0.0, |x| *x))
                })
                .collect()
        };
        let blocks: Vec<_> = rows.chunks(ROWS * inputs).map(interleave).collect();
        simd.run(
            #[inline(always)]
            || {
                let biases = self.bias.as_chunks::<COLUMNS>().0;
                for (index, (strip, bias)) in
                    self.strips.chunks_exact(inputs).zip(biases).enumerate()
                {
                    for (block, out) in blocks.iter().zip(out.chunks_mut(ROWS * outputs)) {
                        for (sums, out) in multiply(block, strip, bias)
                            .iter()
                            .zip(out.chunks_exact_mut(outputs))
                        {
                            out[index * COLUMNS..][..COLUMNS].copy_from_slice(sums);
                        }
                    }
                }
            },
        );
        out
    }
}

#[inline(always)]
fn multiply(
    block: &[[f32; ROWS]],
    strip: &[[f32; COLUMNS]],
    bias: &[f32; COLUMNS],
) -> [[f32; COLUMNS]; ROWS] {
    // Plain indices let the compiler keep every sum in a register.
    let mut sums = [*bias; ROWS];
    for (inputs, weights) in block.iter().zip(strip) {
        for row in 0..ROWS {
            for lane in 0..COLUMNS {
                sums[row][lane] += inputs[row] * weights[lane];
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kernel_gives_the_plain_sums_bit_for_bit() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut numbers = |count| (0..count).map(|_| random.f32() - 0.5).collect::<Vec<_>>();
        let (weights, bias, rows) = (numbers(32 * 7), numbers(32), numbers(5 * 7));
        let sum = |row: &[f32], output: usize| {
            row.iter()
                .zip(&weights[output * 7..])
                .fold(bias[output], |sum, (x, w)| sum + x * w)
        };
        let expected: Vec<f32> = rows
            .chunks(7)
            .flat_map(|row| (0..32).map(move |output| sum(row, output)))
            .collect();
        for simd in [Simd::Portable, Simd::detect()] {
            assert_eq!(
                Dense::new(&weights, bias.clone()).apply(&rows, simd),
                expected
            );
        }
    }
}
