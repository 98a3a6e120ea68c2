//! HTTPS under a certificate authority that is made for one server.

use std::io;
use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::NamedTempFile;

pub(super) struct Tls {
    config: Arc<ServerConfig>,
    authority: NamedTempFile,
    handshake_delay: Duration,
}

impl Tls {
    pub(super) fn new(handshake_delay: Duration) -> Result<Self, Box<dyn std::error::Error>> {
        let mut about_issuer = CertificateParams::default();
        about_issuer.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        about_issuer.distinguished_name.push(DnType::CommonName, "Test authority");
        let issuer = CertifiedIssuer::self_signed(about_issuer, KeyPair::generate()?)?;
        let authority = NamedTempFile::new()?;
        std::fs::write(&authority, issuer.pem())?;

        let key = KeyPair::generate()?;
        let names = ["127.0.0.1", "::ffff:127.0.0.1", "model.invalid"].map(str::to_owned);
        let certificate = CertificateParams::new(names)?.signed_by(&key, &issuer)?;
        #[allow(deprecated, reason = "lathe itself uses ring")]
        let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        let config = Arc::new(config.with_single_cert(vec![certificate.into()], key.into())?);
        Ok(Self { config, authority, handshake_delay })
    }

    pub(super) fn authority(&self) -> &Path {
        self.authority.path()
    }

    pub(super) fn accept(&self, socket: TcpStream) -> io::Result<StreamOwned<ServerConnection, TcpStream>> {
        std::thread::sleep(self.handshake_delay);
        Ok(StreamOwned::new(ServerConnection::new(self.config.clone()).map_err(io::Error::other)?, socket))
    }
}
