//! A request whose body and reply both go on at once.

use bytes::Bytes;
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, Either, combinators::BoxBody};

use super::{Client, NoReply, Url, failed};
use crate::{Pipe, PipeSender};

/// A reply whose body is still coming.
pub type Replies = http::Response<BoxBody<Bytes, NoReply>>;

impl Client {
    /// Begins a POST over HTTP/2. Nothing is sent unless the reply is awaited, and a server may hold the
    /// reply's head back until it has some of the body.
    pub fn open(
        &self,
        url: &Url,
        headers: HeaderMap,
    ) -> (PipeSender, impl Future<Output = Result<Replies, NoReply>> + Send + use<>) {
        let (sender, pipe) = Pipe::open();
        let mut request = http::Request::new(Either::Right(pipe));
        (*request.method_mut(), *request.uri_mut()) = (Method::POST, url.uri.clone());
        *request.headers_mut() = self.credentials(url);
        request.headers_mut().extend(headers);
        let reply = self.pool.request(request);
        (sender, async {
            let reply = reply.await.map_err(|error| failed(&error))?;
            Ok(reply.map(|body| body.map_err(|error| failed(&error)).boxed()))
        })
    }
}
