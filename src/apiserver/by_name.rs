//! An API server that the platform gives by name. Cluster DNS may be what is broken, so the node's own is asked too.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_ok;
use hickory_resolver::Resolver;
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use tokio::time::timeout;

use super::addresses::MAX_SERVERS;

const PATIENCE: Duration = Duration::from_secs(3);

pub struct NamedServer {
    pub name: String,
    pub port: u16,
    /// Reads files, so it may block.
    pub nameservers: Arc<dyn Fn() -> Vec<IpAddr> + Send + Sync>,
}

impl NamedServer {
    /// The first answer that has addresses.
    pub async fn resolve(&self) -> Result<Vec<SocketAddr>, String> {
        let read = self.nameservers.clone();
        let servers = timeout(PATIENCE, tokio::task::spawn_blocking(move || read())).await;
        let servers = servers.ok().and_then(Result::ok).filter(|servers| !servers.is_empty());
        let servers = servers.ok_or_else(|| format!("no nameserver is known that could resolve {}", self.name))?;
        match timeout(PATIENCE, select_ok(servers.iter().map(|server| self.ask(*server).boxed()))).await {
            Ok(Ok((addresses, _))) => Ok(addresses),
            _ => {
                let asked: Vec<String> = servers.iter().map(IpAddr::to_string).collect();
                Err(format!("the API server's name {} does not resolve at {}", self.name, asked.join(", ")))
            }
        }
    }

    async fn ask(&self, server: IpAddr) -> Result<Vec<SocketAddr>, ()> {
        let config = ResolverConfig::from_parts(None, Vec::new(), vec![NameServerConfig::udp_and_tcp(server)]);
        let mut builder = Resolver::builder_with_config(config, TokioRuntimeProvider::default());
        builder.options_mut().ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
        let found = builder.build().map_err(drop)?.lookup_ip(self.name.as_str()).await.map_err(drop)?;
        Ok(found.iter().map(|ip| SocketAddr::new(ip, self.port)).take(MAX_SERVERS).collect())
    }
}
