//! Which user of this machine is at the other end of a connection. The pages are read with their owner's credentials.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

/// Whether the client is the user who started the command, or root. True where the system does not tell.
pub fn is_trusted(server: SocketAddr, client: SocketAddr) -> bool {
    // Under sudo, the browser is still that user's.
    let behind_sudo = std::env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok());
    let listener = owner(server, SocketAddr::from(([0; 4], 0)));
    listener.is_none() || owner(client, server).is_some_and(|uid| [listener, behind_sudo, Some(0)].contains(&Some(uid)))
}

/// The user who made the socket with these ends, by Linux's tables.
fn owner(local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|table| File::open(table).ok());
    tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok)).find_map(|line| {
        let fields: Vec<&str> = line.split_ascii_whitespace().collect();
        let [_, own, other, _, _, _, _, uid, _, inode, ..] = fields[..] else { return None };
        // A socket that has been closed is nobody's, and shows as root's.
        (inode != "0" && address(own)? == local && address(other)? == remote).then(|| uid.parse().ok())?
    })
}

/// Such as `0100007F:26FB`: words of 32 bits in the machine's byte order, and a port.
fn address(text: &str) -> Option<SocketAddr> {
    let (ip, port) = text.split_once(':')?;
    let word = |start| Some(u32::from_str_radix(ip.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..ip.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ipv6 = || <[u8; 16]>::try_from(&*bytes).map(|bytes| IpAddr::from(bytes).to_canonical());
    let ip = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or_else(|_| ipv6()).ok()?;
    Some(SocketAddr::new(ip, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::unix::process::CommandExt;

    use nodenet_testkit::Command;

    use super::*;

    #[test]
    fn the_same_user_is_trusted_and_a_client_that_has_gone_is_not() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        assert!(is_trusted(server, client.local_addr().unwrap()));
        assert!(!is_trusted(server, "127.0.0.2:9".parse().unwrap()));
        let mapped = format!(
            "00000000{0}{1:08X}{2:08X}:26FB",
            "0".repeat(8),
            u32::from_ne_bytes([0, 0, 255, 255]),
            u32::from_ne_bytes([127, 0, 0, 1])
        );
        assert_eq!(address(&mapped), "127.0.0.1:9979".parse().ok());
    }

    #[test]
    #[ignore = "needs root; `make test` runs it"]
    fn another_user_is_not_trusted() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = listener.local_addr().unwrap();
        let script = format!("exec 3<>/dev/tcp/127.0.0.1/{}; read -t 20 <&3", server.port());
        let mut other = Command::new("bash").args(["-c", &script]).uid(65534).current_dir("/").spawn().unwrap();
        socket2::SockRef::from(&listener).set_read_timeout(Some(std::time::Duration::from_secs(20))).unwrap();
        let (stream, client) = listener.accept().unwrap();
        assert_eq!((owner(client, server), is_trusted(server, client)), (Some(65534), false));
        drop(stream);
        other.wait().unwrap();
    }
}
