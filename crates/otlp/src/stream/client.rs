//! The client's side of a stream.

use std::io;

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, combinators::BoxBody};
use hyper::body::Frame;
use pipespan_core::{Context, StartError, send::SendError};
use pipespan_net::{
    Compression, PipeSender,
    client::{Client, NoReply, Url},
    server::header_text,
};
use tonic::Status;

use crate::{Destination, grpc, outcome};

const MAX_ANSWER_BYTES: usize = 1 << 20;

/// Opens streams to one method of one server.
pub struct Caller {
    client: Client,
    to: Destination,
    headers: HeaderMap,
}

impl Caller {
    /// A caller of the method at `path`. zstd with a level goes by the name that Go's Arrow components give it.
    pub fn new(context: &Context<'_>, to: &Destination, path: &str) -> Result<Caller, StartError> {
        let mut headers = HeaderMap::from_iter([
            (header::CONTENT_TYPE, HeaderValue::from_static(grpc::CONTENT_TYPE)),
            (header::TE, HeaderValue::from_static("trailers")),
        ]);
        let name = match (to.compression, to.level) {
            (Compression::Zstd, Some(level)) => Some(format!("zstdarrow{level}")),
            (other, _) => other.name_in(Compression::GRPC).map(String::from),
        };
        if let Some(name) = name {
            headers.insert(grpc::ENCODING, name.try_into().map_err(StartError::new)?);
        }
        let (client, url) = (to.client.build(context, &to.url)?, to.url.join(path).map_err(StartError::new)?);
        Ok(Caller { client, to: Destination { url, ..to.clone() }, headers })
    }

    /// Begins a call. Nothing is sent unless the answers are awaited, and they may not begin before a message is sent.
    pub fn open(&self) -> (PipeSender, impl Future<Output = Result<Answers, Status>> + Send + use<>) {
        let ((sender, reply), url) =
            (self.client.open(&self.to.url, self.headers.clone()), self.to.url.clone());
        (sender, async move {
            let (mut head, body) = reply.await.map_err(|error| broken(&url, &error))?.into_parts();
            match (Status::from_header_map(&head.headers), head.status) {
                (Some(status), _) => return Err(status),
                (None, StatusCode::OK) => {}
                (None, other) => return Err(Status::new(grpc::code_of(other), format!("HTTP {other}"))),
            }
            super::rename_zstd(&mut head.headers);
            let name = header_text(&head.headers, grpc::ENCODING);
            let compression = Compression::named(Compression::GRPC, name.as_bytes());
            Ok(Answers { body, unread: BytesMut::new(), compression, url })
        })
    }

    /// A message as it goes into a call.
    pub fn frame(&self, message: &[u8]) -> io::Result<Frame<Bytes>> {
        grpc::frame(message, self.to.compression, self.to.level).map(Frame::data)
    }

    /// What a status other than `OK` means for the data, by OTLP's rules.
    pub fn error(&self, status: &Status) -> SendError {
        outcome::of_status(status, |message| self.client.scrub(&self.to.url, message))
    }
}

/// What the server streams back.
pub struct Answers {
    body: BoxBody<Bytes, NoReply>,
    unread: BytesMut,
    compression: Option<Compression>,
    url: Url,
}

impl Answers {
    /// The next message, or else how the call ended, which may be `OK`.
    pub async fn next(&mut self) -> Result<Bytes, Status> {
        loop {
            if let Some(message) = self.buffered()? {
                return Ok(message);
            }
            let no_status = || Status::unavailable("the stream ended without a status");
            let frame = self.body.frame().await.ok_or_else(no_status)?;
            match frame.map_err(|error| broken(&self.url, &error))?.into_data() {
                Ok(data) => self.unread.extend_from_slice(&data),
                Err(last) => {
                    return Err(last
                        .trailers_ref()
                        .and_then(Status::from_header_map)
                        .unwrap_or_else(no_status));
                }
            }
        }
    }

    fn buffered(&mut self) -> Result<Option<Bytes>, Status> {
        let malformed = || Status::internal("the server's answer is malformed");
        let Some(&[flag, a, b, c, d]) = self.unread.first_chunk() else { return Ok(None) };
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if length > MAX_ANSWER_BYTES {
            return Err(malformed());
        } else if self.unread.len() < grpc::PREFIX_BYTES + length {
            return Ok(None);
        }
        let message = self.unread.split_to(grpc::PREFIX_BYTES + length).split_off(grpc::PREFIX_BYTES);
        let compression = if flag == 0 { Some(Compression::None) } else { self.compression };
        let plain = compression.and_then(|it| it.decompress(&message, MAX_ANSWER_BYTES).ok()?);
        Ok(Some(plain.ok_or_else(malformed)?.into()))
    }
}

fn broken(url: &Url, error: &NoReply) -> Status {
    Status::unavailable(outcome::of_no_reply(url, error))
}
