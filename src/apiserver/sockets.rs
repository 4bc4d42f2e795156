//! The connections of this node's other programs that may be to the API. Only the certificate tells which are.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use ipnetwork::IpNetwork;

/// The API server's usual port, and microk8s's.
const USUAL_PORTS: [u16; 2] = [6443, 16443];
/// What a balancer takes that shares its machine with an API server. So does many a web server that is further away.
const PORT_BESIDE_A_SERVER: u16 = 8443;
const MAX_SOCKETS: usize = 100_000;

#[derive(Debug, PartialEq)]
pub struct Socket {
    pub local: IpAddr,
    pub remote: SocketAddr,
    /// Otherwise it still waits for an answer.
    pub is_open: bool,
}

impl Socket {
    fn may_be_to_the_api(&self) -> bool {
        let site = IpNetwork::new(self.local, if self.local.is_ipv4() { 16 } else { 64 });
        let is_near = site.is_ok_and(|site| site.contains(self.remote.ip()));
        USUAL_PORTS.contains(&self.remote.port()) || (self.remote.port() == PORT_BESIDE_A_SERVER && is_near)
    }
}

pub fn to_api_ports(proc_dir: &Path) -> Vec<Socket> {
    let files = fs::read_dir(proc_dir.join("self/fd")).into_iter().flatten().flatten();
    let own: BTreeSet<_> = files.filter_map(|file| fs::read_link(file.path()).ok()).collect();
    let tables = ["net/tcp", "net/tcp6"].into_iter().filter_map(|table| File::open(proc_dir.join(table)).ok());
    let lines = tables.flat_map(|table| BufReader::new(table).lines().map_while(Result::ok).take(MAX_SOCKETS));
    let is_own = |line: &str| {
        line.split_whitespace().nth(9).is_some_and(|inode| own.contains(Path::new(&format!("socket:[{inode}]"))))
    };
    lines.filter_map(|line| parse(&line).filter(|socket| socket.may_be_to_the_api() && !is_own(&line))).collect()
}

fn parse(line: &str) -> Option<Socket> {
    const ESTABLISHED: &str = "01";
    const SYN_SENT: &str = "02";
    let mut fields = line.split_whitespace().skip(1);
    let (local, remote, state) = (fields.next()?, fields.next()?, fields.next()?);
    [ESTABLISHED, SYN_SENT].contains(&state).then_some(())?;
    Some(Socket { local: parse_address(local)?.ip(), remote: parse_address(remote)?, is_open: state == ESTABLISHED })
}

fn parse_address(field: &str) -> Option<SocketAddr> {
    let (address, port) = field.split_once(':')?;
    // The kernel prints each 32-bit word of the address as a number in the machine's byte order.
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(v4) => IpAddr::from(v4),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
#[cfg(target_endian = "little")]
mod tests {
    use super::*;

    #[test]
    fn own_sockets_and_far_web_servers_are_left_out() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir_all(dir.path().join("self/fd")).unwrap();
        fs::create_dir(dir.path().join("net")).unwrap();
        std::os::unix::fs::symlink("socket:[77]", dir.path().join("self/fd/3")).unwrap();
        let table = "0: 0B0200C0:A1B2 640200C0:20FB 02 0:0 0:0 0 0 0 76\n\
            1: 0B0200C0:A1B3 650200C0:20FB 01 0:0 0:0 0 0 0 77\n\
            2: 0B0200C0:A1B4 017100CB:20FB 01 0:0 0:0 0 0 0 78\n\
            3: 0B0200C0:A1B5 660200C0:20FB 06 0:0 0:0 0 0 0 0\n";
        fs::write(dir.path().join("net/tcp"), table).unwrap();
        let (local, remote) = ([192, 0, 2, 11].into(), "192.0.2.100:8443".parse().unwrap());
        assert_eq!(to_api_ports(dir.path()), [Socket { local, remote, is_open: false }]);
    }
}
