//! The item that a statement is running for, and all that is around it.

use pipespan_core::{
    Origin,
    proto::{Event, InstrumentationScope, KeyValue, LogRecord, Metric, Resource, Span, Status},
};

use crate::{
    error::{Fault, MAX_GROWTH, Outcome},
    value::Val,
};

/// What statements keep while they run on one batch.
pub(crate) struct Scratch {
    pub(crate) cache: Vec<KeyValue>,
    /// Metrics that are to join the current scope.
    pub(crate) made: Vec<Metric>,
    room: usize,
}

impl Scratch {
    pub(crate) fn new() -> Scratch {
        Scratch { cache: Vec::new(), made: Vec::new(), room: MAX_GROWTH }
    }

    /// Accounts for a value of weight `old` that is replaced by one of weight `new`.
    pub(crate) fn grow(&mut self, old: usize, new: usize) -> Outcome<()> {
        self.room = (self.room + old).checked_sub(new).ok_or(Fault::TooLarge)?;
        Ok(())
    }

    pub(crate) fn clear_cache(&mut self) {
        self.room += Val::Map((&self.cache).into()).weight();
        self.cache.clear();
    }
}

pub(crate) struct Frame<'a> {
    pub(crate) origin: Option<&'a Origin>,
    pub(crate) resource: Option<&'a mut Resource>,
    pub(crate) resource_url: Option<&'a mut String>,
    pub(crate) scope: Option<&'a mut InstrumentationScope>,
    pub(crate) scope_url: Option<&'a mut String>,
    pub(crate) span: Option<&'a mut Span>,
    pub(crate) metric: Option<&'a mut Metric>,
    pub(crate) log: Option<&'a mut LogRecord>,
    /// Which of the span's events, or of the metric's points.
    pub(crate) index: usize,
    pub(crate) scratch: &'a mut Scratch,
}

impl<'a> Frame<'a> {
    pub(crate) fn new(origin: Option<&'a Origin>, scratch: &'a mut Scratch) -> Frame<'a> {
        Frame {
            origin,
            resource: None,
            resource_url: None,
            scope: None,
            scope_url: None,
            span: None,
            metric: None,
            log: None,
            index: 0,
            scratch,
        }
    }

    /// A frame with this one's resource and scope.
    pub(super) fn inner(&mut self) -> Frame<'_> {
        Frame {
            resource: self.resource.as_deref_mut(),
            resource_url: self.resource_url.as_deref_mut(),
            scope: self.scope.as_deref_mut(),
            scope_url: self.scope_url.as_deref_mut(),
            ..Frame::new(self.origin, self.scratch)
        }
    }
}

/// A struct that a frame may lead to.
pub(super) trait Part {
    fn of<'a>(frame: &'a Frame<'_>) -> Option<&'a Self>;
    fn of_mut<'a>(frame: &'a mut Frame<'_>) -> Option<&'a mut Self>;
}

macro_rules! parts {
    ($($part:ty: |$frame:ident| $shared:expr, $exclusive:expr;)*) => {$(
        impl Part for $part {
            fn of<'a>($frame: &'a Frame<'_>) -> Option<&'a Self> {
                $shared
            }

            fn of_mut<'a>($frame: &'a mut Frame<'_>) -> Option<&'a mut Self> {
                $exclusive
            }
        }
    )*};
}

static UNSET: Status = Status { message: String::new(), code: 0 };

parts! {
    Scratch: |f| Some(f.scratch), Some(f.scratch);
    Resource: |f| f.resource.as_deref(), f.resource.as_deref_mut();
    InstrumentationScope: |f| f.scope.as_deref(), f.scope.as_deref_mut();
    Span: |f| f.span.as_deref(), f.span.as_deref_mut();
    Status: |f| f.span.as_ref()?.status.as_ref().or(Some(&UNSET)), Some(f.span.as_mut()?.status.get_or_insert_default());
    Event: |f| f.span.as_ref()?.events.get(f.index), f.span.as_mut()?.events.get_mut(f.index);
    Metric: |f| f.metric.as_deref(), f.metric.as_deref_mut();
    LogRecord: |f| f.log.as_deref(), f.log.as_deref_mut();
}
