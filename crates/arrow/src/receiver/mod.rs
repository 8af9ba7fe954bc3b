//! Receiver `otelarrow`: Arrow streams of traces, and OTLP/gRPC on the same port.

mod limits;
mod stream;

use std::sync::Arc;

use http::{StatusCode, request::Parts};
use limits::{Limits, Sizes};
use pipespan_core::{
    Context, Signal, StartError, async_trait,
    component::{Outputs, ReceiverConfig},
    config::{ConfigError, FromConfig, Section},
};
use pipespan_net::server::{Handler, Rejection, Request, Response, ServerConfig};
use pipespan_otlp::{OtlpHandler, Transport, grpc_path, stream::accept};
use pipespan_receiver::counted;

use crate::stream_path;

pub(crate) struct OtelArrow {
    server: ServerConfig,
    sizes: Sizes,
}

impl FromConfig for OtelArrow {
    fn read(s: &mut Section<'_>) -> Result<Self, ConfigError> {
        // Go reads 0 as no limit. Every input here has one.
        fn limit(s: &mut Section<'_>, key: &str, default: u16) -> Result<u16, ConfigError> {
            Ok(Some(s.or(key, i64::from(default))?).filter(|mib| *mib > 0).unwrap_or(default))
        }
        let (server, (memory_mib, older)) = s.nested("protocols", |s| {
            let server = s.nested("grpc", |s| ServerConfig::grpc(s, "0.0.0.0:4317"))?;
            let arrow = s.nested("arrow", |s| {
                s.ignore(&["zstd", "waiter_limit"]);
                Ok((limit(s, "memory_limit_mib", 128)?, s.get::<u16>("admission_limit_mib")?))
            })?;
            Ok((server, arrow))
        })?;
        let sizes = s.nested("admission", |s| {
            let request_mib = limit(s, "request_limit_mib", older.filter(|mib| *mib > 0).unwrap_or(128))?;
            Ok(Sizes { memory_mib, request_mib, waiting_mib: s.or("waiting_limit_mib", 32)? })
        })?;
        Ok(OtelArrow { server, sizes })
    }
}

impl ReceiverConfig for OtelArrow {
    fn build(&self, context: &mut Context<'_>, outputs: Outputs) -> Result<(), StartError> {
        let (limits, mut origin) = (Arc::new(Limits::new(self.sizes)), String::new());
        for &signal in Signal::ALL {
            let (receiver, path) = (context.id().to_owned(), stream_path(signal));
            let next = |transport| {
                outputs.get(&signal).map(|next| counted(context, transport, signal, next.clone()))
            };
            let [plain, arrow] = ["grpc", "arrow"].map(|transport| OtlpHandler {
                receiver: receiver.clone(),
                transport: Transport::Grpc,
                signal,
                next: next(transport),
            });
            self.server.mount(context, &grpc_path(signal), Arc::new(plain))?;
            let url = self.server.mount(
                context,
                &path,
                Arc::new(Streams { otlp: arrow, limits: limits.clone() }),
            )?;
            origin = url.strip_suffix(&path).unwrap_or(&url).into();
        }
        tracing::info!(receiver = context.id(), url = origin, "Listening for OTel Arrow and OTLP");
        Ok(())
    }
}

/// Takes one signal's streams. A call is refused in the words of OTLP.
struct Streams {
    otlp: OtlpHandler,
    limits: Arc<Limits>,
}

#[async_trait]
impl Handler for Streams {
    async fn handle(&self, request: &mut Request) -> Result<Response, Rejection> {
        let OtlpHandler { receiver, signal, next, .. } = &self.otlp;
        // This becomes UNIMPLEMENTED, on which an exporter turns to plain OTLP.
        let unimplemented = |why| Err(Rejection::new(StatusCode::NOT_FOUND, why));
        let next = match next {
            None => return unimplemented(format!("no pipeline takes {signal} here")),
            Some(_) if *signal != Signal::Traces => {
                return unimplemented(format!("send {signal} as OTLP, not Arrow"));
            }
            Some(next) => next.clone(),
        };
        let (messages, answerer, response) = accept(request)?;
        let stream = stream::Stream {
            receiver: receiver.as_str().into(),
            next,
            limits: self.limits.clone(),
            answerer,
        };
        tokio::spawn(stream.serve(messages));
        Ok(response)
    }

    fn reject(&self, head: &Parts, rejection: Rejection) -> Response {
        self.otlp.reject(head, rejection)
    }
}
