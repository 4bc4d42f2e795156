//! The allocator's free memory.

/// Returns the heap's free pages to the kernel. By itself glibc returns only those at the heap's end, so one small
/// value that was made during a fault keeps all that the fault took.
#[allow(unsafe_code)]
pub fn trim() {
    // SAFETY: it takes no pointer, holds the allocator's own locks, and touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
#[cfg(target_env = "gnu")]
mod tests {
    fn private_kb() -> u64 {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    #[test]
    fn memory_beneath_a_value_that_stays_is_given_back() {
        let mut values: Vec<Vec<u8>> = (0..2000).map(|_| vec![1; 10_000]).collect();
        values.drain(..1999);
        let before = private_kb();
        super::trim();
        assert!(private_kb() + 15_000 < before, "{before} KB, and then {}", private_kb());
    }
}
