//! What happens to every request on its way to a handler and back.

use std::sync::Arc;

use http::{HeaderMap, HeaderValue, StatusCode, header::WWW_AUTHENTICATE};

use super::{Handler, Rejection, Request, Response, config::Policy, cors::Cors, reply};
use crate::{auth::ServerAuth, headers};

pub(super) struct Route {
    pub(super) handler: Arc<dyn Handler>,
    pub(super) auth: Option<ServerAuth>,
    pub(super) policy: Arc<Policy>,
}

impl Route {
    pub(super) async fn serve(&self, mut request: Request) -> Response {
        let mut response = match self.answer(&mut request).await {
            Ok(response) => response,
            Err(rejection) => self.handler.reject(&request.head, rejection),
        };
        if let Some(auth) = self.auth.as_ref().filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static(auth.challenge()));
        }
        if let Some(cors) = &self.policy.cors {
            cors.permit(&request.head, response.headers_mut());
        }
        response.headers_mut().extend(self.policy.response_headers.clone());
        request.finish();
        response
    }

    async fn answer(&self, request: &mut Request) -> Result<Response, Rejection> {
        if self.policy.cors.is_some() && Cors::is_preflight(&request.head) {
            return Ok(reply(StatusCode::NO_CONTENT, "text/plain", ""));
        }
        if let Some(auth) = &self.auth {
            let with_params =
                (!self.policy.auth_params.is_empty()).then(|| self.headers_with_params(request));
            let identity = auth.check(with_params.as_ref().unwrap_or(&request.head.headers)).await;
            request.identity = identity.ok_or_else(unauthorized)?;
            request.terms.auth = Some((auth.clone(), with_params));
        }
        self.handler.handle(request).await
    }

    fn headers_with_params(&self, request: &Request) -> HeaderMap {
        let mut all = request.head.headers.clone();
        let query = form_urlencoded::parse(request.head.uri.query().unwrap_or_default().as_bytes());
        let named = query.filter(|(name, _)| self.policy.auth_params.iter().any(|param| param == name));
        for (name, value) in named.filter_map(|(name, value)| headers::header(&name, &value).ok()) {
            all.insert(name, value);
        }
        all
    }
}

pub(super) fn unauthorized() -> Rejection {
    Rejection::new(StatusCode::UNAUTHORIZED, "missing or wrong credentials")
}
