//! gRPC calls that stream both ways, as OTel Arrow's do.

mod client;
mod server;

pub use client::{Answers, Caller};
use http::{HeaderMap, HeaderValue};
pub use server::{Answerer, Messages, accept};
pub use tonic::{Code, Status};

use crate::grpc;

/// Go's Arrow components give zstd a name for each of its levels.
fn rename_zstd(headers: &mut HeaderMap) {
    let name = pipespan_net::server::header_text(headers, grpc::ENCODING);
    if matches!(name.strip_prefix("zstdarrow").map(str::parse), Some(Ok(1..=10u8))) {
        headers.insert(grpc::ENCODING, HeaderValue::from_static("zstd"));
    }
}
