//! The server's side of a stream.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Frame;
use pipespan_net::{
    Compression, Pipe, PipeSender,
    server::{Rejection, Request, Response, Stream, reply},
};
use tonic::Status;

use crate::{
    grpc,
    server::{is_grpc, unsupported_type},
};

/// A sender that reads no answer for this long goes without it.
const PATIENCE: Duration = Duration::from_secs(30);

/// Takes a call. The response must be returned to the server before any answer can go out.
pub fn accept(request: &mut Request) -> Result<(Messages, Answerer, Response), Rejection> {
    if !is_grpc(&request.head) {
        return Err(unsupported_type(grpc::CONTENT_TYPE));
    }
    super::rename_zstd(&mut request.head.headers);
    let (sender, pipe) = Pipe::open();
    let response = reply(StatusCode::OK, grpc::CONTENT_TYPE, "").map(|_| pipe.boxed());
    Ok((Messages(request.stream()?), Answerer(sender), response))
}

/// What the sender streams.
pub struct Messages(Stream);

impl Messages {
    /// The next message, and the request that counts its bytes as in flight. `None` if the sender has finished.
    pub async fn next(&mut self) -> Result<Option<(Bytes, Request)>, Rejection> {
        let Some([flag, length @ ..]) = self.0.prefix::<{ grpc::PREFIX_BYTES }>().await? else {
            return Ok(None);
        };
        if flag > 1 {
            return Err(Rejection::new(StatusCode::BAD_REQUEST, "expected a gRPC message"));
        }
        let mut request = self.0.message(u32::from_be_bytes(length) as usize).await?;
        let mut message = request.raw_body(0).await?;
        if flag == 1 {
            message = request.decompress(grpc::ENCODING, message).await?;
        }
        Ok(Some((message, request)))
    }
}

/// Streams messages back.
#[derive(Clone)]
pub struct Answerer(PipeSender);

impl Answerer {
    /// Sends a message, unless the sender has gone.
    pub async fn answer(&self, message: &[u8]) {
        if let Ok(framed) = grpc::frame(message, Compression::None, None) {
            let _ = self.0.send_timeout(Frame::data(framed), PATIENCE).await;
        }
    }

    /// Ends the call with the status that equals `ending`.
    pub async fn end(self, ending: Result<(), Rejection>) {
        let status =
            ending.map_or_else(|it| Status::new(grpc::code_of(it.status), it.message), |()| Status::ok(""));
        let mut trailers = HeaderMap::new();
        let _ = status.add_header(&mut trailers);
        let _ = self.0.send_timeout(Frame::trailers(trailers), PATIENCE).await;
    }
}
