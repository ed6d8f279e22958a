//! Sockets of the network namespace from which the lab was started.

use std::io;
use std::sync::mpsc;

use anyhow::Result;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;

use crate::supervisor::threads::keep_running;

/// Whether the socket is for IPv4, and where it is to go.
type Order = (bool, oneshot::Sender<io::Result<TcpSocket>>);

/// A socket stays in the namespace in which it was opened. So one thread stays outside the lab, and
/// opens them: without root, no thread could go back there.
#[derive(Clone)]
pub struct Outside(mpsc::Sender<Order>);

impl Outside {
    /// The calling thread must not have left the caller's namespace yet.
    pub fn start() -> Result<Self> {
        let (orders, incoming) = mpsc::channel::<Order>();
        keep_running("outside", move || {
            for (is_ipv4, reply_to) in incoming {
                let _ = reply_to.send(open_socket(is_ipv4));
            }
            Ok(())
        })?;
        Ok(Self(orders))
    }

    pub(super) async fn open_socket(&self, is_ipv4: bool) -> io::Result<TcpSocket> {
        let (reply_to, reply) = oneshot::channel();
        self.0.send((is_ipv4, reply_to)).map_err(io::Error::other)?;
        reply.await.map_err(io::Error::other)?
    }
}

/// Opens it in the calling thread's namespace.
pub(super) fn open_socket(is_ipv4: bool) -> io::Result<TcpSocket> {
    if is_ipv4 {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }
}
