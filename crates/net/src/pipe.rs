//! A body that is written while it is being sent.

use std::{
    convert::Infallible,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use hyper::body::{Body, Frame};
use tokio::sync::mpsc;

/// Writes a [`Pipe`], which ends when all of these are dropped.
pub type PipeSender = mpsc::Sender<Frame<Bytes>>;

/// A body that is written while it is being sent. One frame waits in it, so a slow reader holds the writer back.
pub struct Pipe(mpsc::Receiver<Frame<Bytes>>);

impl Pipe {
    /// Both ends.
    pub fn open() -> (PipeSender, Pipe) {
        let (sender, receiver) = mpsc::channel(1);
        (sender, Pipe(receiver))
    }
}

impl Body for Pipe {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(cx).map(|frame| frame.map(Ok))
    }
}
