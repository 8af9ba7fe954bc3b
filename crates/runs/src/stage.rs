//! The stage in the pipeline: what a CI system reports is held, and all else goes on.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use indexmap::IndexMap;
use pipespan_ci::schema::{Level, resource};
use pipespan_core::{
    Batch, Consumer, Context, Next, Refusal, StartError, async_trait,
    component::ProcessorConfig,
    counters::Counter,
    now_nanos,
    proto::{ResourceSpans, ScopeSpans, Span},
    send::{Failure, SendError},
};
use pipespan_storage::{
    MemoryRuns, Storage,
    runs::{Arrival, Bucket, LARGEST_BUCKET, Part},
};
use prost::Message;

use crate::{
    bitbucket::Api,
    config::CicdRuns,
    deployments, flaky,
    held::{Held, Unpacker, has_ids, pack},
    release::Releaser,
    worker::{Shared, Worker},
};

impl ProcessorConfig for CicdRuns {
    fn stores(&self) -> bool {
        self.0.storage.is_some()
    }

    fn build(&self, context: &mut Context<'_>, pipeline: &str, next: Next) -> Result<Next, StartError> {
        let (settings, is_real) = (&self.0, !context.is_dry_run());
        let storage = settings
            .storage
            .as_ref()
            .filter(|_| is_real)
            .map(|it| context.extension::<Storage>(it))
            .transpose()?;
        let owner = format!("{} in {pipeline}", context.id());
        let stored = storage.as_ref().map(|storage| storage.runs(&owner)).transpose()?;
        let key = format!("{owner} {}", storage.map(|storage| storage.identity()).unwrap_or_default());
        let is_stored = stored.is_some();
        let shared = context.process().shared(&key, || {
            Ok(Shared::new(stored.unwrap_or_else(|| Arc::new(MemoryRuns::default())), is_stored))
        })?;

        let labels = [("processor", context.id()), ("otel_signal", "traces")];
        let releaser = Arc::new(Releaser {
            api: settings.api.as_ref().filter(|_| is_real).map(|api| Api::new(context, api)).transpose()?,
            outgoing: context.counter("otelcol_processor_outgoing_items", &labels),
            processor: context.id().into(),
            settings: settings.clone(),
            shared,
            next,
        });
        let stage = Stage {
            incoming: context.counter("otelcol_processor_incoming_items", &labels),
            releaser: releaser.clone(),
        };
        context.run(Arc::new(Worker::new(releaser, context.process().clone(), pipeline, is_real)));
        Ok(Arc::new(stage))
    }
}

struct Stage {
    releaser: Arc<Releaser>,
    incoming: Counter,
}

fn is_held(span: &Span) -> bool {
    has_ids(span)
        && matches!(
            Level::of(span),
            Some(Level::Run | Level::Stage | Level::Job | Level::Step | Level::Queue | Level::Container)
        )
}

/// About the bytes that copies of resources and scopes will take: each trace's spans are stored with their own.
fn copied_bytes(groups: &[ResourceSpans]) -> u64 {
    let of_group = |group: &ResourceSpans| -> usize {
        let resource = group.resource.as_ref().map_or(0, Message::encoded_len) + group.schema_url.len();
        let of_scope = |ScopeSpans { scope, spans, schema_url }: &ScopeSpans| {
            let traces: HashSet<&[u8]> =
                spans.iter().filter(|span| is_held(span)).map(|span| &span.trace_id[..]).collect();
            // Every span's envelope is also compared, which is far cheaper than a copy.
            (resource + scope.as_ref().map_or(0, Message::encoded_len) + schema_url.len())
                * (1 + traces.len() + spans.len() / 32)
        };
        group.scope_spans.iter().map(of_scope).sum()
    };
    groups.iter().map(of_group).sum::<usize>() as u64
}

/// A trace; but GitLab's hooks may disagree on a pipeline's trace, and its servers reuse each other's.
fn bucket(held: &Held) -> Bucket {
    match (held.about(resource::CI_SYSTEM), held.about(resource::REPOSITORY_URL), held.run_id()) {
        (Some("gitlab"), Some(project), Some(pipeline)) => {
            [&b"gitlab"[..], &pipespan_ci::ids::derived(&[project.as_bytes(), pipeline.as_bytes()])].concat()
        }
        _ => held.span.trace_id.clone(),
    }
}

impl Stage {
    async fn hold(&self, spans: Vec<Held>, now: u64) -> Result<(), Refusal> {
        let Releaser { shared, settings, processor, .. } = &*self.releaser;
        let mut buckets = IndexMap::<Bucket, Vec<Held>>::new();
        spans.into_iter().for_each(|held| buckets.entry(bucket(&held)).or_default().push(held));
        let arrival = |(bucket, spans): (Bucket, Vec<Held>)| {
            let wait = if spans.iter().any(|held| held.is(Level::Run)) {
                settings.settle
            } else {
                settings.max_wait
            };
            Arrival {
                bucket,
                part: Part { time: now, bytes: Batch::from(pack(spans)).protobuf() },
                due: now.saturating_add(wait),
            }
        };
        let arrivals: Vec<Arrival> = buckets.into_iter().map(arrival).collect();
        let held = match shared.closed.load(SeqCst) {
            true => return Err(Refusal::retryable("the collector is stopping")),
            false if shared.state.held_bytes() >= settings.max_bytes => {
                Err(format!("{processor}: it holds all that `max_held_mib` allows"))
            }
            false => shared
                .state
                .hold(arrivals)
                .await
                .map_err(|error| format!("{processor}: cannot hold the spans: {error}")),
        };
        *shared.trouble.lock() = held.clone().err();
        shared.changed.notify_one();
        held.map_err(Refusal::retryable)
    }
}

#[async_trait]
impl Consumer for Stage {
    async fn consume(&self, mut batch: Batch) -> Result<(), Refusal> {
        let Releaser { shared, settings, next, outgoing, processor, .. } = &*self.releaser;
        self.incoming.add(batch.len());
        let is_ours =
            |span: &Span| is_held(span) || matches!(Level::of(span), Some(Level::Test | Level::Deployment));
        let (mut deployed, mut _turn) = (HashSet::new(), None);
        let scopes = |groups: &mut Vec<_>| {
            groups
                .iter()
                .flat_map(|it: &ResourceSpans| &it.scope_spans)
                .any(|it| it.spans.iter().any(is_ours))
        };
        if let Some(groups) = batch.traces_mut().and_then(|groups| scopes(groups).then_some(groups)) {
            let limit = LARGEST_BUCKET.min(settings.max_bytes);
            if copied_bytes(groups) > limit {
                let problem = format!(
                    "the request is too large: its resources, copied for each trace, take over {} MiB",
                    limit >> 20
                );
                return Err(SendError::new(Failure::TooLarge, problem).into());
            }
            let (now, mut spans) = (now_nanos(), Vec::new());
            Unpacker::default().unpack(std::mem::take(groups), now, &mut spans);
            let (held, mut passing): (Vec<_>, Vec<_>) = spans.into_iter().partition(|it| is_held(&it.span));
            // Holding comes first: if the rest is then refused, the sender's retry is recognised here.
            if !held.is_empty() {
                self.hold(held, now).await?;
            }
            if passing.iter().any(|held| deployments::bucket(held).is_some()) {
                _turn = Some(shared.deploying.lock().await);
                deployed = deployments::drop_repeats(&mut passing, &*shared.state).await;
            }
            let tests = flaky::of_tests(&passing);
            flaky::mark(&mut passing, tests, &*shared.state, settings.remember).await;
            *groups = pack(passing);
        }
        outgoing.add(batch.len());
        if !batch.is_empty() {
            next.consume(batch).await?;
        }
        if !deployed.is_empty()
            && let Err(error) = deployments::remember(deployed, &*shared.state, settings.remember).await
        {
            tracing::warn!(processor, %error, "Cannot note a deployment; a repeat of it would go on too");
        }
        Ok(())
    }
}
