//! Float kernels, written in lanes so that the compiler vectorises them without reordering sums.

use super::quant::round;

/// Floats that are summed side by side: enough to hide the latency of an add.
pub(crate) const LANES: usize = 32;

/// Adds `weights[i] * rows[i]` to `sums`, for each `i`.
#[inline(always)]
pub(crate) fn add_weighted(sums: &mut [f32; LANES], weights: &[f32], rows: &[[f32; LANES]]) {
    let mut local = *sums;
    for (weight, row) in weights.iter().zip(rows) {
        for lane in 0..LANES {
            local[lane] += weight * row[lane];
        }
    }
    *sums = local;
}

/// Scales `values` to a root mean square of one, then by `weights`.
#[inline(always)]
pub(crate) fn rms_norm(values: &mut [f32], weights: &[f32], epsilon: f32) {
    let mut squares = [0.0; LANES];
    for chunk in values.as_chunks::<LANES>().0 {
        for lane in 0..LANES {
            squares[lane] += chunk[lane] * chunk[lane];
        }
    }
    let scale = 1.0 / (squares.iter().sum::<f32>() / values.len() as f32 + epsilon).sqrt();
    for (value, weight) in values.iter_mut().zip(weights) {
        *value = *value * scale * weight;
    }
}

/// Replaces each score with `exp(score - largest)` and returns their sum.
#[inline(always)]
pub(crate) fn exponentiate(scores: &mut [[f32; LANES]]) -> f32 {
    let mut largest = [f32::NEG_INFINITY; LANES];
    for chunk in &*scores {
        for lane in 0..LANES {
            largest[lane] = if chunk[lane] > largest[lane] {
                chunk[lane]
            } else {
                largest[lane]
            };
        }
    }
    let largest = largest.into_iter().fold(f32::NEG_INFINITY, f32::max);
    let mut sums = [0.0; LANES];
    for chunk in scores {
        for lane in 0..LANES {
            chunk[lane] = exp(chunk[lane] - largest);
            sums[lane] += chunk[lane];
        }
    }
    sums.iter().sum()
}

/// The gate of a Llama feed-forward layer: `silu(gate) * up`.
#[inline(always)]
pub(crate) fn swiglu(out: &mut [f32], gate: &[f32], up: &[f32]) {
    for ((out, gate), up) in out.iter_mut().zip(gate).zip(up) {
        *out = gate / (1.0 + exp(-gate)) * up;
    }
}

/// BERT's activation, with the error function of Abramowitz and Stegun (7.1.26).
#[inline(always)]
pub(crate) fn gelu(values: &mut [f32]) {
    for value in values {
        let x = value.abs() * std::f32::consts::FRAC_1_SQRT_2;
        let t = 1.0 / (1.0 + 0.327_591_1 * x);
        let series = t
            * (0.254_829_6
                + t * (-0.284_496_72 + t * (1.421_413_8 + t * (-1.453_152_1 + t * 1.061_405_4))));
        let tail = 0.5 * series * exp(-x * x);
        *value *= if *value < 0.0 { tail } else { 1.0 - tail };
    }
}

/// `e^x`. The C library's is not vectorised, and differs between systems.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Beyond this, products with the result would be subnormal, which some CPUs compute slowly.
    const LIMIT: f32 = 60.0;
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    let bounded = x.clamp(-LIMIT, LIMIT);
    let power = round(bounded * std::f32::consts::LOG2_E);
    let rest = bounded - power as f32 * LN_2_HIGH - power as f32 * LN_2_LOW;
    let mut series = 1.0 / 720.0;
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series * rest + coefficient;
    }
    let result = series * f32::from_bits((power.wrapping_add(127) << 23) as u32);
    if x < -LIMIT { 0.0 } else { result }
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_is_close_to_the_standard_one() {
        for step in -6000..=6000 {
            let x = step as f32 / 100.0;
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 1e-6, "{x}");
        }
        assert_eq!(super::exp(f32::NEG_INFINITY), 0.0);
    }
}
