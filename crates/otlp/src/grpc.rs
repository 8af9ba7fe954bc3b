//! The framing of a gRPC message. A unary call's bodies are read whole, under the same limits as HTTP's.

use bytes::Bytes;
use pipespan_net::Compression;
use tonic::Code;

pub(crate) const CONTENT_TYPE: &str = "application/grpc";
pub(crate) const ENCODING: &str = "grpc-encoding";
pub(crate) const PREFIX_BYTES: usize = 5;

/// HTTP statuses, and the gRPC codes that mean the same.
pub(crate) const CODES: &[(u16, Code)] = &[
    (400, Code::InvalidArgument),
    (401, Code::Unauthenticated),
    (403, Code::PermissionDenied),
    (404, Code::Unimplemented),
    (408, Code::DeadlineExceeded),
    (429, Code::ResourceExhausted),
    (413, Code::ResourceExhausted),
    (503, Code::Unavailable),
];

pub(crate) fn code_of(status: http::StatusCode) -> Code {
    CODES.iter().find(|(equal, _)| status == *equal).map_or(Code::Internal, |(_, code)| *code)
}

pub(crate) fn frame(message: &[u8], compression: Compression, level: Option<i32>) -> std::io::Result<Bytes> {
    let mut out = vec![u8::from(compression != Compression::None), 0, 0, 0, 0];
    compression.compress(message, level, &mut out)?;
    let length = u32::try_from(out.len() - PREFIX_BYTES).map_err(std::io::Error::other)?;
    out[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(out.into())
}

/// Whether the body's one message is compressed, and the message.
pub(crate) fn unframe(body: &Bytes) -> Option<(bool, Bytes)> {
    let (&[flag, a, b, c, d], message) = body.split_first_chunk()?;
    (flag <= 1 && u32::from_be_bytes([a, b, c, d]) as usize == message.len())
        .then(|| (flag == 1, body.slice(PREFIX_BYTES..)))
}
