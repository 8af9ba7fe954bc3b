//! Counting what a receiver's pipelines accept and refuse.

use std::sync::Arc;

use pipespan_core::{Batch, Consumer, Context, Next, Refusal, Signal, async_trait, counters::Counter};

struct Counted {
    next: Next,
    accepted: Counter,
    refused: Counter,
    failed: Counter,
}

/// `next`, with the counters of the receiver that is being built.
pub fn counted(context: &Context<'_>, transport: &str, signal: Signal, next: Next) -> Next {
    let labels = [("receiver", context.id()), ("transport", transport)];
    let counter = |what| context.counter(&format!("otelcol_receiver_{what}_{}", signal.items()), &labels);
    Arc::new(Counted {
        next,
        accepted: counter("accepted"),
        refused: counter("refused"),
        failed: counter("failed"),
    })
}

/// Items count as refused unless something else is found, so also when the caller stops waiting.
struct Verdict<'a>(&'a Counter, usize);

impl Drop for Verdict<'_> {
    fn drop(&mut self) {
        self.0.add(self.1);
    }
}

#[async_trait]
impl Consumer for Counted {
    async fn consume(&self, batch: Batch) -> Result<(), Refusal> {
        let mut verdict = Verdict(&self.refused, batch.len());
        let result = self.next.consume(batch).await;
        match &result {
            Ok(()) => verdict.0 = &self.accepted,
            Err(refusal) if !refusal.is_retryable() => verdict.0 = &self.failed,
            Err(_) => {}
        }
        result
    }
}
