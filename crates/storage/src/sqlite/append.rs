//! Adding requests to queues, many to a statement.
//!
//! The queue's triggers make SQLite copy each page that a statement changes, in case it must be undone. That
//! costs far more than a small row, so the requests that share a commit share statements too.

use bytes::Bytes;
use pipespan_core::now_nanos;
use rusqlite::{Connection, Result, ToSql};

use crate::Size;

/// A statement has a power of two of rows, up to this, so that few are prepared.
const MOST_ROWS: usize = 32;

/// A request on its way into a queue.
pub(super) struct Append {
    queue: i64,
    bytes: Bytes,
    items: usize,
    crc: u32,
    capacity: Size,
    /// The queue's size with this request, unless it did not fit.
    pub(super) outcome: Option<Size>,
}

impl Append {
    pub(super) fn new(queue: i64, bytes: Bytes, items: usize, capacity: Size) -> Append {
        Append { queue, crc: crc32fast::hash(&bytes), bytes, items, capacity, outcome: None }
    }

    pub(super) fn size(&self) -> Size {
        Size::of(&self.bytes, self.items)
    }
}

/// Inserts those that fit, keeping each queue's order.
pub(super) fn all(db: &Connection, mut appends: Vec<&mut Append>) -> Result<()> {
    appends.sort_by_key(|append| append.queue);
    for of_one_queue in appends.chunk_by_mut(|a, b| a.queue == b.queue) {
        let mut size = super::queue::size(db, of_one_queue[0].queue)?;
        for append in of_one_queue {
            append.outcome = Some(size + append.size()).filter(|size| size.fits(append.capacity));
            size = append.outcome.unwrap_or(size);
        }
    }
    appends.retain(|append| append.outcome.is_some());
    let (mut rest, now) = (&appends[..], now_nanos());
    while let Some(power) = rest.len().min(MOST_ROWS).checked_ilog2() {
        let rows;
        (rows, rest) = rest.split_at(1 << power);
        let places = vec!["(?, ?, ?, ?, ?)"; rows.len()].join(", ");
        let mut insert = db.prepare_cached(&format!(
            "INSERT INTO requests (queue, time, items, crc32, data) VALUES {places}"
        ))?;
        for (at, row) in rows.iter().enumerate() {
            let values: [&dyn ToSql; 5] = [&row.queue, &now, &row.items, &row.crc, &&row.bytes[..]];
            (at * values.len() + 1..)
                .zip(values)
                .try_for_each(|(place, value)| insert.raw_bind_parameter(place, value))?;
        }
        insert.raw_execute()?;
    }
    Ok(())
}
