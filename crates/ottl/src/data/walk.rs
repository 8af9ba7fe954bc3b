//! Visiting every item of one level, and taking out those that were marked.

use std::mem::take;

use pipespan_core::{
    Batch, Data, Refusal, each_point_list,
    proto::{
        LogRecord, Metric, ResourceLogs, ResourceMetrics, ResourceSpans, ScopeLogs, ScopeMetrics, ScopeSpans,
        Span,
    },
};

use super::{Frame, Scratch};
use crate::{Level, rule::Rule};

type Visitor<'v> = dyn FnMut(&mut Frame<'_>) -> Result<(), Refusal> + 'v;

/// What becomes of marked items.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Drop,
    Move,
    Copy,
}

struct Sieve {
    marks: std::vec::IntoIter<bool>,
    fate: Fate,
}

/// How many lists lie between a batch's resources and the items of a level.
fn depth(level: Level) -> usize {
    match level {
        Level::Request | Level::Resource => 0,
        Level::Scope => 1,
        Level::Span | Level::Metric | Level::Log => 2,
        Level::SpanEvent | Level::DataPoint => 3,
    }
}

/// Calls `visitor` for each item of a level that the batch's signal has.
pub(crate) fn visit(
    batch: &mut Batch,
    level: Level,
    scratch: &mut Scratch,
    visitor: &mut Visitor<'_>,
) -> Result<(), Refusal> {
    let origin = batch.origin();
    let frame = &mut Frame::new(origin.as_deref(), scratch);
    if level == Level::Request {
        return visitor(frame);
    }
    match batch.data_mut() {
        Data::Traces(all) => Node::visit_all(all, frame, depth(level), visitor),
        Data::Metrics(all) => Node::visit_all(all, frame, depth(level), visitor),
        Data::Logs(all) => Node::visit_all(all, frame, depth(level), visitor),
        _ => Ok(()),
    }
}

/// For each item of a level, whether any of the rules holds.
pub(crate) fn marks(batch: &mut Batch, level: Level, rules: &[Rule]) -> Result<Vec<bool>, Refusal> {
    let mut marks = Vec::new();
    visit(batch, level, &mut Scratch::new(), &mut |frame| {
        Rule::any(rules, frame).map(|mark| marks.push(mark))
    })?;
    Ok(marks)
}

/// The marked items, in copies of their resources and scopes. What they leave empty is removed.
pub(crate) fn sift(data: &mut Data, level: Level, marks: Vec<bool>, fate: Fate) -> Option<Data> {
    let sieve = &mut Sieve { marks: marks.into_iter(), fate };
    match data {
        Data::Traces(all) => Some(Data::Traces(sieve.nodes(all, depth(level)))),
        Data::Metrics(all) => Some(Data::Metrics(sieve.nodes(all, depth(level)))),
        Data::Logs(all) => Some(Data::Logs(sieve.nodes(all, depth(level)))),
        _ => None,
    }
}

impl Sieve {
    fn items<T: Clone>(&mut self, items: &mut Vec<T>) -> Vec<T> {
        let mut is_marked = || self.marks.next() == Some(true);
        match self.fate {
            Fate::Move => items.extract_if(.., |_| is_marked()).collect(),
            Fate::Copy => items.iter().filter(|_| is_marked()).cloned().collect(),
            Fate::Drop => {
                items.retain(|_| !is_marked());
                Vec::new()
            }
        }
    }

    fn nodes<T: Node>(&mut self, nodes: &mut Vec<T>, depth: usize) -> Vec<T> {
        let Some(depth) = depth.checked_sub(1) else { return self.items(nodes) };
        let mut taken = Vec::new();
        nodes.retain_mut(|node| {
            taken.extend(node.sift(self, depth));
            self.fate == Fate::Copy || !node.is_hollow()
        });
        taken
    }
}

trait Node: Clone {
    /// Visits this node, or what lies `depth` lists inside it.
    fn visit(&mut self, outer: Frame<'_>, depth: usize, visitor: &mut Visitor<'_>) -> Result<(), Refusal>;

    /// A copy of this node around the marked items, if there are any.
    fn sift(&mut self, _sieve: &mut Sieve, _depth: usize) -> Option<Self> {
        None
    }

    fn is_hollow(&self) -> bool {
        false
    }

    /// Adds to a list the siblings that statements made.
    fn adopt(_nodes: &mut Vec<Self>, _scratch: &mut Scratch) {}

    fn visit_all(
        nodes: &mut Vec<Self>,
        outer: &mut Frame<'_>,
        depth: usize,
        visitor: &mut Visitor<'_>,
    ) -> Result<(), Refusal> {
        let mut index = 0;
        while let Some(node) = nodes.get_mut(index) {
            node.visit(outer.inner(), depth, visitor)?;
            Self::adopt(nodes, outer.scratch);
            index += 1;
        }
        Ok(())
    }
}

macro_rules! envelopes {
    ($head:ident, $url:ident: $($envelope:ident . $children:ident),*) => {$(
        impl Node for $envelope {
            fn visit(&mut self, outer: Frame<'_>, depth: usize, visitor: &mut Visitor<'_>) -> Result<(), Refusal> {
                let ($head, $url) = (Some(self.$head.get_or_insert_default()), Some(&mut self.schema_url));
                let frame = &mut Frame { $head, $url, ..outer };
                match depth.checked_sub(1) {
                    Some(depth) => Node::visit_all(&mut self.$children, frame, depth, visitor),
                    None => visitor(frame),
                }
            }

            fn sift(&mut self, sieve: &mut Sieve, depth: usize) -> Option<Self> {
                let $children = sieve.nodes(&mut self.$children, depth);
                let copy = |$children| $envelope { $children, $head: self.$head.clone(), schema_url: self.schema_url.clone() };
                (!$children.is_empty()).then(|| copy($children))
            }

            fn is_hollow(&self) -> bool {
                self.$children.is_empty()
            }
        }
    )*};
}

envelopes!(resource, resource_url: ResourceSpans.scope_spans, ResourceMetrics.scope_metrics, ResourceLogs.scope_logs);
envelopes!(scope, scope_url: ScopeSpans.spans, ScopeMetrics.metrics, ScopeLogs.log_records);

/// Visits an item, or each of its `count` events or points.
fn visit_item(
    mut frame: Frame<'_>,
    depth: usize,
    count: usize,
    visitor: &mut Visitor<'_>,
) -> Result<(), Refusal> {
    (0..if depth == 0 { 1 } else { count }).try_for_each(|index| {
        frame.index = index;
        visitor(&mut frame)
    })
}

impl Node for LogRecord {
    fn visit(&mut self, outer: Frame<'_>, _: usize, visitor: &mut Visitor<'_>) -> Result<(), Refusal> {
        visitor(&mut Frame { log: Some(self), ..outer })
    }
}

impl Node for Span {
    fn visit(&mut self, outer: Frame<'_>, depth: usize, visitor: &mut Visitor<'_>) -> Result<(), Refusal> {
        let count = self.events.len();
        visit_item(Frame { span: Some(self), ..outer }, depth, count, visitor)
    }

    /// Events are only ever dropped.
    fn sift(&mut self, sieve: &mut Sieve, _: usize) -> Option<Span> {
        sieve.items(&mut self.events);
        None
    }
}

impl Node for Metric {
    fn visit(&mut self, outer: Frame<'_>, depth: usize, visitor: &mut Visitor<'_>) -> Result<(), Refusal> {
        let count = each_point_list!(&self.data, |it| it.data_points.len()).unwrap_or(0);
        visit_item(Frame { metric: Some(self), ..outer }, depth, count, visitor)
    }

    fn sift(&mut self, sieve: &mut Sieve, _: usize) -> Option<Metric> {
        use pipespan_core::proto::metrics::metric::Data;
        macro_rules! around_marked_points {
            ($($kind:ident),*) => {
                match self.data.as_mut()? {$(
                    Data::$kind(all) => {
                        let marked = Some(sieve.items(&mut all.data_points)).filter(|it| !it.is_empty())?;
                        let left = take(&mut all.data_points);
                        let mut copy = all.clone();
                        (copy.data_points, all.data_points) = (marked, left);
                        Data::$kind(copy)
                    }
                )*}
            };
        }
        let data = Some(around_marked_points!(Gauge, Sum, Histogram, ExponentialHistogram, Summary));
        let left = self.data.take();
        let copy = Metric { data, ..self.clone() };
        self.data = left;
        Some(copy)
    }

    fn is_hollow(&self) -> bool {
        each_point_list!(&self.data, |it| it.data_points.is_empty()) == Some(true)
    }

    fn adopt(metrics: &mut Vec<Metric>, scratch: &mut Scratch) {
        metrics.append(&mut scratch.made);
    }
}
