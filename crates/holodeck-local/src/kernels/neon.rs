//! The matrix kernel for 64-bit Arm CPUs.
#![allow(unsafe_code)]

use std::arch::aarch64::{
    float32x4_t, int16x8_t, uint16x4_t, vaddq_f32, vcvtq_f32_s32, vdupq_n_f32, vdupq_n_s32,
    vget_low_s16, vmlal_high_n_s16, vmlal_n_s16, vmulq_f32, vmulq_n_f32, vreinterpretq_f32_u32,
    vshll_n_u16, vshlq_n_s16, vshrq_n_s16,
};

use bytemuck::cast;

use super::quant::{InputBlock, TILE_ROWS, Tile};

/// Input vectors that share one load of the weights: their sums fill half the registers.
const GROUP: usize = 4;
/// An `f16` shifted into an `f32` is too small by the difference of their exponent biases, 2^112.
const F16_BIAS: f32 = (1u128 << 112) as f32;

/// Proof that the CPU has NEON, and the byte order that the kernel assumes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon(());

impl Neon {
    pub(super) fn detect() -> Option<Self> {
        (cfg!(target_endian = "little") && std::arch::is_aarch64_feature_detected!("neon"))
            .then_some(Self(()))
    }

    pub(super) fn multiply(
        self,
        strip: &[Tile],
        inputs: &[InputBlock],
        out: &mut [[f32; TILE_ROWS]],
    ) {
        for (inputs, out) in inputs
            .chunks(GROUP * strip.len())
            .zip(out.chunks_mut(GROUP))
        {
            let kernel = match out.len() {
                1 => multiply_group::<1>,
                2 => multiply_group::<2>,
                3 => multiply_group::<3>,
                _ => multiply_group::<GROUP>,
            };
            // SAFETY: `self` exists only where `detect` found NEON.
            unsafe { kernel(strip, inputs, out) }
        }
    }
}

#[target_feature(enable = "neon")]
fn multiply_group<const N: usize>(
    strip: &[Tile],
    inputs: &[InputBlock],
    out: &mut [[f32; TILE_ROWS]],
) {
    let inputs: [_; N] = std::array::from_fn(|n| &inputs[n * strip.len()..][..strip.len()]);
    let mut sums = [[vdupq_n_f32(0.0); 4]; N];
    for (column, tile) in strip.iter().enumerate() {
        let mut dots = [[vdupq_n_s32(0); 4]; N];
        for (pair, weights) in tile.pairs.iter().enumerate() {
            // A lane holds a row's two weights, which shifts take apart with their signs.
            for (half, both) in cast::<_, [int16x8_t; 2]>(*weights).into_iter().enumerate() {
                let weights = [
                    vshrq_n_s16::<8>(vshlq_n_s16::<8>(both)),
                    vshrq_n_s16::<8>(both),
                ];
                for n in 0..N {
                    for (weights, input) in weights.into_iter().zip(inputs[n][column].pairs[pair]) {
                        dots[n][2 * half] =
                            vmlal_n_s16(dots[n][2 * half], vget_low_s16(weights), input);
                        dots[n][2 * half + 1] =
                            vmlal_high_n_s16(dots[n][2 * half + 1], weights, input);
                    }
                }
            }
        }
        for (quarter, bits) in cast::<_, [uint16x4_t; 4]>(tile.scales)
            .into_iter()
            .enumerate()
        {
            let scales = vmulq_n_f32(vreinterpretq_f32_u32(vshll_n_u16::<13>(bits)), F16_BIAS);
            for n in 0..N {
                let term = vmulq_f32(
                    vcvtq_f32_s32(dots[n][quarter]),
                    vmulq_n_f32(scales, inputs[n][column].scale),
                );
                sums[n][quarter] = vaddq_f32(sums[n][quarter], term);
            }
        }
    }
    for (out, sums) in out.iter_mut().zip(sums) {
        *out = cast::<[float32x4_t; 4], _>(sums);
    }
}
