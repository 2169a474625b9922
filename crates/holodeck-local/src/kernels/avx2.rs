//! The matrix kernel for x86-64 CPUs with AVX2.
#![allow(unsafe_code)]

use std::arch::x86_64::{
    __m128i, __m256, _MM_HINT_T0, _mm_prefetch, _mm256_add_epi32, _mm256_add_ps,
    _mm256_cvtepi8_epi16, _mm256_cvtepi32_ps, _mm256_cvtph_ps, _mm256_madd_epi16, _mm256_mul_ps,
    _mm256_set1_epi32, _mm256_set1_ps, _mm256_setzero_ps, _mm256_setzero_si256,
};

use bytemuck::cast;

use super::quant::{InputBlock, TILE_ROWS, Tile};

/// Input vectors that share one load of the weights: their sums fill half the registers.
const GROUP: usize = 4;
/// How many tiles ahead the weights are fetched from memory.
const LOOKAHEAD: usize = 4;

/// Proof that the CPU has AVX2 and F16C.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c")).then_some(Self(()))
    }

    #[inline(always)]
    pub(super) fn run(self, work: impl FnOnce()) {
        #[target_feature(enable = "avx2,f16c")]
        fn enabled(work: impl FnOnce()) {
            work();
        }
        // SAFETY: `self` exists only where `detect` found both features.
        unsafe { enabled(work) }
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
                1 => multiply::<1>,
                2 => multiply::<2>,
                3 => multiply::<3>,
                _ => multiply::<GROUP>,
            };
            // SAFETY: `self` exists only where `detect` found both features.
            unsafe { kernel(strip, inputs, out) }
        }
    }
}

#[target_feature(enable = "avx2,f16c")]
fn multiply<const N: usize>(strip: &[Tile], inputs: &[InputBlock], out: &mut [[f32; TILE_ROWS]]) {
    let inputs: [_; N] = std::array::from_fn(|n| &inputs[n * strip.len()..][..strip.len()]);
    let mut sums = [[_mm256_setzero_ps(); 2]; N];
    for (column, tile) in strip.iter().enumerate() {
        let ahead = std::ptr::from_ref(tile)
            .wrapping_add(LOOKAHEAD)
            .cast::<i8>();
        let mut dots = [[_mm256_setzero_si256(); 2]; N];
        for (pair, weights) in tile.pairs.iter().enumerate() {
            _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(pair * size_of_val(weights)));
            let [low, high]: [__m128i; 2] = cast(*weights);
            let weights = [_mm256_cvtepi8_epi16(low), _mm256_cvtepi8_epi16(high)];
            for n in 0..N {
                let input = _mm256_set1_epi32(cast(inputs[n][column].pairs[pair]));
                for (dot, weights) in dots[n].iter_mut().zip(weights) {
                    *dot = _mm256_add_epi32(*dot, _mm256_madd_epi16(weights, input));
                }
            }
        }
        let [low, high]: [__m128i; 2] = cast(tile.scales);
        let scales = [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)];
        for n in 0..N {
            let input_scale = _mm256_set1_ps(inputs[n][column].scale);
            for half in 0..2 {
                let scale = _mm256_mul_ps(scales[half], input_scale);
                let term = _mm256_mul_ps(_mm256_cvtepi32_ps(dots[n][half]), scale);
                sums[n][half] = _mm256_add_ps(sums[n][half], term);
            }
        }
    }
    for (out, sums) in out.iter_mut().zip(sums) {
        *out = cast::<[__m256; 2], _>(sums);
    }
}
