//! A provider's key, given outright or fetched when it is first needed.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Clone)]
pub enum Key {
    /// Sent in the header that the API has for keys.
    Api(String),
    /// Sent as `Authorization: Bearer`, whatever the API.
    Bearer(String),
    /// Sent like [`Self::Api`].
    Fetched(Arc<KeySource>),
}

type Fetching = Pin<Box<dyn Future<Output = Result<String, String>> + Send>>;

pub struct KeySource {
    fetch: Box<dyn Fn() -> Fetching + Send + Sync>,
    latest: Mutex<Option<String>>,
    /// Held during a fetch, so that requests side by side cause only one.
    turn: tokio::sync::Mutex<()>,
}

impl Key {
    /// `fetch` gives the key, or says why it cannot.
    pub fn fetched_by(fetch: impl Fn() -> Fetching + Send + Sync + 'static) -> Self {
        let (latest, turn) = Default::default();
        Self::Fetched(Arc::new(KeySource { fetch: Box::new(fetch), latest, turn }))
    }

    /// `None` while it has not been fetched.
    pub fn secret(&self) -> Option<String> {
        match self {
            Self::Api(secret) | Self::Bearer(secret) => Some(secret.trim().to_owned()),
            Self::Fetched(source) => source.latest.lock().clone(),
        }
    }

    pub(crate) async fn obtain(&self) -> Result<String, String> {
        let Self::Fetched(source) = self else { return Ok(self.secret().unwrap_or_default()) };
        let _turn = source.turn.lock().await;
        if let Some(secret) = self.secret() {
            return Ok(secret);
        }
        let secret = (source.fetch)().await?;
        Ok(source.latest.lock().insert(secret).clone())
    }

    /// Has a fetched key fetched again, as it may have expired. Returns whether it was one.
    pub(crate) fn expire(&self) -> bool {
        matches!(self, Self::Fetched(source) if source.latest.lock().take().is_some())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Key(..)")
    }
}
