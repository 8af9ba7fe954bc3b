//! One stream: its encoder, the batches that wait for their answers, and the task that reads those.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use pipespan_net::PipeSender;
use pipespan_otlp::stream::{Answers, Caller, Code, Status};
use prost::Message;
use tokio::{sync::oneshot, time::sleep};

use super::Settings;
use crate::codec::{BatchStatus, Encoder, Tables};

/// How long a peer has to end a stream on which nothing is left to answer.
const GRACE: Duration = Duration::from_secs(1);

pub(super) enum Outcome {
    /// The peer's answer to this batch.
    Answered(Status),
    /// The stream ended so, with no answer. The peer may or may not have the batch.
    Ended(Status),
    /// The stream takes no more batches.
    Unsent,
}

/// Dropping it tells the peer that no more batches will come. Those that were sent still get their answers.
pub(super) struct Stream {
    writer: tokio::sync::Mutex<Option<(Encoder, PipeSender)>>,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    waiting: HashMap<i64, oneshot::Sender<Outcome>>,
    is_retired: bool,
    ending: Option<Status>,
}

impl Stream {
    pub(super) fn open(caller: &Caller, settings: Settings) -> Arc<Stream> {
        let (pipe, answers) = caller.open();
        let writer = Some((Encoder::new(settings.compresses_columns), pipe)).into();
        let stream = Arc::new(Stream { writer, state: Arc::default() });
        let (weak, state) = (Arc::downgrade(&stream), stream.state.clone());
        tokio::spawn(async move {
            let ending = tokio::select! {
                Err(ending) = read(answers, &state) => ending,
                () = expire(weak, &state, settings.lifetime) => Status::cancelled("the stream's lifetime is over"),
            };
            let mut state = state.lock();
            state.waiting.drain().for_each(|(_, waiter)| drop(waiter.send(Outcome::Ended(ending.clone()))));
            (state.is_retired, state.ending) = (true, Some(ending));
        });
        stream
    }

    pub(super) fn is_open(&self) -> bool {
        !self.state.lock().is_retired
    }

    /// How many batches are being written or wait for answers, when called on the list's own reference.
    pub(super) fn load(self: &Arc<Self>) -> usize {
        Arc::strong_count(self) - 1 + self.state.lock().waiting.len()
    }

    pub(super) async fn send(self: Arc<Self>, caller: &Caller, tables: &Tables) -> Outcome {
        let mut attempt = Attempt { state: self.state.clone(), id: None, is_over: false };
        let (waiter, outcome) = oneshot::channel();
        self.write(caller, tables, waiter, &mut attempt).await;
        drop(self);
        let outcome = outcome.await.unwrap_or(Outcome::Unsent);
        attempt.is_over = true;
        outcome
    }

    async fn write(
        &self,
        caller: &Caller,
        tables: &Tables,
        waiter: oneshot::Sender<Outcome>,
        attempt: &mut Attempt,
    ) {
        let mut writer = self.writer.lock().await;
        let Some((encoder, pipe)) = &mut *writer else { return };
        // Nothing is awaited after this, so a send that is cancelled has either left the encoder as it was, or
        // put its whole message on the stream. A pipe that is closed means that the stream is about to end.
        let place = pipe.reserve().await.ok();
        let encoded =
            encoder.encode(tables).and_then(|(id, message)| Some((id, caller.frame(&message).ok()?)));
        let mut state = self.state.lock();
        match (encoded, &state.ending) {
            (_, Some(ending)) => drop(waiter.send(Outcome::Ended(ending.clone()))),
            (Some((id, frame)), None) => {
                attempt.id = Some(id);
                state.waiting.insert(id, waiter);
                match place {
                    Some(place) => place.send(frame),
                    None => state.is_retired = true,
                }
            }
            (None, None) => {
                drop(place);
                (*writer, state.is_retired) = (None, true);
                drop(waiter.send(Outcome::Ended(Status::internal("the batch could not be encoded"))));
            }
        }
    }
}

/// A send that is given up on retires its stream, which may be stuck.
struct Attempt {
    state: Arc<Mutex<State>>,
    id: Option<i64>,
    is_over: bool,
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if !self.is_over {
            let mut state = self.state.lock();
            state.is_retired = true;
            self.id.and_then(|id| state.waiting.remove(&id));
        }
    }
}

async fn read(
    answers: impl Future<Output = Result<Answers, Status>>,
    state: &Mutex<State>,
) -> Result<std::convert::Infallible, Status> {
    let mut answers = answers.await?;
    loop {
        let answer = BatchStatus::decode(answers.next().await?)
            .map_err(|_| Status::internal("an answer is malformed"))?;
        let status = Status::new(Code::from(answer.status_code), answer.status_message);
        if let Some(waiter) = state.lock().waiting.remove(&answer.batch_id) {
            let _ = waiter.send(Outcome::Answered(status));
        }
    }
}

/// Closes our side at the end of the lifetime, and returns if the peer then fails to close its own.
async fn expire(stream: Weak<Stream>, state: &Mutex<State>, lifetime: Duration) {
    sleep(lifetime).await;
    state.lock().is_retired = true;
    if let Some(stream) = stream.upgrade() {
        stream.writer.lock().await.take();
    }
    loop {
        sleep(GRACE).await;
        if state.lock().waiting.is_empty() {
            return;
        }
    }
}
