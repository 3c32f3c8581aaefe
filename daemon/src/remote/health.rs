//! Deadlines for one server, and what is said when it fails. After one failure it is left alone.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use rbuild_protocol::{Environment, Server};
use tokio::sync::{Semaphore, watch};

use super::access::split_credentials;

const PATIENCE: Duration = Duration::from_secs(3);
/// A transfer has this much more time for each byte, which is a megabyte in two seconds.
const TIME_FOR_A_BYTE: Duration = Duration::from_micros(2);
/// For a server that has made a build wait, so that the next builds do not.
const REST: Duration = Duration::from_secs(60);
const REQUESTS_AT_ONCE: u32 = 96;
/// So many bytes count as one more request, or large transfers would share the line until all were late.
const BYTES_IN_A_REQUEST: u64 = 256 << 10;
/// A server that needs this long for every look-up is given up after `SLOW_SPELL`.
const SLOW_ANSWER: Duration = Duration::from_secs(1);
const SLOW_SPELL: Duration = Duration::from_secs(5);
const TOO_SLOW: &str = "it takes too long to answer";

/// A server that is full, or takes no writes from this user, can still be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Reading,
    Writing,
}

#[derive(Clone, Copy)]
struct Outage {
    since: Instant,
    of: Use,
    was_slow: bool,
}

pub struct Health {
    role: &'static str,
    /// With no user, password or query.
    address: String,
    secrets: Vec<String>,
    outage: watch::Sender<Option<Outage>>,
    /// The first complaint since the build began, and whether the user has had it.
    complaint: Mutex<Option<(String, bool)>>,
    requests: Semaphore,
    last_answer: Mutex<Instant>,
    slow_since: Mutex<Option<Instant>>,
}

impl Health {
    pub fn new(role: &'static str, server: &Server, access: &Environment) -> Self {
        let (url, headers) =
            split_credentials(server).map_or((None, Vec::new()), |(url, headers)| (Some(url), headers));
        let is_secret = |name: &str| {
            ["KEY", "SECRET", "TOKEN", "PROXY"].iter().any(|word| name.to_uppercase().contains(word))
        };
        let variables = access
            .0
            .iter()
            .filter(|(name, _)| is_secret(&name.to_string()))
            .map(|(_, value)| value.to_string());
        let values = headers
            .into_iter()
            .map(|(_, value)| value)
            .chain(variables)
            .chain(url.as_ref().and_then(|url| Some(url.query()?.to_owned())));
        let secrets = values.flat_map(|value| {
            Vec::from_iter(value.split([' ', '&']).filter(|part| part.len() > 3).map(str::to_owned))
        });
        Self {
            role,
            secrets: secrets.collect(),
            address: url.map(|url| url[..url::Position::AfterPath].to_owned()).unwrap_or_default(),
            outage: watch::Sender::new(None),
            complaint: Mutex::default(),
            requests: Semaphore::new(REQUESTS_AT_ONCE as usize),
            last_answer: Mutex::new(Instant::now()),
            slow_since: Mutex::default(),
        }
    }

    /// `is_one_of_many` for `rbuild cc`, where each compile is a build.
    pub fn renew(&self, is_one_of_many: bool) {
        self.outage.send_modify(|outage| {
            outage.take_if(|outage| outage.since.elapsed() > REST || !outage.was_slow && !is_one_of_many);
        });
        if self.outage.borrow().is_none() && !is_one_of_many {
            *self.slow_since.lock() = None;
            self.complaint.lock().take_if(|(_, is_told)| *is_told);
        }
    }

    fn bars(outage: &Option<Outage>, purpose: Use) -> bool {
        outage.is_some_and(|outage| outage.of == Use::Reading || purpose == Use::Writing)
    }

    pub fn is_down(&self, purpose: Use) -> bool {
        Self::bars(&self.outage.borrow(), purpose)
    }

    /// A server can echo what it was sent.
    pub fn complain(&self, text: &str) {
        let text = self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        let line = text.split(['\n', '\r', '<']).next().unwrap_or_default().trim_end_matches([' ', ':']);
        self.complaint.lock().get_or_insert((line.chars().take(300).collect(), false));
    }

    pub fn give_up(&self, of: Use, was_slow: bool, reason: &str) {
        if !self.is_down(of) {
            self.complain(&format!(
                "{}: {reason}",
                if of == Use::Writing { "takes no uploads" } else { "is not used" }
            ));
            self.outage.send_replace(Some(Outage { since: Instant::now(), of, was_slow }));
        }
    }

    /// The address, and the warning.
    pub fn take_warning(&self) -> Option<(String, String)> {
        let mut complaint = self.complaint.lock();
        let (text, is_told) = complaint.as_mut().filter(|(_, is_told)| !is_told)?;
        *is_told = true;
        Some((self.address.clone(), format!("the {} at {} {text}", self.role, self.address)))
    }

    /// None if the work fails, or other work with this server does meanwhile.
    pub async fn unless_down<T>(&self, purpose: Use, work: impl Future<Output = Result<T>>) -> Option<T> {
        let mut outage = self.outage.subscribe();
        let result = tokio::select! {
            biased;
            _ = outage.wait_for(|outage| Self::bars(outage, purpose)) => return None,
            result = work => result,
        };
        let give_up = |error: anyhow::Error| {
            let reason = error
                .root_cause()
                .downcast_ref()
                .map_or_else(|| error.root_cause().to_string(), super::grpc::describe);
            self.give_up(purpose, reason == TOO_SLOW, &reason)
        };
        result.map_err(give_up).ok()
    }

    /// The same, with a deadline for moving so many bytes.
    pub async fn request<T>(
        &self,
        purpose: Use,
        bytes: u64,
        work: impl Future<Output = Result<T>>,
    ) -> Option<T> {
        let timed = async {
            let _turn = self
                .requests
                .acquire_many((1 + bytes / BYTES_IN_A_REQUEST).min((REQUESTS_AT_ONCE / 2).into()) as u32)
                .await?;
            let (start, mut work) = (Instant::now(), std::pin::pin!(work));
            let deadline = || {
                start.max(*self.last_answer.lock())
                    + PATIENCE
                    + TIME_FOR_A_BYTE * bytes.try_into().unwrap_or(u32::MAX)
            };
            let answer = loop {
                match tokio::time::timeout_at(deadline().into(), &mut work).await {
                    Ok(answer) => break answer,
                    Err(_) => ensure!(Instant::now() < deadline(), TOO_SLOW),
                }
            };
            *self.last_answer.lock() = Instant::now();
            if bytes == 0 {
                let mut slow_since = self.slow_since.lock();
                *slow_since = (start.elapsed() > SLOW_ANSWER).then(|| slow_since.unwrap_or(start));
                ensure!(slow_since.take_if(|since| since.elapsed() > SLOW_SPELL).is_none(), TOO_SLOW);
            }
            answer
        };
        self.unless_down(purpose, timed).await
    }
}
