//! A task for each partition, so that one waits for no other, and the offsets that they have reached.

use std::{
    collections::HashMap,
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;
use krafka::{
    ConsumerRecord,
    consumer::{Consumer, ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition},
};
use parking_lot::Mutex;
use tokio::{
    sync::mpsc::{UnboundedSender, unbounded_channel},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::intake::Intake;

/// A lane that holds more than its share of this is paused. As one fetch may put it far over, at twice this in
/// all lanes together every lane is.
const WAITING_BYTES: usize = 8 << 20;
/// How long a lane that must end is given for its message, and then for its commit.
const GRACE: Duration = Duration::from_secs(2);
const NONE: i64 = -1;

struct Progress {
    waiting_bytes: AtomicUsize,
    /// The offset after the last message that is dealt with.
    next: AtomicI64,
    committed: AtomicI64,
}

struct Lane {
    inbox: UnboundedSender<ConsumerRecord>,
    progress: Arc<Progress>,
    halt: CancellationToken,
    task: AbortOnDropHandle<()>,
    first: Option<i64>,
    is_paused: bool,
}

fn weight(message: &ConsumerRecord) -> usize {
    let length = |bytes: &Option<Bytes>| bytes.as_ref().map_or(0, Bytes::len);
    let headers: usize = message.headers.iter().map(|(name, value)| 64 + name.len() + length(value)).sum();
    size_of::<ConsumerRecord>() + length(&message.key) + length(&message.value) + headers
}

impl Lane {
    fn open(intake: Arc<Intake>) -> Lane {
        let ((inbox, mut messages), halt) = (unbounded_channel(), CancellationToken::new());
        let progress =
            Arc::new(Progress { waiting_bytes: 0.into(), next: NONE.into(), committed: NONE.into() });
        let (shared, halted) = (progress.clone(), halt.clone());
        let task = tokio::spawn(async move {
            while let Some(Some(message)) = halted.run_until_cancelled(messages.recv()).await
                && let Some(()) = intake.take(&message, &halted).await
            {
                shared.next.store(message.offset + 1, SeqCst);
                shared.waiting_bytes.fetch_sub(weight(&message), SeqCst);
            }
        });
        Lane { inbox, progress, halt, task: AbortOnDropHandle::new(task), first: None, is_paused: false }
    }
}

pub(super) struct Lanes {
    pub(super) intake: Arc<Intake>,
    /// The consumer owns this, as its listener.
    pub(super) consumer: OnceLock<Weak<Consumer>>,
    open: Mutex<HashMap<TopicPartition, Lane>>,
    /// Keeps an older offset from being committed after a newer one.
    committing: tokio::sync::Mutex<()>,
}

impl Lanes {
    pub(super) fn new(intake: Intake) -> Lanes {
        let (consumer, open, committing) = Default::default();
        Lanes { intake: Arc::new(intake), consumer, open, committing }
    }

    /// The partitions that are ours, each with the first offset that is not dealt with, once it has had a message.
    pub(super) fn positions(&self) -> Vec<(TopicPartition, Option<i64>)> {
        let position =
            |lane: &Lane| Some(lane.progress.next.load(SeqCst)).filter(|it| *it != NONE).or(lane.first);
        self.open.lock().iter().map(|(place, lane)| (place.clone(), position(lane))).collect()
    }

    pub(super) fn push(&self, mut message: ConsumerRecord) {
        // These are slices of a whole fetch, which one waiting message would keep in memory.
        let parts =
            message.headers.iter_mut().map(|(_, value)| value).chain([&mut message.key, &mut message.value]);
        parts.flatten().for_each(|bytes| *bytes = Bytes::copy_from_slice(bytes));
        let mut open = self.open.lock();
        let place = TopicPartition::new(&*message.topic, message.partition);
        let lane = open.entry(place).or_insert_with(|| Lane::open(self.intake.clone()));
        lane.first.get_or_insert(message.offset);
        lane.progress.waiting_bytes.fetch_add(weight(&message), SeqCst);
        // A lane that has ended commits no more, and is paused once this adds up.
        let _ = lane.inbox.send(message);
    }

    /// Pauses the full lanes and resumes those with room. Returns the bytes that wait in the paused ones.
    pub(super) async fn regulate(&self, consumer: &Consumer) -> usize {
        let (mut changes, mut held_up) = (Vec::new(), 0);
        {
            let mut open = self.open.lock();
            let share = WAITING_BYTES / open.len().max(1);
            let total: usize = open.values().map(|lane| lane.progress.waiting_bytes.load(SeqCst)).sum();
            for (place, lane) in open.iter_mut() {
                let waiting = lane.progress.waiting_bytes.load(SeqCst);
                let is_full =
                    total > 2 * WAITING_BYTES || waiting > if lane.is_paused { share / 2 } else { share };
                if std::mem::replace(&mut lane.is_paused, is_full) != is_full {
                    changes.push((place.clone(), is_full));
                }
                held_up += if is_full { waiting } else { 0 };
            }
        }
        for (TopicPartition { topic, partition, .. }, is_full) in changes {
            match is_full {
                true => consumer.pause(&topic, &[partition]).await,
                false => consumer.resume(&topic, &[partition]).await,
            }
        }
        held_up
    }

    /// Commits how far the open lanes have got.
    pub(super) async fn commit(&self) {
        let _turn = self.committing.lock().await;
        let all =
            self.open.lock().iter().map(|(place, lane)| (place.clone(), lane.progress.clone())).collect();
        self.commit_these(all).await;
    }

    async fn commit_these(&self, lanes: Vec<(TopicPartition, Arc<Progress>)>) {
        let Some(consumer) = self.consumer.get().and_then(Weak::upgrade) else { return };
        let reached: Vec<_> = (lanes.into_iter())
            .map(|(place, progress)| (place, progress.next.load(SeqCst), progress))
            .filter(|(_, next, progress)| *next != progress.committed.load(SeqCst))
            .collect();
        let offsets: Vec<_> =
            reached.iter().map(|(place, next, _)| (place.clone(), OffsetAndMetadata::new(*next))).collect();
        match consumer.commit_offsets(offsets).await {
            Ok(()) => reached.iter().for_each(|(_, next, progress)| progress.committed.store(*next, SeqCst)),
            Err(error) => self.complain("Cannot commit offsets", &error),
        }
    }

    pub(super) fn complain(&self, what: &str, error: &krafka::KrafkaError) {
        let receiver = &self.intake.receiver;
        if matches!(
            error,
            krafka::KrafkaError::Broker { code: krafka::error::ErrorCode::FencedInstanceId, .. }
        ) {
            tracing::error!(
                receiver,
                "{what}: another consumer has this `group_instance_id`; give each its own"
            );
        } else {
            tracing::warn!(receiver, %error, "{what}");
        }
    }

    /// Ends these lanes and commits for them. What still waits in them is left for the next reader.
    pub(super) async fn close(&self, places: &[TopicPartition]) {
        let mut closing: Vec<_> =
            places.iter().filter_map(|place| self.open.lock().remove_entry(place)).collect();
        closing.iter().for_each(|(_, lane)| lane.halt.cancel());
        let _ = timeout(GRACE, join_all(closing.iter_mut().map(|(_, lane)| &mut lane.task))).await;
        let reached = closing.into_iter().map(|(place, lane)| (place, lane.progress)).collect();
        let commit = async {
            let _turn = self.committing.lock().await;
            self.commit_these(reached).await;
        };
        if timeout(GRACE, commit).await.is_err() {
            tracing::warn!(
                receiver = self.intake.receiver,
                "Cannot commit in time; some messages will be read again"
            );
        }
    }

    fn report_move(&self, places: &[TopicPartition]) {
        // At a stop the lanes are closed already.
        if places.iter().any(|place| self.open.lock().contains_key(place)) {
            tracing::warn!(
                receiver = self.intake.receiver,
                partitions = listed(places),
                "Partitions were taken away"
            );
        }
    }
}

fn listed(places: &[TopicPartition]) -> String {
    places.iter().map(|place| format!("{}-{}", place.topic, place.partition)).collect::<Vec<_>>().join(" ")
}

impl ConsumerRebalanceListener for Lanes {
    async fn on_partitions_assigned(&self, places: &[TopicPartition]) {
        self.open.lock().extend(places.iter().map(|place| (place.clone(), Lane::open(self.intake.clone()))));
        if !places.is_empty() {
            tracing::info!(
                receiver = self.intake.receiver,
                partitions = listed(places),
                "Partitions were assigned"
            );
        }
    }

    async fn on_partitions_revoked(&self, places: &[TopicPartition]) {
        self.report_move(places);
        self.close(places).await;
    }

    /// Another member may be reading these already, so nothing is committed.
    async fn on_partitions_lost(&self, places: &[TopicPartition]) {
        self.report_move(places);
        places.iter().for_each(|place| drop(self.open.lock().remove(place)));
    }
}
