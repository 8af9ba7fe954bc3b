//! A request body that is a series of messages. Each is read as a request of its own, under the same limits.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http::{HeaderMap, StatusCode, header::CONTENT_LENGTH};
use http_body_util::BodyExt;
use hyper::body::{Body, Frame};
use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{Rejection, Request, body::AnyBody, route::unauthorized};
use crate::auth::ServerAuth;

/// Ties streams to the configuration that let them in.
pub(super) struct Lease {
    ended: CancellationToken,
    requests: TaskTracker,
    idle: Duration,
}

impl Lease {
    pub(super) fn new(requests: &TaskTracker, idle: Duration) -> Arc<Lease> {
        Arc::new(Lease { ended: CancellationToken::new(), requests: requests.clone(), idle })
    }

    pub(super) fn end(&self) {
        self.ended.cancel();
    }
}

/// What a request was let in under, which must still hold for each message of a stream.
#[derive(Default)]
pub(super) struct Terms {
    pub(super) lease: Option<Arc<Lease>>,
    /// With the headers that it checked, where those are not the request's own.
    pub(super) auth: Option<(ServerAuth, Option<HeaderMap>)>,
}

/// A body that outlives its handler's call. A reload or a shutdown waits until this is dropped.
pub struct Stream {
    request: Request,
    rest: Arc<Mutex<Rest>>,
    lease: Arc<Lease>,
    _running: TaskTrackerToken,
}

impl Request {
    /// Takes the body, to read it message by message after the reply has begun.
    pub fn stream(&mut self) -> Result<Stream, Rejection> {
        let no_listener = || Rejection::new(StatusCode::NOT_FOUND, "this server takes no streams");
        let lease = self.terms.lease.take().ok_or_else(no_listener)?;
        let mut request = self.sibling(AnyBody::default());
        request.terms.auth = self.terms.auth.take();
        let rest = Arc::new(Mutex::new(Rest { body: self.take_body(), unread: Bytes::new() }));
        Ok(Stream { request, rest, _running: lease.requests.token(), lease })
    }
}

impl Stream {
    /// Waits for the `N` bytes that begin the next message. `None` if the sender has finished.
    pub async fn prefix<const N: usize>(&mut self) -> Result<Option<[u8; N]>, Rejection> {
        let over = |why| Err(Rejection::new(StatusCode::SERVICE_UNAVAILABLE, why));
        let prefix = Part { rest: self.rest.clone(), left: N };
        tokio::select! {
            biased;
            () = self.lease.ended.cancelled() => over("the collector is stopping or reloading"),
            // A sender that went away has finished too: all that it misses is its acknowledgements.
            prefix = prefix.collect() => Ok(prefix.ok().and_then(|it| it.to_bytes()[..].try_into().ok())),
            () = sleep(self.lease.idle) => over("the stream was idle for too long (`idle_timeout`)"),
        }
    }

    /// The next `length` bytes as a request. The credentials are checked again, since they may have been revoked.
    pub async fn message(&mut self, length: usize) -> Result<Request, Rejection> {
        let mut message = self.request.sibling(Part { rest: self.rest.clone(), left: length }.boxed_unsync());
        if let Some((auth, headers)) = &self.request.terms.auth {
            let identity = auth.check(headers.as_ref().unwrap_or(&message.head.headers)).await;
            message.identity = identity.ok_or_else(unauthorized)?;
        }
        message.head.headers.insert(CONTENT_LENGTH, length.into());
        Ok(message)
    }
}

struct Rest {
    body: AnyBody,
    unread: Bytes,
}

/// The next bytes of a stream, which is an error if the stream ends before they do.
struct Part {
    rest: Arc<Mutex<Rest>>,
    left: usize,
}

impl Body for Part {
    type Data = Bytes;
    type Error = ();

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, ()>>> {
        let Part { rest, left } = self.get_mut();
        if *left == 0 {
            return Poll::Ready(None);
        }
        let Rest { body, unread } = &mut *rest.lock();
        while unread.is_empty() {
            let frame = ready!(Pin::new(&mut *body).poll_frame(cx)).unwrap_or(Err(()))?;
            *unread = frame.into_data().unwrap_or_default();
        }
        let data = unread.split_to(unread.len().min(*left));
        *left -= data.len();
        Poll::Ready(Some(Ok(Frame::data(data))))
    }
}
