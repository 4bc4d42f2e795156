//! Listening sockets, and a bound on what their clients can hold.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinHandle;

/// Room for a burst of clients, so that the kubelet's SYN is not dropped behind them.
const BACKLOG: i32 = 1024;

/// Accepting fails at once while descriptors or memory are short; without a pause it would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub fn tcp(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = unbound(address, Type::STREAM)?;
    // On Windows this would let two programs share the port.
    #[cfg(unix)]
    socket.set_reuse_address(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

/// Replaces the file that an earlier process has left.
#[cfg(target_os = "linux")]
pub fn unix(path: &std::path::Path) -> io::Result<tokio::net::UnixListener> {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let socket = tokio::net::UnixListener::bind(path)?;
    // We cannot chown, so anyone may connect, and the peer's user id is checked instead.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    Ok(socket)
}

pub fn udp(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = unbound(address, Type::DGRAM)?;
    socket.bind(&address.into())?;
    UdpSocket::from_std(socket.into())
}

/// Free binding lets us listen on an address that is missing or tentative now: that may be the very fault.
fn unbound(address: SocketAddr, kind: Type) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), kind, None)?;
    socket.set_nonblocking(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    #[cfg(target_os = "linux")]
    if address.is_ipv6() { socket.set_freebind_v6(true) } else { socket.set_freebind_v4(true) }?;
    Ok(socket)
}

/// Whether the error means that this kernel lacks the address's family.
#[cfg(target_os = "linux")]
pub fn family_is_missing(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::AddrNotAvailable
        || error.raw_os_error() == Some(rustix::io::Errno::AFNOSUPPORT.raw_os_error())
}

/// The next client; errors are waited out.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        // Tokio gives a task 128 steps a turn, so four a client makes batches of 32: enough to clear a backlog
        // during a flood elsewhere, and too few to evict clients that have not had their turn.
        for _ in 0..3 {
            tokio::task::coop::consume_budget().await;
        }
        match listener.accept().await {
            Ok(client) => return client,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::debug!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

/// A bounded set of connection tasks, ended when it is dropped.
///
/// When it is full the oldest makes way. Refusing the newest instead would let idle clients lock out the kubelet.
pub struct Connections {
    limit: usize,
    tasks: VecDeque<JoinHandle<()>>,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { limit, tasks: VecDeque::new() }
    }

    pub fn spawn(&mut self, connection: impl Future<Output: Send> + Send + 'static) {
        self.tasks.retain(|task| !task.is_finished());
        if self.tasks.len() >= self.limit
            && let Some(oldest) = self.tasks.pop_front()
        {
            oldest.abort();
        }
        self.tasks.push_back(tokio::spawn(async {
            connection.await;
        }));
    }
}

impl Drop for Connections {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn the_oldest_connection_makes_way() {
        let mut connections = Connections::new(2);
        let [oldest, mut second, mut newest] = std::array::from_fn(|_| {
            let (held, released) = oneshot::channel::<()>();
            connections.spawn(async move {
                let _held = held;
                std::future::pending::<()>().await;
            });
            released
        });
        assert!(oldest.await.is_err());
        assert_eq!(second.try_recv(), Err(oneshot::error::TryRecvError::Empty));
        assert_eq!(newest.try_recv(), Err(oneshot::error::TryRecvError::Empty));
    }
}
