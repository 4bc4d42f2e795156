//! Where the API server may be, without cluster DNS and without kube-proxy.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::Path;
use std::{fs, io};

use super::credentials::read_bounded;
use super::sockets;

/// More API servers than any real control plane has.
pub const MAX_SERVERS: usize = 16;
pub const SERVERS_FILE: &str = "api-servers";
pub const BALANCERS_FILE: &str = "api-balancers";

/// What the kubelet's variables say.
#[derive(Debug, Default, PartialEq)]
pub struct Environment {
    pub in_cluster: bool,
    pub service: Option<SocketAddr>,
    /// `KUBERNETES_SERVICE_HOST`, where it was pointed at another address than the Service's.
    pub redirect: Option<SocketAddr>,
    /// `KUBERNETES_SERVICE_HOST` and its port, where it is a name.
    pub name: Option<(String, u16)>,
}

impl Environment {
    pub fn read(variable: impl Fn(&str) -> Option<String>) -> Self {
        let port_in = |port: &str| variable(port).and_then(|port| port.parse().ok()).unwrap_or(443);
        let address = |host: &str, port: &str| {
            Some(SocketAddr::new(variable(host)?.trim_matches(['[', ']']).parse().ok()?, port_in(port)))
        };
        let host = address("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT");
        let service = address("KUBERNETES_PORT_443_TCP_ADDR", "KUBERNETES_PORT_443_TCP_PORT").or(host);
        let given = variable("KUBERNETES_SERVICE_HOST").filter(|host| !host.is_empty());
        Self {
            in_cluster: given.is_some(),
            name: given.filter(|_| host.is_none()).map(|name| (name, port_in("KUBERNETES_SERVICE_PORT"))),
            service,
            redirect: host.filter(|_| host != service),
        }
    }
}

pub fn remembered(state_dir: &Path, file: &str) -> Vec<SocketAddr> {
    let text = read_bounded(&state_dir.join(file)).unwrap_or_default();
    text.lines().filter_map(|line| line.parse().ok()).take(MAX_SERVERS).collect()
}

pub fn remember(state_dir: &Path, file: &str, servers: &[SocketAddr]) -> io::Result<()> {
    let draft = state_dir.join(format!("{file}.new"));
    fs::write(&draft, servers.iter().map(|server| format!("{server}\n")).collect::<String>())?;
    fs::rename(draft, state_dir.join(file))
}

/// The far ends of this node's connections that look like the kubelet's. The certificate decides which are real.
pub fn discover(proc_dir: &Path) -> Vec<SocketAddr> {
    const MAX_GUESSES: usize = 4;
    let open = sockets::to_api_ports(proc_dir).into_iter().filter(|socket| socket.is_open);
    let likely: BTreeSet<_> = open.map(|socket| socket.remote).collect();
    likely.into_iter().take(MAX_GUESSES).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment(variables: &[(&str, &str)]) -> Environment {
        Environment::read(|name| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
    }

    #[test]
    fn the_service_is_found_though_the_host_variable_is_a_name_or_another_address() {
        assert_eq!(environment(&[]), Environment::default());
        let v6 = environment(&[("KUBERNETES_SERVICE_HOST", "fd00:96::1")]);
        assert_eq!((v6.service, v6.redirect), ("[fd00:96::1]:443".parse().ok(), None));

        let link = ("KUBERNETES_PORT_443_TCP_ADDR", "10.96.0.1");
        let named = environment(&[("KUBERNETES_SERVICE_HOST", "api.example"), link]);
        assert_eq!((named.service, named.redirect), ("10.96.0.1:443".parse().ok(), None));
        assert_eq!((named.name, v6.name), (Some(("api.example".into(), 443)), None));
        let moved = environment(&[("KUBERNETES_SERVICE_HOST", "192.0.2.1"), ("KUBERNETES_SERVICE_PORT", "6443"), link]);
        assert_eq!((moved.service, moved.redirect), (named.service, "192.0.2.1:6443".parse().ok()));
    }

    #[test]
    fn servers_are_remembered() {
        let dir = tempfile::tempdir().unwrap();
        assert_eq!(remembered(dir.path(), SERVERS_FILE), []);
        let servers = ["192.0.2.1:6443".parse().unwrap(), "[2001:db8::1]:443".parse().unwrap()];
        remember(dir.path(), SERVERS_FILE, &servers).unwrap();
        assert_eq!(remembered(dir.path(), SERVERS_FILE), servers);
    }

    #[test]
    #[cfg(target_endian = "little")]
    fn only_established_connections_to_the_usual_ports_are_guessed() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir(dir.path().join("net")).unwrap();
        let v4 = "  sl  local_address rem_address   st\n\
            0: 0B0200C0:A1B2 010200C0:192B 01 0\n\
            1: 0B0200C0:A1B3 020200C0:192B 02 0\n\
            2: 0B0200C0:A1B4 030200C0:01BB 01 0\n";
        let v6 = "0: B80D0120000000000000000002000000:A1B2 B80D0120000000000000000001000000:403B 01 0\n";
        fs::write(dir.path().join("net/tcp"), v4).unwrap();
        fs::write(dir.path().join("net/tcp6"), v6).unwrap();
        assert_eq!(discover(dir.path()), ["192.0.2.1:6443".parse().unwrap(), "[2001:db8::1]:16443".parse().unwrap()]);
    }
}
