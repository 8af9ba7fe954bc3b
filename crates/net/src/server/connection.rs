//! One connection's life: handshake, requests, timeouts, and making way for others.

use std::{collections::HashMap, convert::Infallible, net::SocketAddr, pin::pin, sync::Arc, time::Duration};

use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    body::any_body,
    config::Limits,
    listener::{Listener, Site},
};

const MAX_HEADER_BYTES: usize = 64 << 10;

pub(super) struct Connection {
    state: Mutex<State>,
    closed: CancellationToken,
}

struct State {
    /// When it was opened, or a request last began or ended.
    since: Instant,
    has_served: bool,
    requests: usize,
    /// Requests whose whole body has come.
    protected: usize,
}

/// One request's hold on its connection.
pub(super) struct Exchange {
    connection: Arc<Connection>,
    protected: bool,
}

impl Exchange {
    fn begin(connection: &Arc<Connection>) -> Exchange {
        let mut state = connection.state.lock();
        (state.since, state.has_served, state.requests) = (Instant::now(), true, state.requests + 1);
        Exchange { connection: connection.clone(), protected: false }
    }

    pub(super) fn another(&self) -> Exchange {
        Exchange::begin(&self.connection)
    }

    /// The sender has done its part, so the connection is no longer one to evict.
    pub(super) fn protect(&mut self) {
        self.connection.state.lock().protected += usize::from(!self.protected);
        self.protected = true;
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        let mut state = self.connection.state.lock();
        (state.since, state.requests) = (Instant::now(), state.requests - 1);
        state.protected -= usize::from(self.protected);
    }
}

/// A listener's open connections, by their addresses in memory.
#[derive(Default)]
pub(super) struct Connections(Mutex<HashMap<usize, Arc<Connection>>>);

impl Connections {
    /// At the limit, a new connection replaces the one that has kept us waiting longest.
    pub(super) fn admit(&self, limit: usize) -> Option<Arc<Connection>> {
        if self.0.lock().len() >= limit && !self.evict() {
            return None;
        }
        let state = State { since: Instant::now(), has_served: false, requests: 0, protected: 0 };
        let connection = Arc::new(Connection { state: Mutex::new(state), closed: CancellationToken::new() });
        self.0.lock().insert(Arc::as_ptr(&connection).addr(), connection.clone());
        Some(connection)
    }

    pub(super) fn evict(&self) -> bool {
        let mut all = self.0.lock();
        let waiting = all.iter().filter_map(|(key, connection)| {
            let state = connection.state.lock();
            (state.protected == 0).then_some((state.since, *key))
        });
        let oldest = waiting.min().and_then(|(_, key)| all.remove(&key));
        oldest.inspect(|connection| connection.closed.cancel()).is_some()
    }

    pub(super) fn close_all(&self) {
        self.0.lock().drain().for_each(|(_, connection)| connection.closed.cancel());
    }
}

/// Takes a connection off the list however its task ends.
struct Listed<'a>(&'a Connections, &'a Arc<Connection>);

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.0.lock().remove(&Arc::as_ptr(self.1).addr());
    }
}

pub(super) async fn serve(
    listener: Arc<Listener>,
    site: Arc<Site>,
    connection: Arc<Connection>,
    stream: TcpStream,
    peer: SocketAddr,
) {
    let _listed = Listed(&listener.connections, &connection);
    // The site is let go, so that a long connection does not keep a replaced configuration alive.
    let (limits, tls) = (site.limits, site.tls.as_ref().map(|tls| tls.get()));
    drop(site);
    let _ = stream.set_nodelay(true);
    let link = Link { listener: &listener, connection: &connection, limits, peer };
    let work = async {
        let Some(tls) = tls else { return link.speak(stream, false).await };
        match timeout(limits.first_headers, tls.accept(stream)).await {
            Ok(Ok(stream)) => Box::pin(link.speak(stream, true)).await,
            // Port checks connect and leave.
            Ok(Err(error)) if error.kind() != std::io::ErrorKind::UnexpectedEof => {
                tracing::warn!(%peer, %error, "Refused a connection: the TLS handshake failed");
            }
            _ => {}
        }
    };
    connection.closed.run_until_cancelled(work).await;
}

struct Link<'a> {
    listener: &'a Arc<Listener>,
    connection: &'a Arc<Connection>,
    limits: Limits,
    peer: SocketAddr,
}

impl Link<'_> {
    async fn speak(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, is_tls: bool) {
        let service = service_fn(|request: http::Request<Incoming>| {
            let (exchange, peer) = (Exchange::begin(self.connection), self.peer);
            // A reload that turned TLS on must not leave the plain connections from before it working.
            let entered = self.listener.enter().filter(|(site, _)| is_tls || site.tls.is_none());
            async move {
                Ok::<_, Infallible>(match entered {
                    Some((site, _token)) => site.serve(request.map(any_body), peer, exchange).await,
                    None => {
                        exchange.connection.closed.cancel();
                        super::text(http::StatusCode::SERVICE_UNAVAILABLE, "this port now needs TLS")
                    }
                })
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        // With half-close, a delivery is seen through even if its sender gives up waiting.
        builder.http1().half_close(true).max_buf_size(MAX_HEADER_BYTES);
        builder
            .http2()
            .max_concurrent_streams(self.limits.streams)
            .max_header_list_size(MAX_HEADER_BYTES as u32);
        let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
        let timed_out = tokio::select! {
            biased;
            _ = &mut serving => return,
            () = self.listener.closing.cancelled() => false,
            () = self.idled() => true,
        };
        serving.as_mut().graceful_shutdown();
        let overstayed = async {
            tokio::time::sleep(Duration::from_millis(500)).await;
            while !timed_out || self.connection.state.lock().requests > 0 {
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
        };
        tokio::select! {
            _ = serving => {}
            () = overstayed => {}
        }
    }

    /// Returns once the connection has gone too long without a request.
    async fn idled(&self) {
        loop {
            let (expiry, recheck) = {
                let state = self.connection.state.lock();
                let allowed = if state.has_served { self.limits.idle } else { self.limits.first_headers };
                ((state.requests == 0).then(|| state.since + allowed), Instant::now() + self.limits.idle)
            };
            match expiry {
                Some(expiry) if expiry <= Instant::now() => return,
                _ => sleep_until(expiry.map_or(recheck, |expiry| expiry.min(recheck))).await,
            }
        }
    }
}
