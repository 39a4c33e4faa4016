//! Finds out who asks and for what, and turns the answer into a response.

use std::net::SocketAddr;

use bytes::Bytes;
use commands::acl::DEFAULT_USER;
use commands::printable;
use http_body_util::Full;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};
use maud::Markup;
use server::{CallError, Running};

use crate::history::History;
use crate::pages::layout::{self, Frame};
use crate::remote::wire::Request;
use crate::remote::{Censuses, OtherShards};
use crate::sessions::Sessions;
use crate::show::show;
use crate::view::url::Params;
use crate::visit::{Problem, Result, Visit};
use crate::{origin, pages};

pub type Response = hyper::Response<Full<Bytes>>;

const ASSETS: [(&str, &str, &str); 3] = [
    ("/console.css", "text/css", include_str!("../assets/console.css")),
    ("/console.js", "text/javascript", include_str!("../assets/console.js")),
    ("/icon.svg", "image/svg+xml", include_str!("../assets/icon.svg")),
];

pub struct App {
    pub server: Running,
    pub history: History,
    pub sessions: Sessions,
    pub censuses: Censuses,
}

pub async fn answer(app: Option<&App>, head: &Parts, body: Bytes, peer: SocketAddr) -> Response {
    if let Some((_, kind, text)) = ASSETS.iter().find(|(path, ..)| *path == head.uri.path()) {
        return respond(StatusCode::OK, kind, *text);
    }
    let Some(app) = app else {
        let advice =
            "It may be replaying its log, or waiting for the other nodes. This page will follow.";
        return refusal(Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "This node is starting",
            advice,
        ));
    };
    app.answer(head, body, peer).await.unwrap_or_else(refusal)
}

/// For someone who has not been let in.
pub fn refusal(problem: Problem) -> Response {
    let is_passing = problem.status == StatusCode::SERVICE_UNAVAILABLE;
    html(problem.status, layout::page(None, pages::problem(&problem), is_passing))
}

impl App {
    async fn answer(&self, head: &Parts, body: Bytes, peer: SocketAddr) -> Result<Response> {
        let form = Params::parse(&body);
        let Parts { method, uri, headers, .. } = head;
        let is_post = match *method {
            Method::GET | Method::HEAD => false,
            Method::POST if origin::is_cross_origin(headers) => {
                return Err(forbidden(
                    "Another site has sent this",
                    "Nothing was changed. Use the console's own pages.",
                ));
            }
            Method::POST => true,
            _ => {
                return Err(Problem::new(
                    StatusCode::METHOD_NOT_ALLOWED,
                    "The console takes GET and POST",
                    "",
                ));
            }
        };
        let by_default = self.server.default_credential();
        if by_default.is_some() && origin::may_be_rebound(headers) {
            return Err(needs_address());
        }
        let (query, token) = (
            Params::parse(uri.query().unwrap_or_default().as_bytes()),
            self.sessions.token(headers),
        );
        let sign_in = |status, next: &str, problem| {
            html(
                status,
                layout::page(
                    None,
                    pages::sign_in(next, &form.text("user"), by_default.is_some(), problem),
                    false,
                ),
            )
        };
        let next = Some(query.text("next")).filter(|next| is_own_path(next)).unwrap_or("/".into());
        match (uri.path(), is_post) {
            ("/sign-in", false) => return Ok(sign_in(StatusCode::OK, &next, None)),
            ("/sign-in", true) => {
                return Ok(match self.sign_in(head, &form, peer).await {
                    Ok(cookie) => redirect(&next, &cookie),
                    Err(problem) => sign_in(problem.status, &next, Some(problem)),
                });
            }
            ("/sign-out", true) => {
                return Ok(redirect(&next, &self.sessions.end(token.unwrap_or_default())));
            }
            _ => {}
        }
        let credential = token.map_or(by_default.clone(), |token| self.sessions.resume(token));
        let Some(user) = credential.and_then(|credential| self.server.act_as(&credential, peer))
        else {
            // A session that has ended stays so, even if its user is turned on again.
            let ended = token.map(|token| self.sessions.end(token));
            let problem = ended.map(|_| unauthorized("Your session has ended", "Sign in again."));
            let next = uri.path_and_query().filter(|_| !is_post).map_or("/", |it| it.as_str());
            return Ok(sign_in(StatusCode::UNAUTHORIZED, next, problem));
        };
        let (path, query) = (uri.path().into(), uri.query().unwrap_or_default().into());
        let request = Request { path, query, form: is_post.then_some(body) };
        let mut visit = Visit::new(self.server.node(), &self.history, user, &request, peer);
        visit.others = self
            .server
            .shard()
            .and_then(|shard| OtherShards::new(shard, &self.censuses, &visit.user.name, peer));
        let (status, page) = show(&visit, &request).await;
        let frame = Frame {
            user: &visit.user.name,
            has_session: token.is_some(),
            status: visit.node.status(),
            silent_shards: visit.silent_shards(),
        };
        Ok(html(status, layout::page(Some(frame), page, !is_post)))
    }

    /// Returns the session's cookie.
    async fn sign_in(&self, head: &Parts, form: &Params, peer: SocketAddr) -> Result<String> {
        let name = form
            .get("user")
            .map(<[u8]>::trim_ascii)
            .filter(|it| !it.is_empty())
            .unwrap_or(DEFAULT_USER);
        let credential =
            match self.server.sign_in(peer, name, form.get("password").unwrap_or_default()).await {
                Err(CallError::Refused(_)) => {
                    return Err(unauthorized(
                        "The user or the password is wrong",
                        "Or else the user is turned off.",
                    ));
                }
                other => other?,
            };
        if !credential.has_password && origin::may_be_rebound(&head.headers) {
            return Err(needs_address());
        }
        tracing::info!(user = %printable(name), %peer, "a user has signed in to the console");
        self.sessions.token(&head.headers).map(|earlier| self.sessions.end(earlier));
        Ok(self
            .sessions
            .begin(name, credential)
            .map_err(|it| cluster::Error::Failed(it.to_string()))?)
    }
}

/// Whether a browser that is sent there stays on this site.
fn is_own_path(path: &str) -> bool {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    is_plain && path.starts_with('/') && !path.starts_with("//")
}

fn needs_address() -> Problem {
    let advice = "Without one, the console answers only at localhost or an IP address, so that no other \
                  site can pose as it. Use one of those, or set a password.";
    forbidden("This name needs a password", advice)
}

fn forbidden(title: &str, advice: &str) -> Problem {
    Problem::new(StatusCode::FORBIDDEN, title, advice)
}

fn unauthorized(title: &str, advice: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, title, advice)
}

fn redirect(path: &str, cookie: &str) -> Response {
    let mut response = respond(StatusCode::SEE_OTHER, "text/plain", "");
    for (name, value) in [(header::LOCATION, path), (header::SET_COOKIE, cookie)] {
        response.headers_mut().extend(HeaderValue::from_str(value).map(|value| (name, value)));
    }
    response
}

fn html(status: StatusCode, page: Markup) -> Response {
    respond(status, "text/html; charset=utf-8", page.into_string())
}

fn respond(status: StatusCode, kind: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Full::new(body.into()));
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, origin::CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
