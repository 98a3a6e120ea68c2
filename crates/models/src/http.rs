//! Sends a request with a provider's headers, over connections that are made on first use and then kept.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response, Url, redirect};
use tokio::sync::OnceCell;

use crate::failure::root_cause;
use crate::provider::is_loopback;
use crate::{Api, ErrorKind, Failure, Key, Provider};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const ERROR_BODY_LIMIT: usize = 64 << 10;

/// A client for each of: plain or TLS, to this machine or another.
#[derive(Default)]
pub(crate) struct Connections([[OnceCell<reqwest::Client>; 2]; 2]);

impl Connections {
    /// Posts `body`, or gets the address if there is none. Any status but success is a failure.
    pub(crate) async fn send(
        &self,
        provider: &Provider,
        url: Url,
        body: Option<Vec<u8>>,
    ) -> Result<Body, Failure> {
        let client = self.client(url.scheme() == "https", is_loopback(&url)).await?;
        let mut request =
            client.request(if body.is_some() { Method::POST } else { Method::GET }, url.clone());
        if let Some(body) = body {
            request = request.header(CONTENT_TYPE, "application/json").body(body);
        }
        let response =
            request.headers(headers(provider).await?).send().await.map_err(|error| broken(&error, &url))?;
        let (status, mut body) = (response.status(), Body(response));
        if status.is_success() {
            return Ok(body);
        }
        let text = body.read_up_to(ERROR_BODY_LIMIT).await.unwrap_or_default();
        Err(Failure::of_response(status.as_u16(), body.0.headers(), &String::from_utf8_lossy(&text)))
    }

    async fn client(&self, secure: bool, local: bool) -> Result<&reqwest::Client, Failure> {
        let build = async || {
            let built = if secure {
                // Reading the system's certificates takes long enough to be felt in the terminal.
                let task = tokio::task::spawn_blocking(move || build_client(secure, local));
                task.await.map_err(|error| Failure::invalid(error.to_string()))?
            } else {
                build_client(secure, local)
            };
            built.map_err(|error| {
                Failure::invalid(format!("could not load the system's certificates: {}", root_cause(&error)))
            })
        };
        self.0[usize::from(secure)][usize::from(local)].get_or_try_init(build).await
    }
}

fn build_client(secure: bool, local: bool) -> reqwest::Result<reqwest::Client> {
    http_client(secure, local).build()
}

/// A client that follows no redirect. Building a `secure` one blocks, and a `local` one avoids the proxy.
pub fn http_client(secure: bool, local: bool) -> reqwest::ClientBuilder {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc is a far larger C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("lathe/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        // A redirect would carry the key and the conversation to a host that the user never named.
        .redirect(redirect::Policy::none());
    if !secure {
        builder = builder.tls_certs_only([]);
    }
    if local {
        builder = builder.no_proxy();
    }
    builder
}

async fn headers(provider: &Provider) -> Result<HeaderMap, Failure> {
    let mut headers = HeaderMap::new();
    if provider.api == Api::Anthropic {
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = &provider.key {
        let secret = key.obtain().await.map_err(|why| Failure::lasting(ErrorKind::Auth, why))?;
        let (name, value) = match (key, provider.api) {
            (Key::Api(_) | Key::Fetched(_), Api::Anthropic) => ("x-api-key", secret),
            (Key::Api(_) | Key::Fetched(_), Api::Gemini) => ("x-goog-api-key", secret),
            _ => ("authorization", format!("Bearer {secret}")),
        };
        let unusable =
            || Failure::lasting(ErrorKind::Auth, "it holds a line break or another control character");
        headers.insert(name, sensitive(&value).ok_or_else(unusable)?);
    }
    for (name, value) in &provider.headers {
        let header = HeaderName::try_from(name).ok().zip(sensitive(value));
        let (name, value) =
            header.ok_or_else(|| Failure::invalid(format!("the header {name:?} is not valid")))?;
        headers.insert(name, value);
    }
    Ok(headers)
}

fn sensitive(value: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// Names only the host and port, since the rest of an address can hold a secret.
fn broken(error: &reqwest::Error, url: &Url) -> Failure {
    Failure::of_transport(error, &url.origin().ascii_serialization(), is_loopback(url))
}

pub(crate) struct Body(Response);

impl Body {
    pub(crate) async fn next(&mut self) -> Result<Option<impl AsRef<[u8]> + use<>>, Failure> {
        self.0.chunk().await.map_err(|error| broken(&error, self.0.url()))
    }

    pub(crate) async fn read_up_to(&mut self, limit: usize) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while bytes.len() < limit
            && let Some(chunk) = self.next().await?
        {
            bytes.extend_from_slice(chunk.as_ref());
        }
        Ok(bytes)
    }

    /// Reads to the end in the background, which frees the connection for another request.
    pub(crate) fn release(mut self) {
        tokio::spawn(async move {
            tokio::time::timeout(Duration::from_secs(2), self.read_up_to(ERROR_BODY_LIMIT)).await
        });
    }
}
