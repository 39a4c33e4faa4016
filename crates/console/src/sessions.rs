//! Who has signed in to this node's console. A restart signs everyone out.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use hyper::header::COOKIE;
use parking_lot::Mutex;
use server::Credential;

const IDLE_LIFE: Duration = Duration::from_secs(12 * 3600);
/// Past this, the user with most sessions loses the one that has been idle longest.
const MAX_SESSIONS: usize = 10_000;

pub struct Sessions {
    /// Browsers share cookies among a host's ports, so it has the port in it.
    cookie_name: String,
    attributes: &'static str,
    by_token: Mutex<HashMap<String, Session>>,
}

struct Session {
    user: Vec<u8>,
    credential: Credential,
    used_at: Instant,
}

impl Sessions {
    pub fn new(port: u16, has_tls: bool) -> Self {
        let attributes = match has_tls {
            true => "Path=/; HttpOnly; SameSite=Lax; Secure",
            false => "Path=/; HttpOnly; SameSite=Lax",
        };
        Self { cookie_name: format!("raftmq-{port}"), attributes, by_token: Mutex::default() }
    }

    pub fn token<'h>(&self, headers: &'h HeaderMap) -> Option<&'h str> {
        let lines = headers
            .get_all(COOKIE)
            .into_iter()
            .flat_map(|line| line.as_bytes().split(|it| *it == b';'));
        let mut cookies =
            lines.filter_map(|cookie| str::from_utf8(cookie).ok()?.trim().split_once('='));
        cookies.find(|(name, _)| *name == self.cookie_name).map(|(_, token)| token)
    }

    pub fn resume(&self, token: &str) -> Option<Credential> {
        let mut sessions = self.by_token.lock();
        let session = sessions.get_mut(token).filter(|it| it.used_at.elapsed() < IDLE_LIFE)?;
        session.used_at = Instant::now();
        Some(session.credential.clone())
    }

    /// Returns the value for `Set-Cookie`.
    pub fn begin(&self, user: &[u8], credential: Credential) -> io::Result<String> {
        let mut random = [0; 32];
        tls::fill_randomly(&mut random)?;
        let token: String = random.iter().map(|byte| format!("{byte:02x}")).collect();
        let mut sessions = self.by_token.lock();
        sessions.retain(|_, session| session.used_at.elapsed() < IDLE_LIFE);
        if sessions.len() >= MAX_SESSIONS {
            let mut counts = HashMap::<&[u8], usize>::new();
            sessions.values().for_each(|it| *counts.entry(&it.user).or_default() += 1);
            let first =
                sessions.iter().max_by_key(|(_, it)| (counts[&*it.user], it.used_at.elapsed()));
            first.map(|(token, _)| token.clone()).map(|token| sessions.remove(&token));
        }
        sessions.insert(
            token.clone(),
            Session { user: user.to_vec(), credential, used_at: Instant::now() },
        );
        Ok(format!("{}={token}; {}", self.cookie_name, self.attributes))
    }

    /// Returns the value for `Set-Cookie`.
    pub fn end(&self, token: &str) -> String {
        self.by_token.lock().remove(token);
        format!("{}=; Max-Age=0; {}", self.cookie_name, self.attributes)
    }
}
