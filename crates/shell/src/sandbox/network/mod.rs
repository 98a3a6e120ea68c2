//! The ways between the sandbox's network and the outside: a proxy to other hosts, and forwarded ports.
//!
//! All of it runs in lathe. A socket stays in the network namespace that made it, so lathe has the helper
//! make one whenever it wants to listen or connect inside.

mod hosts;
mod listener;
pub mod ports;
mod proxy;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::net::TcpSocket;

pub use self::hosts::is_public;
pub use self::listener::Listener;
pub use self::proxy::Proxy;
use crate::link::Link;

const LOOPBACKS: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Inside,
    Host,
}

impl Side {
    fn other(self) -> Self {
        if self == Self::Inside { Self::Host } else { Self::Inside }
    }

    fn socket(self, link: &Link, address: SocketAddr) -> io::Result<TcpSocket> {
        match self {
            // Only Linux gives commands a network of their own.
            Self::Inside if cfg!(target_os = "linux") => {
                link.socket(address.is_ipv6()).map(TcpSocket::from_std_stream)
            }
            _ if address.is_ipv6() => TcpSocket::new_v6(),
            _ => TcpSocket::new_v4(),
        }
    }
}

/// The network of one helper.
pub struct Network {
    pub link: Arc<Link>,
    proxy: Listener,
    /// By where they listen. The commands that need them keep them open.
    forwards: Mutex<HashMap<(Side, SocketAddr), Weak<Listener>>>,
}

impl Network {
    pub fn start(link: Arc<Link>, proxy: Arc<Proxy>) -> io::Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, 0).into();
        let proxy = Listener::start(Side::Inside.socket(&link, address)?, address, move |client| {
            proxy.clone().serve(client)
        })?;
        Ok(Self { link, proxy, forwards: Mutex::default() })
    }

    pub fn proxy_port(&self) -> io::Result<u16> {
        self.proxy.port()
    }

    /// Lets commands reach a port of the host, unless one of them listens on it.
    pub fn admit(&self, port: u16) -> Vec<Arc<Listener>> {
        LOOPBACKS.into_iter().filter_map(|ip| self.forward(Side::Inside, (ip, port).into()).ok()).collect()
    }

    /// Lets the user reach a command's server, at the same address on the host's loopback.
    pub fn publish(&self, address: SocketAddr) -> io::Result<Arc<Listener>> {
        if !address.ip().is_loopback() {
            return Err(io::ErrorKind::AddrNotAvailable.into());
        }
        self.forward(Side::Host, address)
    }

    /// Whether lathe itself is what listens on this port of the host.
    pub fn publishes(&self, port: u16) -> bool {
        is_forwarded(&self.forwards.lock(), Side::Host, port)
    }

    fn forward(&self, side: Side, address: SocketAddr) -> io::Result<Arc<Listener>> {
        let mut forwards = self.forwards.lock();
        forwards.retain(|_, listener| listener.strong_count() > 0);
        if let Some(open) = forwards.get(&(side, address)).and_then(Weak::upgrade) {
            return Ok(open);
        }
        // Forwarding a port both ways would send a connection round for ever.
        if is_forwarded(&forwards, side.other(), address.port()) {
            return Err(io::ErrorKind::AddrInUse.into());
        }
        let link = self.link.clone();
        let serve = move |client| {
            let link = link.clone();
            async move { listener::join(client, dial(side.other(), &link, address).await?).await }
        };
        let listener = Arc::new(Listener::start(side.socket(&self.link, address)?, address, serve)?);
        forwards.insert((side, address), Arc::downgrade(&listener));
        Ok(listener)
    }
}

fn is_forwarded(forwards: &HashMap<(Side, SocketAddr), Weak<Listener>>, side: Side, port: u16) -> bool {
    forwards.iter().any(|((from, address), listener)| {
        *from == side && address.port() == port && listener.strong_count() > 0
    })
}

/// A client that was accepted cannot try the other loopback address itself, as it would have for `localhost`.
async fn dial(side: Side, link: &Link, address: SocketAddr) -> io::Result<tokio::net::TcpStream> {
    let connect = async |address| side.socket(link, address)?.connect(address).await;
    match connect(address).await {
        Err(_) if side == Side::Host => {
            connect((LOOPBACKS[usize::from(address.is_ipv4())], address.port()).into()).await
        }
        connected => connected,
    }
}
