//! Asks a model for a reply, again and again if that may help.

use std::sync::Arc;
use std::time::{Duration, Instant};

use lathe_protocol::{Message, Reply, Stop, words};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use crate::echo::EchoFilter;
use crate::failure::Retry;
use crate::http::Connections;
use crate::request::Listener;
use crate::{Decoder, ErrorKind, Failure, Model, ModelError, Progress, Provider, Request};

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);
/// A provider that asks for a longer wait is reported, so that the user or a fallback model can go on.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
/// A model on a CPU can take hours to read a long prompt, and a retry would only start it over.
const LOCAL_FIRST_TOKEN: Duration = Duration::from_secs(6 * 3600);
const BRIEF_ATTEMPTS: u32 = 3;
const LISTING_TIMEOUT: Duration = Duration::from_secs(15);
const LISTING_LIMIT: usize = 32 << 20;

/// How long to wait and how often to try.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Patience {
    /// Including the first.
    pub attempts: u32,
    /// It doubles with each failure.
    pub first_delay: Duration,
    /// The longest gap within a reply. Pings do not end a gap.
    pub idle_timeout: Duration,
    /// The longest wait for a reply's first content from a server on another machine.
    pub first_token_timeout: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            attempts: 8,
            first_delay: Duration::from_millis(500),
            idle_timeout: Duration::from_secs(300),
            first_token_timeout: Duration::from_secs(900),
        }
    }
}

impl Patience {
    /// How long to wait after the failure of attempt number `attempt`, or `None` to give up.
    fn delay(&self, failure: &Failure, attempt: u32) -> Option<Duration> {
        let attempts = match failure.retry {
            Retry::Never => 1,
            Retry::Briefly => self.attempts.min(BRIEF_ATTEMPTS),
            Retry::Patiently => self.attempts,
        };
        let backoff = self.first_delay.saturating_mul(2_u32.saturating_pow(attempt - 1)).min(LONGEST_BACKOFF);
        let jittered = backoff.mul_f64(1.0 - fastrand::f64() / 4.0);
        let delay = failure.wait.filter(|wait| !wait.is_zero()).unwrap_or(jittered);
        (attempt < attempts && delay <= LONGEST_WAIT).then_some(delay)
    }
}

/// Its clones share their connections.
#[derive(Clone)]
pub struct Client {
    patience: Patience,
    connections: Arc<Connections>,
}

impl Client {
    pub fn new(patience: Patience) -> Self {
        Self { patience, connections: Arc::default() }
    }

    /// Streams one reply, telling `on` of its progress. Dropping the future cancels the request.
    pub async fn reply(
        &self,
        model: &Model,
        request: &Request<'_>,
        on: &mut (dyn FnMut(Progress<'_>) + Send),
    ) -> Result<Reply, ModelError> {
        let mut shown = EchoFilter::new(on);
        let mut attempt = 1;
        loop {
            let outcome = self.attempt(model, request, &mut |progress| shown.pass(progress)).await;
            let mut failure = match outcome.and_then(|reply| self.unless_empty(reply, request, attempt)) {
                Ok(reply) => {
                    shown.finish();
                    return Ok(reply);
                }
                Err(failure) => failure,
            };
            let Some(delay) = self.patience.delay(&failure, attempt) else {
                if let Some(wait) = failure.wait.filter(|wait| *wait > LONGEST_WAIT) {
                    failure.message = format!("it asks for a wait of {}: {}", spelled(wait), failure.message);
                }
                return Err(ModelError::new(&failure, &model.provider, &model.name(), attempt));
            };
            shown.pass(Progress::Retrying { reason: failure.describe(&model.provider), attempt, delay });
            sleep(delay).await;
            attempt += 1;
        }
    }

    /// The ids of the models that the provider serves.
    pub async fn list_models(&self, provider: &Provider) -> Result<Vec<String>, ModelError> {
        let fetch = async {
            let url = provider.listing_url().map_err(Failure::invalid)?;
            let body = self.connections.send(provider, url, None).await?.read_up_to(LISTING_LIMIT).await?;
            let listing = serde_json::from_slice(&body);
            listing
                .map(|listing| ids_in(&listing))
                .map_err(|_| Failure::invalid("its list of models is not JSON"))
        };
        let listed = within(LISTING_TIMEOUT, Instant::now(), fetch).await;
        listed.map_err(|mut failure| {
            // A 404 that mentions models is about this address, not about one of them.
            if failure.kind == ErrorKind::UnknownModel {
                failure.kind = ErrorKind::Invalid;
            }
            ModelError::new(&failure, provider, &provider.name, 1)
        })
    }

    async fn attempt(
        &self,
        model: &Model,
        request: &Request<'_>,
        on: Listener<'_>,
    ) -> Result<Reply, Failure> {
        let provider = &model.provider;
        let url = provider.reply_url(&model.id).map_err(Failure::invalid)?;
        let json = request.encode(model).map_err(|error| Failure::invalid(error.to_string()))?;
        let mut limit = self.patience.first_token_timeout;
        if provider.is_local() {
            limit = limit.max(LOCAL_FIRST_TOKEN);
        }
        let mut since = Instant::now();
        let mut body = within(limit, since, self.connections.send(provider, url, Some(json))).await?;
        let mut decoder = Decoder::new(provider.api, request.messages, on);
        while let Some(chunk) = within(limit, since, body.next()).await? {
            let before = decoder.received();
            decoder.feed(chunk.as_ref())?;
            if decoder.has_ended() {
                body.release();
                break;
            }
            if decoder.received() > before {
                (limit, since) = (self.patience.idle_timeout, Instant::now());
            }
        }
        decoder.finish(model.name())
    }

    /// An empty reply is usually a glitch. If it persists after tool results, the model has nothing to add.
    fn unless_empty(&self, reply: Reply, request: &Request<'_>, attempt: u32) -> Result<Reply, Failure> {
        if reply.stop != Stop::Finished || reply.calls().next().is_some() || !reply.text().trim().is_empty() {
            return Ok(reply);
        }
        let failure = Failure::botched("the model's reply was empty");
        let follows_results = matches!(request.messages.last(), Some(Message::Result(_)));
        if follows_results && self.patience.delay(&failure, attempt).is_none() {
            Ok(reply)
        } else {
            Err(failure)
        }
    }
}

async fn within<T>(
    limit: Duration,
    since: Instant,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let stalled = || Failure::passing(format!("the server stalled: nothing came for {}", spelled(limit)));
    // Checked first, since a flood of pings would never let the timer fire.
    let left = limit.checked_sub(since.elapsed()).ok_or_else(stalled)?;
    timeout(left, work).await.map_err(|_| stalled())?
}

fn spelled(time: Duration) -> String {
    words::duration(time.as_millis().try_into().unwrap_or(u64::MAX))
}

fn ids_in(listing: &Value) -> Vec<String> {
    let models = listing["data"].as_array().or(listing["models"].as_array()).into_iter().flatten();
    let can_reply = |model: &&Value| {
        let methods = model["supportedGenerationMethods"].as_array();
        methods.is_none_or(|methods| methods.iter().any(|method| method == "generateContent"))
    };
    let id = |model: &Value| {
        let google_name = model["name"].as_str().map(|name| name.trim_start_matches("models/"));
        model["id"].as_str().or(google_name).map(str::to_owned)
    };
    models.filter(can_reply).filter_map(id).collect()
}
