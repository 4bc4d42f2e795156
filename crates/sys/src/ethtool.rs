//! A driver's own statistics, as `ethtool -S` shows them. They need no capability.
//!
//! Netlink does not carry them, so this is a raw system call. `below-ethtool` 0.9 makes the same call, but has the
//! kernel write past the end of an allocation.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::{io, ptr};

const GET_STRINGS: u32 = 0x1b;
const GET_STATISTICS: u32 = 0x1d;
const STATISTICS_SET: u32 = 1;
const NAME_BYTES: usize = 32;
/// For 32,000 names. Only the pages that the kernel writes take memory.
const ROOM: usize = 1 << 20;
/// At least a page on every architecture.
const GUARD: usize = 1 << 16;

pub fn names(link: &str) -> io::Result<Vec<String>> {
    let name = |padded: &[u8; NAME_BYTES]| {
        String::from_utf8_lossy(padded.split(|byte| *byte == 0).next().unwrap_or_default()).trim().to_owned()
    };
    Ok(ask(link, [GET_STRINGS, STATISTICS_SET, 0])?.iter().map(name).collect())
}

/// In the order of their names.
pub fn values(link: &str) -> io::Result<Vec<u64>> {
    Ok(ask(link, [GET_STATISTICS, 0])?.into_iter().map(u64::from_ne_bytes).collect())
}

/// The kernel puts the number of items in the header's last word, and the items after it. It is not told how much room
/// there is, and the number can grow at any time, so a page that cannot be written follows the buffer.
#[allow(unsafe_code)]
fn ask<const WORDS: usize, const BYTES: usize>(link: &str, header: [u32; WORDS]) -> io::Result<Vec<[u8; BYTES]>> {
    if link.len() >= libc::IFNAMSIZ || link.contains('\0') {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "no link can have that name"));
    }
    let ifr_name = std::array::from_fn(|at| link.as_bytes().get(at).map_or(0, |byte| *byte as libc::c_char));
    // Any socket will do: it only says which network namespace is meant.
    let socket = UnixDatagram::unbound()?;
    let start = size_of_val(&header);
    // SAFETY: the mapping is new, aligned, zeroed and private to this block. Both commands only write from its start
    // onwards, and fail at the guard. What is read back lies within ROOM, and is copied before the mapping goes.
    unsafe {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let buffer = libc::mmap(ptr::null_mut(), ROOM + GUARD, libc::PROT_NONE, flags, -1, 0);
        if buffer == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let mut request = libc::ifreq { ifr_name, ..std::mem::zeroed() };
        request.ifr_ifru.ifru_data = buffer.cast();
        let is_answered = libc::mprotect(buffer, ROOM, libc::PROT_READ | libc::PROT_WRITE) == 0 && {
            buffer.cast::<[u32; WORDS]>().write(header);
            libc::ioctl(socket.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) == 0
        };
        let items = if is_answered {
            let count = (buffer.cast::<u32>().add(WORDS - 1).read() as usize).min((ROOM - start) / BYTES);
            Ok(std::slice::from_raw_parts(buffer.byte_add(start).cast(), count).to_vec())
        } else {
            Err(io::Error::last_os_error())
        };
        libc::munmap(buffer, ROOM + GUARD);
        items
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_without_statistics_and_a_name_that_no_link_has_are_errors() {
        assert_eq!(values("lo").unwrap_err().raw_os_error(), Some(libc::EOPNOTSUPP));
        assert_eq!(names("no-such-link").unwrap_err().raw_os_error(), Some(libc::ENODEV));
        assert_eq!(names("sixteen-letters!").unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}
