//! A request, and reading its body within the limits on size, time and bytes in flight.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use bytes::{Buf, Bytes};
use http::{StatusCode, header::EXPECT, request::Parts};
use http_body_util::{BodyExt, combinators::UnsyncBoxBody};
use hyper::body::Body;
use pipespan_core::Origin;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{Rejection, config::Policy, connection::Exchange, header_text, is_loopback_host, stream};
use crate::Compression;

/// A sender that takes longer than this gives up its share when another request needs it.
const SLOW: Duration = Duration::from_secs(1);
const WAIT_FOR_ROOM: Duration = Duration::from_secs(2);
const LINGER: Duration = Duration::from_secs(5);

pub(super) type AnyBody = UnsyncBoxBody<Bytes, ()>;

pub(super) fn any_body(body: impl Body + Send + 'static) -> AnyBody {
    body.map_frame(|frame| frame.map_data(|mut data| data.copy_to_bytes(data.remaining())))
        .map_err(drop)
        .boxed_unsync()
}

/// The bytes that all requests of one listener may hold, in KiB.
pub(super) struct Budget {
    free: Arc<Semaphore>,
    shortage: Notify,
}

impl Budget {
    pub(super) fn new(bytes: usize) -> Arc<Budget> {
        let free = Arc::new(Semaphore::new((bytes >> 10).min(u32::MAX as usize)));
        Arc::new(Budget { free, shortage: Notify::new() })
    }

    async fn take(&self, kib: u32) -> Option<OwnedSemaphorePermit> {
        let deadline = Instant::now() + WAIT_FOR_ROOM;
        // Waiters do not queue, so that a large request cannot keep small ones from the room that there is.
        loop {
            match self.free.clone().try_acquire_many_owned(kib) {
                Ok(permit) => return Some(permit),
                Err(_) if Instant::now() >= deadline => return None,
                Err(_) => self.shortage.notify_waiters(),
            }
            sleep(Duration::from_millis(20)).await;
        }
    }
}

/// A request whose body has not been read yet.
pub struct Request {
    /// The method, path and headers.
    pub head: Parts,
    pub(super) identity: Vec<(String, String)>,
    pub(super) exchange: Option<Exchange>,
    pub(super) terms: stream::Terms,
    peer: Option<SocketAddr>,
    body: AnyBody,
    ended: bool,
    policy: Arc<Policy>,
    budget: Arc<Budget>,
    held: Option<OwnedSemaphorePermit>,
    held_bytes: usize,
}

impl Request {
    pub(super) fn new(
        request: http::Request<AnyBody>,
        peer: Option<SocketAddr>,
        policy: Arc<Policy>,
        budget: Arc<Budget>,
    ) -> Request {
        let (head, body) = request.into_parts();
        let identity = Vec::new();
        Request {
            head,
            identity,
            exchange: None,
            terms: stream::Terms::default(),
            peer,
            body,
            ended: false,
            policy,
            budget,
            held: None,
            held_bytes: 0,
        }
    }

    /// A header's value, or nothing.
    pub fn header(&self, name: &str) -> &str {
        header_text(&self.head.headers, name)
    }

    /// Whether the request is addressed to a loopback name. A page that rebinds its own name to us is not.
    pub fn names_loopback(&self) -> bool {
        let host = self.header("host").parse::<http::uri::Authority>().ok();
        let mut named = host.iter().chain(self.head.uri.authority()).peekable();
        named.peek().is_some() && named.all(|authority| is_loopback_host(authority.host()))
    }

    /// Whether a program on this machine sent the request, and no tunnel, proxy or web page did.
    pub fn is_local(&self) -> bool {
        let relayed = |name: &str| {
            matches!(name, "forwarded" | "via" | "origin" | "cf-ray" | "cdn-loop" | "sec-fetch-site")
                || ["forwarded-", "real-ip", "client-ip", "connecting-ip", "x-original-", "x-envoy-"]
                    .iter()
                    .any(|part| name.contains(part))
        };
        self.peer.is_some_and(|peer| peer.ip().to_canonical().is_loopback())
            && self.names_loopback()
            && !self.head.headers.keys().any(|name| relayed(name.as_str()))
    }

    /// Who sent the request.
    pub fn origin(&self) -> Origin {
        let mut origin = Origin::default();
        origin.address = self.peer.map(|peer| peer.ip().to_canonical());
        origin.auth = self.identity.clone();
        if self.policy.include_metadata {
            let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
            origin.metadata =
                self.head.headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect();
        }
        origin
    }

    /// The body as it was sent. `framing` is how many of its bytes do not count towards the limit.
    pub async fn raw_body(&mut self, framing: usize) -> Result<Bytes, Rejection> {
        let limit = self.policy.max_body.saturating_add(framing);
        let announced: u64 = self.header("content-length").parse().unwrap_or(0);
        if announced > limit as u64 {
            return Err(self.too_large(""));
        }
        let (started, budget) = (Instant::now(), self.budget.clone());
        let mut expiry = std::pin::pin!(sleep_until(started + self.policy.read_timeout));
        let mut all = Vec::with_capacity(announced.min(1 << 20) as usize);
        loop {
            let frame = tokio::select! {
                biased;
                frame = self.body.frame() => frame,
                () = &mut expiry => {
                    let message = format!("the body took over {:?} (`read_timeout`)", self.policy.read_timeout);
                    return Err(Rejection::new(StatusCode::REQUEST_TIMEOUT, message));
                }
                () = budget.shortage.notified(), if !all.is_empty() => match started.elapsed() > SLOW {
                    true => return Err(busy()),
                    false => continue,
                },
            };
            let Some(frame) = frame else { break };
            let frame =
                frame.map_err(|()| Rejection::new(StatusCode::BAD_REQUEST, "the body was cut off"))?;
            let Ok(data) = frame.into_data() else { continue };
            if all.len() + data.len() > limit {
                return Err(self.too_large(""));
            }
            self.hold(data.len()).await?;
            all.extend_from_slice(&data);
        }
        self.ended = true;
        self.exchange.iter_mut().for_each(Exchange::protect);
        all.shrink_to_fit();
        Ok(all.into())
    }

    /// Undoes the encoding that the header `name` gives.
    pub async fn decompress(&mut self, name: &str, body: Bytes) -> Result<Bytes, Rejection> {
        let bad = |message: String| Rejection::new(StatusCode::BAD_REQUEST, message);
        let named = self.head.headers.get(name).map_or(&[][..], |value| value.as_bytes());
        let compression = Compression::named(&self.policy.encodings, named).ok_or_else(|| {
            let known: Vec<&str> =
                self.policy.encodings.iter().map(|entry| entry.0).filter(|it| !it.is_empty()).collect();
            bad(format!("unsupported {name}; use one of: {}", known.join(", ")))
        })?;
        if compression == Compression::None {
            return Ok(body);
        }
        // The result is dropped while it waits for room, so that waiting requests hold no more than they sent.
        let mut reserved = false;
        loop {
            let plain = compression.decompress(&body, self.policy.max_body);
            let plain = plain.map_err(|_| bad(format!("the body is not compressed as {name} says")))?;
            let mut plain = plain.ok_or_else(|| self.too_large(" after decompression"))?;
            let size = plain.len();
            if reserved || self.try_hold(size) {
                plain.shrink_to_fit();
                return Ok(plain.into());
            }
            drop(plain);
            self.hold(size).await?;
            reserved = true;
        }
    }

    fn missing_kib(&self, bytes: usize) -> u32 {
        let held = self.held.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        u32::try_from((self.held_bytes + bytes).div_ceil(1024) - held).unwrap_or(u32::MAX)
    }

    fn keep(&mut self, permit: OwnedSemaphorePermit, bytes: usize) {
        self.held_bytes += bytes;
        match &mut self.held {
            Some(held) => held.merge(permit),
            None => self.held = Some(permit),
        }
    }

    fn try_hold(&mut self, bytes: usize) -> bool {
        let permit = self.budget.free.clone().try_acquire_many_owned(self.missing_kib(bytes));
        permit.map(|permit| self.keep(permit, bytes)).is_ok()
    }

    async fn hold(&mut self, bytes: usize) -> Result<(), Rejection> {
        if !self.try_hold(bytes) {
            let (budget, kib) = (self.budget.clone(), self.missing_kib(bytes));
            let permit = budget.take(kib).await.ok_or_else(busy)?;
            self.keep(permit, bytes);
        }
        Ok(())
    }

    fn too_large(&self, when: &str) -> Rejection {
        let Policy { max_body, max_body_key, .. } = &*self.policy;
        let message =
            format!("the request is too large{when}: the limit is {max_body} bytes (`{max_body_key}`)");
        Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, message)
    }

    /// Another request from this sender, with the same head and limits.
    pub(super) fn sibling(&self, body: AnyBody) -> Request {
        let request = http::Request::from_parts(self.head.clone(), body);
        let sibling = Request::new(request, self.peer, self.policy.clone(), self.budget.clone());
        Request { exchange: self.exchange.as_ref().map(Exchange::another), ..sibling }
    }

    pub(super) fn take_body(&mut self) -> AnyBody {
        std::mem::take(&mut self.body)
    }

    pub(super) fn finish(self) {
        if !self.ended {
            discard(&self.head, self.body);
        }
    }
}

/// Reads on for a moment after an early reply: closing on unread data resets the connection, and the sender
/// would never see why it was refused.
pub(super) fn discard(head: &Parts, mut body: AnyBody) {
    if !body.is_end_stream() && !head.headers.contains_key(EXPECT) {
        tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = body.frame().await {} }));
    }
}

fn busy() -> Rejection {
    Rejection::new(
        StatusCode::SERVICE_UNAVAILABLE,
        "too many bytes are in flight (`max_in_flight_mib`); try again",
    )
}
