//! The one thread that writes a file. Writes that wait together share a commit, and so one sync.

use std::{
    fs::File,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use rusqlite::Connection;
use tokio::sync::{Semaphore, oneshot};

use super::{
    append::{self, Append},
    file::{self, Format, Options, PAGE_BYTES},
};
use crate::{Size, StoreError};

const MAX_WAITING: usize = 2048;
/// A commit takes no more writes once it has this much, so that no reply waits long for others' data.
const GROUP_BYTES: u64 = 2 << 20;
const TIDY_EVERY: Duration = Duration::from_secs(1);
/// Deleting needs disk too, so writes that add data stop while there is this much left.
const RESERVE_BYTES: u64 = 1 << 20;

trait Task: Send {
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()>;
    fn finish(self: Box<Self>, outcome: Result<(), StoreError>);

    /// A request that is to be inserted along with the others of its commit.
    fn append(&mut self) -> Option<&mut Append> {
        None
    }
}

struct Appending<Done>(Append, Done);

impl<Done: FnOnce(Result<Option<Size>, StoreError>) + Send> Task for Appending<Done> {
    fn run(&mut self, _: &Connection) -> rusqlite::Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>, outcome: Result<(), StoreError>) {
        let Appending(append, done) = *self;
        done(outcome.map(|()| append.outcome));
    }

    fn append(&mut self) -> Option<&mut Append> {
        Some(&mut self.0)
    }
}

struct Call<T, Work, Done> {
    work: Work,
    value: Option<T>,
    done: Done,
}

impl<T, Work, Done> Task for Call<T, Work, Done>
where
    T: Send,
    Work: FnMut(&Connection) -> rusqlite::Result<T> + Send,
    Done: FnOnce(Result<T, StoreError>) + Send,
{
    fn run(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.value = Some((self.work)(connection)?);
        Ok(())
    }

    fn finish(self: Box<Self>, outcome: Result<(), StoreError>) {
        let Call { value, done, .. } = *self;
        done(outcome.and_then(|()| value.ok_or_else(stopped)));
    }
}

struct Job {
    task: Box<dyn Task>,
    /// The bytes that it adds, or `None` if it only reads.
    growth: Option<u64>,
    /// The room that must be left after it.
    spare: u64,
}

/// An open file, locked against other collectors.
pub struct Database {
    path: PathBuf,
    max_bytes: Arc<AtomicU64>,
    waiting: Arc<Semaphore>,
    writer: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    _lock: File,
}

fn stopped() -> StoreError {
    StoreError::new("the store has stopped")
}

impl Database {
    /// Opens a file, creating or upgrading it if need be.
    pub fn open(path: &Path, format: &Format, options: Options) -> Result<Database, StoreError> {
        let lock = file::lock(path, options.lock_timeout)?;
        let max_bytes = Arc::new(AtomicU64::new(u64::MAX));
        let writer = Writer {
            connection: format.open(path, options)?,
            path: path.into(),
            max_bytes: max_bytes.clone(),
        };
        let (jobs, inbox) = mpsc::channel();
        let thread = std::thread::Builder::new().name("store".into()).spawn(move || writer.serve(&inbox));
        let writer = Some((jobs, thread.map_err(|error| file::about(path, error))?));
        Ok(Database {
            path: path.into(),
            max_bytes,
            waiting: Arc::new(Semaphore::new(MAX_WAITING)),
            writer,
            _lock: lock,
        })
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Refuses writes that would take the data in the file over this size.
    pub fn limit(&self, max_bytes: Option<u64>) {
        self.max_bytes.store(max_bytes.unwrap_or(u64::MAX), Relaxed);
    }

    /// What [`Database::limit`] set, or `u64::MAX`.
    pub(super) fn max_bytes(&self) -> u64 {
        self.max_bytes.load(Relaxed)
    }

    /// As [`Database::write`], but refused unless `spare` bytes of room are left after it.
    pub(super) async fn write_leaving<T: Send + 'static>(
        &self,
        spare: u64,
        growth: u64,
        work: impl FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.call(Some(growth), spare, work).await
    }

    /// Runs `work` in a transaction, and returns once that is synced. `growth` is about the bytes that it adds.
    ///
    /// If another write in the same commit fails, `work` is run again in a transaction of its own.
    pub async fn write<T: Send + 'static>(
        &self,
        growth: u64,
        work: impl FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.write_leaving(0, growth, work).await
    }

    /// Adds a request to a queue, and returns once that is synced: with the queue's size, unless it was full.
    pub(super) async fn append(&self, append: Append) -> Result<Option<Size>, StoreError> {
        let (done, outcome) = self.take_place().await;
        self.submit(Some(append.size().bytes), 0, Appending(append, done));
        outcome.await.map_err(|_| stopped())?
    }

    /// Runs `work` between commits.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.call(None, 0, work).await
    }

    /// Runs `work` between commits and blocks until it is done: for use while a graph is built.
    pub fn wait_for<T: Send + 'static>(
        &self,
        work: impl FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, outcome) = mpsc::channel();
        self.submit(None, 0, Call { work, value: None, done: move |result| drop(reply.send(result)) });
        outcome.recv().map_err(|_| stopped())?
    }

    async fn call<T: Send + 'static>(
        &self,
        growth: Option<u64>,
        spare: u64,
        work: impl FnMut(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (done, outcome) = self.take_place().await;
        self.submit(growth, spare, Call { work, value: None, done });
        outcome.await.map_err(|_| stopped())?
    }

    /// The job holds the place until it is done, since its caller may give up while the disk stalls.
    async fn take_place<T: Send>(&self) -> (impl FnOnce(T) + Send + use<T>, oneshot::Receiver<T>) {
        let (place, (reply, outcome)) = (self.waiting.clone().acquire_owned().await, oneshot::channel());
        (move |result| drop((reply.send(result), place)), outcome)
    }

    fn submit(&self, growth: Option<u64>, spare: u64, task: impl Task + 'static) {
        if let Some((jobs, _)) = &self.writer {
            let _ = jobs.send(Job { task: Box::new(task), growth, spare });
        }
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.writer.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

struct Writer {
    connection: Connection,
    path: PathBuf,
    max_bytes: Arc<AtomicU64>,
}

impl Writer {
    fn serve(self, inbox: &mpsc::Receiver<Job>) {
        let (mut next_tidy, mut was_written, mut is_tidy) = (Instant::now() + TIDY_EVERY, false, false);
        loop {
            let first = match inbox.recv_timeout(next_tidy.saturating_duration_since(Instant::now())) {
                Err(mpsc::RecvTimeoutError::Disconnected) => return,
                received => received.ok(),
            };
            let (mut writes, mut reads, mut bytes) = (Vec::new(), Vec::new(), 0);
            for job in first.into_iter().chain(inbox.try_iter()) {
                bytes += job.growth.unwrap_or(0);
                if job.growth.is_some() { &mut writes } else { &mut reads }.push(job);
                if bytes >= GROUP_BYTES {
                    break;
                }
            }
            if !writes.is_empty() {
                // Short of room, the store tidies up as if it were quiet.
                let (admitted, any_refused) = self.admit(writes);
                (was_written, is_tidy) = (!any_refused, false);
                self.commit(admitted);
            }
            for mut job in reads {
                let outcome = job.task.run(&self.connection).map_err(|error| self.failed(error));
                job.task.finish(outcome);
            }
            if Instant::now() >= next_tidy {
                // Free pages may be another process's doing, so they are looked for even with no write.
                let more = self.give_back(!was_written).unwrap_or(false);
                if !was_written && !more && (!is_tidy || self.log_bytes() > 0) {
                    is_tidy = self.empty_log().is_ok();
                }
                was_written &= more;
                next_tidy = Instant::now() + if more { Duration::from_millis(20) } else { TIDY_EVERY };
            }
        }
    }

    fn failed(&self, error: rusqlite::Error) -> StoreError {
        file::about(&self.path, error)
    }

    fn number(&self, pragma: &str) -> rusqlite::Result<u64> {
        self.connection.prepare_cached(pragma)?.query_row([], |row| row.get(0))
    }

    fn log_bytes(&self) -> u64 {
        std::fs::metadata(file::beside(&self.path, "-wal")).map_or(0, |log| log.len())
    }

    /// Refuses the writes that there is no room for. Returns the others, and whether any was refused.
    fn admit(&self, writes: Vec<Job>) -> (Vec<Job>, bool) {
        let free = rustix::fs::statvfs(&self.path).ok().filter(|disk| disk.f_blocks > 0);
        let free = free.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        // What is added is written twice: to the log, and from there to the file.
        let on_disk = free.saturating_sub(RESERVE_BYTES + self.log_bytes()) / 2;
        let in_file = match self.max_bytes.load(Relaxed) {
            u64::MAX => u64::MAX,
            max => {
                let pages = |pragma| self.number(pragma).unwrap_or(0);
                max.saturating_sub(
                    pages("PRAGMA page_count").saturating_sub(pages("PRAGMA freelist_count")) * PAGE_BYTES,
                )
            }
        };
        let cause =
            if in_file < on_disk { "the store has reached its `max_size`" } else { "the disk is full" };
        let (mut room, count, mut admitted) = (on_disk.min(in_file), writes.len(), Vec::new());
        for job in writes {
            match room.checked_sub(job.growth.unwrap_or(0)).filter(|left| *left >= job.spare) {
                Some(left) => {
                    room = left;
                    admitted.push(job);
                }
                None => job.task.finish(Err(file::about(&self.path, cause))),
            }
        }
        let any_refused = admitted.len() < count;
        (admitted, any_refused)
    }

    fn commit(&self, mut jobs: Vec<Job>) {
        let run = |sql| self.connection.prepare_cached(sql)?.execute([]).map(drop);
        let began = run("BEGIN IMMEDIATE");
        let has_begun = began.is_ok();
        let outcome = began
            .and_then(|()| jobs.iter_mut().try_for_each(|job| job.task.run(&self.connection)))
            .and_then(|()| {
                append::all(&self.connection, jobs.iter_mut().filter_map(|job| job.task.append()).collect())
            })
            .and_then(|()| run("COMMIT"))
            .map_err(|error| self.failed(error));
        if !self.connection.is_autocommit() {
            let _ = run("ROLLBACK");
        }
        if outcome.is_err() && has_begun {
            // After a write error, an emptied log may be what makes room.
            let _ = self.empty_log();
            if jobs.len() > 1 {
                return jobs.into_iter().for_each(|job| self.commit(vec![job]));
            }
        }
        jobs.into_iter().for_each(|job| job.task.finish(outcome.clone()));
    }

    /// Returns some free pages to the file system, and says whether there are more. While data flows they
    /// are about to be used again, so some are kept.
    fn give_back(&self, is_quiet: bool) -> rusqlite::Result<bool> {
        const STEP: u64 = 32;
        let kept = if is_quiet { 0 } else { (self.number("PRAGMA page_count")? / 2).max(1024) };
        let spare = self.number("PRAGMA freelist_count")?.saturating_sub(kept);
        if spare > 0 {
            let pages = if self.number("PRAGMA page_count")? > 4096 { STEP * 8 } else { STEP };
            let mut statement = self.connection.prepare(&format!("PRAGMA incremental_vacuum({pages})"))?;
            statement.query_map([], |_| Ok(()))?.try_for_each(|step| step)?;
            return Ok(spare > pages);
        }
        Ok(false)
    }

    /// Readers in other processes are not waited for.
    fn empty_log(&self) -> rusqlite::Result<()> {
        self.connection.busy_timeout(Duration::ZERO)?;
        let outcome = self.connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()));
        self.connection.busy_timeout(Duration::from_secs(5)).and(outcome)
    }
}
