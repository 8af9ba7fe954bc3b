//! One attempt at a batch: over a stream where that can be done, and else as plain OTLP.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use pipespan_core::{
    Batch, Context, Signal, StartError, async_trait,
    counters::Counter,
    send::{Accepted, Failure, SendError, Sender},
};
use pipespan_net::Compression;
use pipespan_otlp::{
    Destination, OtlpClient,
    stream::{Caller, Code, Status},
};
use tokio::time::Instant;

use super::{
    Settings,
    stream::{Outcome, Stream},
};
use crate::{
    codec::{MAX_SPANS, Tables},
    stream_path,
};

/// How long a peer is taken to lack Arrow before it is asked again.
const DOWNGRADE: Duration = Duration::from_secs(300);

pub(super) struct ArrowSender {
    exporter: String,
    settings: Settings,
    caller: Caller,
    plain: OtlpClient,
    streams: Mutex<Vec<Arc<Stream>>>,
    downgraded_until: Mutex<Option<Instant>>,
    opened: Counter,
    sent_plain: Counter,
}

impl ArrowSender {
    pub(super) fn new(
        context: &Context<'_>,
        to: &Destination,
        settings: Settings,
    ) -> Result<ArrowSender, StartError> {
        let mut streamed = to.clone();
        streamed.level = (to.compression == Compression::Zstd).then_some(settings.zstd_level.into());
        let counter = |name| context.counter(name, &[("exporter", context.id())]);
        Ok(ArrowSender {
            exporter: context.id().into(),
            settings,
            caller: Caller::new(context, &streamed, &stream_path(Signal::Traces))?,
            plain: to.connect(context, Signal::Traces)?,
            streams: Mutex::default(),
            downgraded_until: Mutex::default(),
            opened: counter("pipespan_exporter_arrow_streams"),
            sent_plain: counter("pipespan_exporter_arrow_fallback_spans"),
        })
    }

    /// The least busy stream. Another is opened only while all are busy.
    fn stream(&self) -> Arc<Stream> {
        let mut streams = self.streams.lock();
        streams.retain(|stream| stream.is_open());
        match streams.iter().min_by_key(|stream| stream.load()) {
            Some(stream) if stream.load() == 0 || streams.len() >= self.settings.streams => stream.clone(),
            _ => {
                self.opened.add(1);
                streams.push_mut(Stream::open(&self.caller, self.settings)).clone()
            }
        }
    }

    /// The peer's verdict, or `None` if only plain OTLP can get one.
    async fn over_arrow(&self, batch: &mut Batch) -> Option<Result<Accepted, SendError>> {
        if self.downgraded_until.lock().is_some_and(|until| Instant::now() < until) {
            return None;
        }
        let exporter = &self.exporter;
        let unfit = |holds: &&str| {
            tracing::info!(exporter, holds, "Sending a batch as OTLP, since Arrow would change it")
        };
        let tables = Tables::of(&batch.protobuf()).inspect_err(unfit).ok()?;
        let mut has_been_cut_off = false;
        let ending = loop {
            match self.stream().send(&self.caller, &tables).await {
                Outcome::Answered(status) if status.code() == Code::Ok => {
                    return Some(Ok(Accepted::default()));
                }
                Outcome::Answered(status) => return Some(Err(self.caller.error(&status))),
                Outcome::Unsent => {}
                // Peers end their streams to reload, so a new one is worth a try at once.
                Outcome::Ended(status) if is_passing(&status) && !has_been_cut_off => has_been_cut_off = true,
                Outcome::Ended(status) => break status,
            }
        };
        let error = self.caller.error(&ending);
        match ending.code() {
            _ if is_passing(&ending) => return Some(Err(SendError::new(Failure::Transient, error))),
            Code::Unimplemented if !self.settings.may_downgrade => return Some(Err(error)),
            Code::Unimplemented => {
                if self.downgraded_until.lock().replace(Instant::now() + DOWNGRADE).is_none() {
                    tracing::info!(exporter, "The peer does not take OTel Arrow; sending OTLP");
                }
            }
            // A stream's error does not say which of its batches was at fault.
            _ => tracing::warn!(exporter, %error, "An Arrow stream failed; sending its batch as OTLP"),
        }
        None
    }
}

/// In OTLP only a delay marks `RESOURCE_EXHAUSTED` as passing. A batch's status has no place for one, and Go's
/// Arrow receiver gives none when it is busy.
fn retried_if_busy(error: SendError) -> SendError {
    match (error.failure(), error.status()) {
        (Failure::Blocked, Some(429)) => SendError::new(Failure::Transient, error).with_status(429),
        _ => error,
    }
}

fn is_passing(ending: &Status) -> bool {
    matches!(ending.code(), Code::Ok | Code::Cancelled | Code::Unavailable)
}

#[async_trait]
impl Sender for ArrowSender {
    async fn send(&self, batch: Batch) -> Result<Accepted, SendError> {
        let mut all = Accepted::default();
        for mut part in batch.split(MAX_SPANS).into_iter().filter(|part| !part.is_empty()) {
            let (spans, verdict) = (part.len(), self.over_arrow(&mut part).await);
            let accepted = match verdict {
                Some(verdict) => verdict,
                None => self.plain.send(part).await.inspect(|_| self.sent_plain.add(spans)),
            };
            let accepted = accepted.map_err(retried_if_busy)?;
            all = Accepted::partly(all.rejected + accepted.rejected, all.message + &accepted.message);
        }
        Ok(all)
    }
}
