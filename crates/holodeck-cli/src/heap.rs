//! Fits glibc's allocator to a server.

use std::hint::black_box;

use nix::libc::{M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, mallopt};
use tokio::runtime::Builder;

const LARGE_BYTES: usize = 1 << 20;
/// A thread's first heap ends at 64 MiB.
const RESERVED_BYTES: usize = 56 << 20;

pub(crate) fn tuned_for_serving(mut runtime: Builder) -> Builder {
    return_large_blocks();
    runtime.on_thread_start(reserve_heap);
    runtime
}

/// By default glibc learns to keep freed blocks of up to 32 MiB, apart for each thread. After a run
/// of uploads the process would hold hundreds of megabytes that it does not use.
#[allow(unsafe_code)]
fn return_large_blocks() {
    // SAFETY: these only set two of the allocator's thresholds, under its own lock.
    unsafe {
        mallopt(M_MMAP_THRESHOLD, LARGE_BYTES as i32);
        mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES as i32);
    }
}

/// A thread's heap grows by a system call for each page, the first time, which would slow the first
/// burst of requests. This grows it in large steps. It takes addresses, and no memory.
fn reserve_heap() {
    let step = LARGE_BYTES - 4096;
    let blocks = (0..RESERVED_BYTES / step).map(|_| Vec::<u8>::with_capacity(step));
    drop(black_box(Vec::from_iter(blocks)));
}
