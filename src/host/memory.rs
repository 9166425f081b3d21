//! Large blocks of the host's memory.

use zerocopy::FromZeros;

const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory. A large block asks for huge pages, since faulting it in 4 KiB at a time takes
/// longer than filling it.
pub fn zeroed<T: Clone + FromZeros>(count: usize) -> Vec<T> {
    let mut items = vec![T::new_zeroed(); count];
    let start = items.as_mut_ptr().cast::<u8>();
    let skip = start.align_offset(HUGE_PAGE);
    let whole_pages = size_of_val(&items[..]).saturating_sub(skip) / HUGE_PAGE;
    if whole_pages > 0 {
        // SAFETY: the range lies inside the vector, and the advice does not change its content.
        unsafe {
            let aligned = start.add(skip).cast();
            libc::madvise(aligned, whole_pages * HUGE_PAGE, libc::MADV_HUGEPAGE)
        };
    }
    items
}
