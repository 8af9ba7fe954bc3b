//! Joining queued requests into one, and cutting one that is too large.

use std::{collections::VecDeque, time::Duration};

use bytes::Bytes;
use pipespan_core::{Batch, Signal, component::Batching};
use pipespan_storage::{Entry, Size};
use tokio::time::Instant;

use crate::config::Unit;

/// Requests are joined up to this: it bounds memory, and is well under gRPC's usual 4 MiB.
const LARGEST_JOIN: Size = Size { requests: 8192, items: u64::MAX, bytes: 512 << 10 };

fn unit(batching: Batching) -> Unit {
    if batching.in_bytes { Unit::Bytes } else { Unit::Items }
}

/// The most that the config lets one request hold.
pub(crate) fn most(batching: Option<Batching>) -> Size {
    batching.filter(|it| it.max > 0).map_or(Size::UNLIMITED, |it| unit(it).limit(it.max as u64))
}

/// Whether this much is too little for a group.
pub(crate) fn is_short(size: Size, batching: Batching) -> bool {
    unit(batching).of(size) < batching.min as u64 && size.fits(LARGEST_JOIN)
}

/// Waiting for a fuller group must not be what fills the queue.
pub(crate) fn is_filling_up(size: Size, capacity: Size) -> bool {
    !(size + size + Size::of(&[0], 1)).fits(capacity)
}

/// Export requests that are laid end to end are an export request. The entries then share its bytes.
pub(crate) fn join(signal: Signal, entries: &mut [Entry]) -> Batch {
    let bytes: Bytes = match entries {
        [only] => only.bytes.clone(),
        _ => entries.iter().map(|entry| &entry.bytes[..]).collect::<Vec<_>>().concat().into(),
    };
    let mut rest = bytes.clone();
    entries.iter_mut().for_each(|entry| entry.bytes = rest.split_to(entry.bytes.len()));
    Batch::from_checked(signal, bytes, entries.iter().map(|entry| entry.items).sum())
}

pub(crate) fn halves(batch: Batch) -> Vec<Batch> {
    let half = batch.len().div_ceil(2);
    batch.split(half)
}

/// Cuts a batch into parts that fit `most`, or have one item.
pub(crate) fn cut(batch: Batch, most: Size) -> Vec<Batch> {
    let by_bytes = |mut part: Batch| match most.bytes < u64::MAX
        && part.len() > 1
        && part.protobuf().len() as u64 > most.bytes
    {
        true => halves(part).into_iter().flat_map(|half| cut(half, most)).collect(),
        false => vec![part],
    };
    batch.split(usize::try_from(most.items).unwrap_or(usize::MAX)).into_iter().flat_map(by_bytes).collect()
}

/// Entries that were read from the queue and are not being sent yet.
pub(crate) struct Waiting {
    batching: Option<Batching>,
    /// Each with the time at which it was read.
    entries: VecDeque<(Entry, Instant)>,
    size: Size,
}

impl Waiting {
    pub(crate) fn new(batching: Option<Batching>) -> Waiting {
        Waiting { batching, entries: VecDeque::new(), size: Size::default() }
    }

    /// How much more to read, if any.
    pub(crate) fn room(&self) -> Option<Size> {
        let mut room = LARGEST_JOIN;
        let wants_more = if self.batching.is_some() { self.size.fits(room) } else { self.entries.is_empty() };
        wants_more.then(|| {
            room -= self.size;
            room
        })
    }

    pub(crate) fn add(&mut self, entry: Entry, read_at: Instant) {
        self.size += entry.size();
        self.entries.push_back((entry, read_at));
    }

    /// When the next group is to go out, if there is one.
    pub(crate) fn due(&self) -> Option<Instant> {
        self.due_at(self.size)
    }

    /// When the next group would go out if this much were waiting.
    pub(crate) fn due_at(&self, size: Size) -> Option<Instant> {
        let filling = self.batching.filter(|it| is_short(size, *it));
        Some(self.entries.front()?.1 + filling.map_or(Duration::ZERO, |it| it.timeout))
    }

    /// The next group, and when its first entry was read.
    pub(crate) fn take(&mut self) -> Option<(Vec<Entry>, Instant)> {
        let (first, read_at) = self.entries.pop_front()?;
        let (mut size, most) = (first.size(), most(self.batching));
        let mut group = vec![first];
        let joins = self.batching.is_some() && !group[0].damaged;
        while let Some((next, _)) = self.entries.pop_front_if(|(next, _)| {
            joins
                && !next.damaged
                && (size + next.size()).fits(most)
                && (size + next.size()).fits(LARGEST_JOIN)
        }) {
            size += group.push_mut(next).size();
        }
        self.size -= size;
        Some((group, read_at))
    }
}
