//! What a backend's reply means for the data.

use std::time::Duration;

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use pipespan_core::send::{Accepted, Failure, SendError};
use pipespan_net::{
    Compression,
    client::{NoReply, Reply, Url},
    server::{header_text, media_type},
};
use prost::Message;
use serde_json::Value as Json;
use tonic::Code;
use tonic_types::StatusExt;

use crate::{JSON, PROTOBUF, grpc};

type Outcome = Result<Accepted, SendError>;

pub(crate) fn of_http(reply: &Reply, scrub: impl Fn(&str) -> String) -> Outcome {
    let media_type = media_type(&reply.headers);
    let json = || serde_json::from_slice::<Json>(&reply.body).unwrap_or_default();
    if reply.status.is_success() {
        return match &media_type[..] {
            PROTOBUF => Ok(partial_success(&reply.body, scrub)),
            JSON => Ok(partial_success_in_json(&json(), scrub)),
            // A login page or a web UI on the wrong port answers 200 to anything, and keeps nothing.
            "text/html" if reply.body.trim_ascii_start().starts_with(b"<") => {
                Err(SendError::new(Failure::Blocked, "the reply is a web page, not OTLP; check the endpoint"))
            }
            _ => Ok(Accepted::default()),
        };
    }
    let message = match &media_type[..] {
        PROTOBUF => tonic_types::Status::decode(&reply.body[..]).ok().map(|status| status.message),
        JSON => json()["message"].as_str().map(str::to_owned),
        _ => None,
    };
    let message = scrub(&message.unwrap_or_else(|| String::from_utf8_lossy(&reply.body).into()));
    let failure = match reply.status.as_u16() {
        429 | 502 | 503 | 504 => Failure::Transient,
        413 => Failure::TooLarge,
        // The Go collector answers 400 for a body over its limit.
        400 if is_about_size(&message) => Failure::TooLarge,
        400 | 409 | 422 => Failure::BadData,
        _ => Failure::Blocked,
    };
    let hint = retry_after(header_text(&reply.headers, "retry-after"));
    let error =
        SendError::new(failure, format!("HTTP {}: {message}", reply.status).trim_end_matches([':', ' ']));
    Err(error.with_status(reply.status.as_u16()).retry_after(hint))
}

pub(crate) fn of_grpc(reply: &Reply, scrub: impl Fn(&str) -> String) -> Outcome {
    let Some(status) = tonic::Status::from_header_map(&reply.headers) else {
        let not_grpc = SendError::new(Failure::Blocked, "the reply is not gRPC; is this an OTLP/HTTP port?");
        return if reply.status.is_success() { Err(not_grpc) } else { of_http(reply, scrub) };
    };
    if status.code() != Code::Ok {
        return Err(of_status(&status, scrub));
    }
    let compression =
        Compression::named(Compression::GRPC, header_text(&reply.headers, grpc::ENCODING).as_bytes());
    let message = match grpc::unframe(&reply.body) {
        Some((true, packed)) => compression.and_then(|it| it.decompress(&packed, 4 << 20).ok()?),
        plain => plain.map(|(_, message)| message.into()),
    };
    Ok(partial_success(&message.unwrap_or_default(), scrub))
}

pub(crate) fn of_no_reply(url: &Url, error: &NoReply) -> String {
    let plain_peer = url.is_tls() && error.to_string().contains("InvalidContentType");
    let hint = if plain_peer { " (the server does not speak TLS: see `tls.insecure`)" } else { "" };
    format!("{}: {error}{hint}", url.origin())
}

pub(crate) fn of_status(status: &tonic::Status, scrub: impl Fn(&str) -> String) -> SendError {
    let hint = status.get_details_retry_info().map(|info| info.retry_delay.unwrap_or_default());
    let failure = match status.code() {
        Code::ResourceExhausted if hint.is_some() => Failure::Transient,
        Code::ResourceExhausted | Code::OutOfRange if is_about_size(status.message()) => Failure::TooLarge,
        Code::Cancelled
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::OutOfRange
        | Code::Unavailable
        | Code::DataLoss => Failure::Transient,
        Code::InvalidArgument | Code::AlreadyExists => Failure::BadData,
        _ => Failure::Blocked,
    };
    let error =
        SendError::new(failure, format_args!("gRPC {:?}: {}", status.code(), scrub(status.message())));
    let equal =
        grpc::CODES.iter().find(|(_, code)| *code == status.code()).map_or(500, |(status, _)| *status);
    error.with_status(equal).retry_after(hint)
}

fn is_about_size(message: &str) -> bool {
    let message = message.to_ascii_lowercase();
    ["too large", "larger than", "too big", "maximum size"].iter().any(|phrase| message.contains(phrase))
}

/// Seconds, or an HTTP date.
fn retry_after(header: &str) -> Option<Duration> {
    let until_date = || {
        let date = jiff::fmt::rfc2822::parse(header).ok()?.timestamp();
        date.duration_since(jiff::Timestamp::now()).try_into().ok()
    };
    header.trim().parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// The three signals' responses are the same on the wire.
fn partial_success(body: &[u8], scrub: impl Fn(&str) -> String) -> Accepted {
    let partial =
        ExportTraceServiceResponse::decode(body).unwrap_or_default().partial_success.unwrap_or_default();
    Accepted::partly(
        partial.rejected_spans.try_into().unwrap_or(0),
        scrub_unless_empty(&partial.error_message, scrub),
    )
}

fn partial_success_in_json(body: &Json, scrub: impl Fn(&str) -> String) -> Accepted {
    let partial = body.get("partialSuccess").or(body.get("partial_success")).and_then(Json::as_object);
    let field =
        |prefix: &str| partial?.iter().find(|(key, _)| key.starts_with(prefix)).map(|(_, value)| value);
    let rejected =
        field("rejected").and_then(|count| count.as_u64().or_else(|| count.as_str()?.parse().ok()));
    let message = field("error").and_then(Json::as_str).unwrap_or_default();
    Accepted::partly(rejected.unwrap_or(0) as usize, scrub_unless_empty(message, scrub))
}

fn scrub_unless_empty(message: &str, scrub: impl Fn(&str) -> String) -> String {
    if message.is_empty() { String::new() } else { scrub(message) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(retry_after("7"), Some(Duration::from_secs(7)));
        assert!(retry_after("Fri, 31 Dec 2100 23:59:59 GMT").unwrap() > Duration::from_secs(86_400));
        assert_eq!(retry_after("Sun, 06 Nov 1994 08:49:37 GMT"), None);
        assert_eq!(retry_after("soon"), None);
    }
}
