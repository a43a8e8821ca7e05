//! Lets go of the pages of this binary that a long-lived process needed only for its start.

use std::ffi::{c_int, c_void};

/// Unmaps this binary's code and constants. They stay in the page cache, which the kernel may reclaim, and whatever
/// is used again is mapped again. The kernel maps 64 KiB around each page that is touched, so a start leaves megabytes.
pub fn release_code_pages() {
    unsafe extern "C" fn release(object: *mut libc::dl_phdr_info, _: usize, _: *mut c_void) -> c_int {
        let page = rustix::param::page_size() as u64;
        // SAFETY: the loader passes a valid description, whose headers live as long as the program.
        let (base, segments) = unsafe {
            ((*object).dlpi_addr, std::slice::from_raw_parts((*object).dlpi_phdr, (*object).dlpi_phnum.into()))
        };
        for segment in segments.iter().filter(|it| it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W == 0) {
            let start = (base + segment.p_vaddr).next_multiple_of(page);
            let end = (base + segment.p_vaddr + segment.p_filesz) / page * page;
            let length = usize::try_from(end.saturating_sub(start)).unwrap_or(0);
            // SAFETY: these pages were never writable, so the file gives the same bytes again.
            unsafe { libc::madvise(start as *mut c_void, length, libc::MADV_DONTNEED) };
        }
        // The program comes first. Its libraries are shared with every other process.
        1
    }
    // SAFETY: the callback takes no data and does not unwind.
    unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
}
