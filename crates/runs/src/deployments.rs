//! Deployment spans are not held, but one that has gone on must not go again: behind a load balancer, a
//! repeated delivery reaches a receiver that has not seen the first.

use std::collections::HashSet;

use pipespan_ci::{
    ids::derived,
    schema::{Level, span as key},
};
use pipespan_core::{attributes::Attributes, now_nanos};
use pipespan_storage::{
    StoreError,
    runs::{Arrival, Bucket, Part, RunState, Settlement},
};
use prost::Message;

use crate::{
    held::{Held, has_ids},
    record::{Record, Records},
};

/// The bucket whose record says that this deployment has gone on.
pub(crate) fn bucket(held: &Held) -> Option<Bucket> {
    let span = Some(&held.span).filter(|span| held.is(Level::Deployment) && has_ids(span))?;
    let status = span.attributes.text(key::DEPLOYMENT_STATUS).unwrap_or_default();
    let report = derived(&[&span.span_id, &held.end().to_le_bytes(), status.as_bytes()]);
    Some([&b"deployment"[..], &span.trace_id, &report].concat())
}

/// Removes the deployments that have gone on before, and names the others. If the store fails, they all go on.
pub(crate) async fn drop_repeats(spans: &mut Vec<Held>, state: &dyn RunState) -> HashSet<Bucket> {
    let mut fresh = HashSet::new();
    for held in std::mem::take(spans) {
        if let Some(bucket) = bucket(&held) {
            let is_known = state.load(bucket.clone(), now_nanos()).await.is_ok_and(|it| it.record.is_some());
            if is_known || !fresh.insert(bucket) {
                continue;
            }
        }
        spans.push(held);
    }
    fresh
}

/// Notes that these have gone on. Only a bucket that holds something takes a record, so each is first given an
/// empty part, which the worker clears away if this is cut short.
pub(crate) async fn remember(
    buckets: HashSet<Bucket>,
    state: &dyn RunState,
    remember: u64,
) -> Result<(), StoreError> {
    const MINUTE: u64 = 60_000_000_000;
    let now = now_nanos();
    let part = Part { time: now, bytes: Default::default() };
    let arrival = |bucket: &Bucket| Arrival { bucket: bucket.clone(), part: part.clone(), due: now + MINUTE };
    state.hold(buckets.iter().map(arrival).collect()).await?;
    let record = (Records { runs: vec![Record::default()] }.encode_to_vec(), now.saturating_add(remember));
    let settle = async |bucket: Bucket| {
        let remove: Vec<i64> =
            state.load(bucket.clone(), now).await?.parts.iter().map(|(id, _)| *id).collect();
        let (seen, record) = (remove.last().copied().unwrap_or(0), Some(record.clone()));
        state
            .settle(bucket, Settlement { seen, remove, record, due: u64::MAX, soon: now, keep: Vec::new() })
            .await
    };
    futures_util::future::try_join_all(buckets.into_iter().map(&settle)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use pipespan_core::{
        Graph, Refusal,
        attributes::attribute,
        component::ProcessorConfig,
        config::FromConfig,
        proto::Span,
        testing::{Recorder, batch_of},
    };

    use super::*;
    use crate::config::CicdRuns;

    fn deployment(status: &str) -> Span {
        let attributes = vec![attribute(key::LEVEL, "deployment"), attribute(key::DEPLOYMENT_STATUS, status)];
        Span { trace_id: vec![1; 16], span_id: vec![2; 8], attributes, ..Span::default() }
    }

    #[tokio::test]
    async fn a_deployment_goes_on_once_and_a_refusal_does_not_count() {
        let (next, mut graph) = (Recorder::new(), Graph::default());
        let settings = CicdRuns::from_yaml("{}").unwrap();
        let stage = settings.build(&mut graph.context("cicd_runs"), "traces", next.clone()).unwrap();
        let offer =
            |statuses: &[&str]| stage.consume(batch_of(statuses.iter().map(|it| deployment(it)).collect()));
        next.refuse(Some(Refusal::retryable("full")));
        offer(&["failed"]).await.unwrap_err();
        next.refuse(None);
        offer(&["failed", "failed"]).await.unwrap();
        offer(&["succeeded", "failed"]).await.unwrap();
        assert_eq!(next.spans(), [deployment("failed"), deployment("succeeded")]);
    }
}
