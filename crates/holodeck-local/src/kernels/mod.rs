//! The arithmetic of a transformer, and the threads that share it.
//!
//! Every kernel sums in one fixed order and never fuses a multiply with an add, so a result has
//! the same bits whatever the instruction set, the number of threads or the size of the batch.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod dense;
pub(crate) mod float;
mod matrix;
#[cfg(target_arch = "aarch64")]
mod neon;
mod quant;
mod workers;

pub(crate) use dense::Dense;
pub(crate) use matrix::Matrix;
pub(crate) use quant::{BLOCK, TILE_ROWS, Tile, quantise_rows};
pub(crate) use workers::Workers;

use quant::InputBlock;

/// The vector instructions in use.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Simd {
    /// Plain Rust, for any CPU.
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2),
    #[cfg(target_arch = "aarch64")]
    Neon(neon::Neon),
}

impl Simd {
    /// The best that this CPU has.
    pub(crate) fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = avx2::Avx2::detect() {
            return Self::Avx2(avx2);
        }
        #[cfg(target_arch = "aarch64")]
        if let Some(neon) = neon::Neon::detect() {
            return Self::Neon(neon);
        }
        Self::Portable
    }

    /// Runs `work` compiled for these instructions. It must be marked `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn run(self, work: impl FnOnce()) {
        match self {
            Self::Portable => work(),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(_) => work(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(avx2) => avx2.run(work),
        }
    }

    /// Multiplies one strip of [`TILE_ROWS`] rows by each input vector.
    fn multiply(self, strip: &[Tile], inputs: &[InputBlock], out: &mut [[f32; TILE_ROWS]]) {
        match self {
            Self::Portable => quant::multiply(strip, inputs, out),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(neon) => neon.multiply(strip, inputs, out),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(avx2) => avx2.multiply(strip, inputs, out),
        }
    }
}
