//! The memory that all streams of a receiver may hold.

use std::sync::Arc;

use http::StatusCode;
use pipespan_net::server::Rejection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::codec::Decoder;

#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub(super) memory_mib: u16,
    pub(super) request_mib: u16,
    pub(super) waiting_mib: u16,
}

/// Permits are KiB.
pub(super) struct Limits {
    sizes: Sizes,
    dictionaries: Arc<Semaphore>,
    admitted: Arc<Semaphore>,
    waiting: Semaphore,
}

impl Limits {
    pub(super) fn new(sizes: Sizes) -> Limits {
        let permits = |mib| Semaphore::new(usize::from(mib) << 10);
        Limits {
            sizes,
            dictionaries: permits(sizes.memory_mib).into(),
            admitted: permits(sizes.request_mib).into(),
            waiting: permits(sizes.waiting_mib),
        }
    }

    pub(super) fn decoder(&self) -> Decoder {
        Decoder::new(usize::from(self.sizes.memory_mib) << 20, usize::from(self.sizes.request_mib) << 20)
    }

    /// Room for a batch on its way through the pipeline. It waits for that, unless too much is waiting already.
    pub(super) async fn admit(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Rejection> {
        // Waiting for more than there is would never end.
        let kib = kib(bytes).min(u32::from(self.sizes.request_mib) << 10);
        if let Ok(permit) = self.admitted.clone().try_acquire_many_owned(kib) {
            return Ok(permit);
        }
        let busy = || exhausted("too much data is waiting for the pipeline (`admission.waiting_limit_mib`)");
        let _waiting = self.waiting.try_acquire_many(kib).map_err(|_| busy())?;
        self.admitted.clone().acquire_many_owned(kib).await.map_err(|_| busy())
    }

    /// Room for what a stream keeps between its batches.
    pub(super) fn retain(&self, bytes: usize) -> Result<OwnedSemaphorePermit, Rejection> {
        let full = "the streams' dictionaries fill `arrow.memory_limit_mib`; begin a new stream";
        self.dictionaries.clone().try_acquire_many_owned(kib(bytes)).map_err(|_| exhausted(full))
    }
}

fn kib(bytes: usize) -> u32 {
    bytes.div_ceil(1024).try_into().unwrap_or(u32::MAX)
}

fn exhausted(why: &str) -> Rejection {
    Rejection::new(StatusCode::TOO_MANY_REQUESTS, why)
}
