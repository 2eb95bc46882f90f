//! Makes glibc's allocator give large blocks back to the system.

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
