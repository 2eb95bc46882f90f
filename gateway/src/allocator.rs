//! Gives memory back to the system: large blocks of glibc's allocator, and the code that only the start has run.

/// By default glibc raises its threshold to the largest block that was freed. Later long replies are then cut from the
/// threads' heaps, which hardly ever shrink, so each one would leave the gateway several MiB larger.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code, reason = "the standard library has no way to set this")]
pub(crate) fn return_large_blocks() {
    const MAPPED_FROM: i32 = 128 << 10;
    /// Setting the one threshold also fixes this one, at a size at which a busy heap would shrink and grow all the time.
    const TRIMMED_FROM: i32 = 1 << 20;
    // SAFETY: `mallopt` takes no pointer, and no other thread has been started.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, MAPPED_FROM);
        libc::mallopt(libc::M_TRIM_THRESHOLD, TRIMMED_FROM);
    }
}

#[cfg(not(target_env = "gnu"))]
pub(crate) fn return_large_blocks() {}

/// Unmaps the program's own code and constants. What serving needs comes back from the page cache as it is used.
///
/// The kernel maps many pages around each that is touched, so the start leaves over half of the program resident.
#[allow(unsafe_code, reason = "the standard library has no way to do this")]
pub(crate) fn release_start_code() {
    let (Ok(maps), Ok(program)) = (std::fs::read_to_string("/proc/self/maps"), std::env::current_exe())
    else {
        return;
    };
    let unchanged = |line: &str| {
        let mut fields = line.strip_suffix(program.to_str()?)?.split(' ');
        let ((start, end), rights, offset) =
            (fields.next()?.split_once('-')?, fields.next()?, fields.next()?);
        let [start, end, offset] = [start, end, offset].map(|number| usize::from_str_radix(number, 16).ok());
        // A later read-only part holds what the loader has relocated, which is not in the file.
        (rights == "r-xp" || (rights == "r--p" && offset == Some(0))).then_some((start?, end?))
    };
    for (start, end) in maps.lines().filter_map(unchanged) {
        // SAFETY: these pages were never written, so reading them again gives the same bytes.
        unsafe { libc::madvise(std::ptr::without_provenance_mut(start), end - start, libc::MADV_DONTNEED) };
    }
}
