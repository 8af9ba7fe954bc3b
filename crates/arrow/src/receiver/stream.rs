//! One stream's life: its batches are decoded in order, and each is answered when the pipeline has answered.

use std::sync::Arc;

use http::StatusCode;
use pipespan_core::{Batch, Next, Refusal, send::Failure};
use pipespan_net::server::Rejection;
use pipespan_otlp::stream::{Answerer, Code, Messages};
use prost::Message;
use tokio::{sync::OwnedSemaphorePermit, task::JoinSet};

use super::limits::Limits;
use crate::codec::{BatchStatus, Fault};

/// With this many batches unanswered, no more are read.
const MAX_UNANSWERED: usize = 128;

#[derive(Clone)]
pub(super) struct Stream {
    pub(super) receiver: Arc<str>,
    pub(super) next: Next,
    pub(super) limits: Arc<Limits>,
    pub(super) answerer: Answerer,
}

impl Stream {
    /// However the stream ends, the batches that were taken are answered first. `messages` holds a reload back
    /// until then.
    pub(super) async fn serve(self, mut messages: Messages) {
        let mut unanswered = JoinSet::new();
        let ending = self.take(&mut messages, &mut unanswered).await;
        if let Some(Rejection { status, message }) = ending.as_ref().err() {
            let (receiver, reason) = (&*self.receiver, &message[..]);
            match *status {
                StatusCode::SERVICE_UNAVAILABLE => tracing::debug!(receiver, reason, "Ended an Arrow stream"),
                _ => tracing::warn!(receiver, status = status.as_u16(), reason, "Refused an Arrow stream"),
            }
        }
        while unanswered.join_next().await.is_some() {}
        self.answerer.end(ending).await;
    }

    async fn take(&self, messages: &mut Messages, unanswered: &mut JoinSet<()>) -> Result<(), Rejection> {
        let (mut decoder, mut dictionaries) = (self.limits.decoder(), None);
        while let Some((message, request)) = messages.next().await? {
            let (id, mut batch) = decoder.decode(&message).map_err(rejection)?;
            drop((message, dictionaries.take()));
            let retained = self.limits.retain(decoder.retained());
            if retained.is_err() {
                decoder = self.limits.decoder();
            }
            batch.set_origin(request.origin());
            let room = self.limits.admit(batch.protobuf().len()).await?;
            let stream = self.clone();
            unanswered.spawn(async move {
                let status = stream.consume(id, batch, room).await;
                // Until here the request keeps its connection from being evicted.
                drop(request);
                stream.answerer.answer(&status.encode_to_vec()).await;
            });
            dictionaries = Some(retained?);
            while unanswered.try_join_next().is_some() {}
            if unanswered.len() >= MAX_UNANSWERED {
                unanswered.join_next().await;
            }
        }
        Ok(())
    }

    async fn consume(&self, batch_id: i64, batch: Batch, _room: OwnedSemaphorePermit) -> BatchStatus {
        let result = if batch.is_empty() { Ok(()) } else { self.next.consume(batch).await };
        let Err(refusal) = result else { return BatchStatus { batch_id, ..BatchStatus::default() } };
        tracing::warn!(receiver = &*self.receiver, reason = %refusal, "Refused an Arrow batch");
        BatchStatus { batch_id, status_code: code(&refusal) as i32, status_message: refusal.to_string() }
    }
}

/// Go's exporter knows only these three codes for a batch, and tries it again only after `UNAVAILABLE`.
fn code(refusal: &Refusal) -> Code {
    match refusal.backend().map(|error| error.failure()) {
        _ if refusal.is_retryable() => Code::Unavailable,
        Some(Failure::TooLarge) => Code::ResourceExhausted,
        _ => Code::InvalidArgument,
    }
}

fn rejection(fault: Fault) -> Rejection {
    match fault {
        Fault::Otlp(error) => error.into(),
        Fault::TooLarge(_) => Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, fault),
        Fault::Malformed(_) => Rejection::new(StatusCode::BAD_REQUEST, fault),
    }
}
