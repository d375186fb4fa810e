//! Hints for the processor's caches. None of them changes what a program sees.

/// A value on cache lines of its own, so that writes to its neighbours do not disturb its readers.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

/// Starts to fetch a line that will be read.
#[inline(always)]
pub(crate) fn prefetch<T>(at: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can see, at any address, and every x86-64 has it.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(at.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = at;
}

/// Starts to take a line that will be written away from other cores.
#[inline(always)]
pub(crate) fn prefetch_to_write<T>(at: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as above; a processor without this prefetch skips it.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) at, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = at;
}

/// Asks for huge pages, where random reads would otherwise spend most of their time on finding
/// pages. The first `at_once` bytes are moved to such pages now, and the others by and by.
pub(crate) fn use_huge_pages<T>(memory: &[T], at_once: usize) {
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        /// Not every C library names it.
        const MADV_COLLAPSE: libc::c_int = 25;
        let start = memory.as_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let bytes = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        let start = start.wrapping_add(skipped).cast_mut().cast();
        // SAFETY: the range is empty or lies in `memory`, and neither advice changes its contents.
        // A refusal costs only speed.
        unsafe {
            libc::madvise(start, bytes, libc::MADV_HUGEPAGE);
            libc::madvise(start, bytes.min(at_once), MADV_COLLAPSE);
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (memory, at_once);
}
