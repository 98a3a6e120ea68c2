//! Text that is piped into `lathe -p`.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, ensure};

/// More than any model's window holds.
const MOST_BYTES: u64 = 10 << 20;
const PATIENCE: Duration = Duration::from_secs(2);

/// Like `cat`, waits for the end of the pipe, so that a slow producer is never dropped.
pub async fn piped() -> anyhow::Result<Option<String>> {
    if io::stdin().is_terminal() {
        return Ok(None);
    }
    let mut reading = tokio::task::spawn_blocking(|| {
        let mut bytes = Vec::new();
        io::stdin().take(MOST_BYTES + 1).read_to_end(&mut bytes).map(|_| bytes)
    });
    let read = match tokio::time::timeout(PATIENCE, &mut reading).await {
        Ok(read) => read,
        Err(_) => {
            super::remark("lathe: waiting for the end of stdin. If nothing is piped in, add </dev/null.");
            reading.await
        }
    };
    let bytes = read?.context("Cannot read stdin")?;
    ensure!(
        bytes.len() as u64 <= MOST_BYTES,
        "stdin is larger than 10 MiB. Save it to a file and name that in the prompt"
    );
    let (text, _, has_stray_bytes) = encoding_rs::UTF_8.decode(&bytes);
    // Either alone is usual in text: a log in another encoding, or the output of `find -print0`.
    ensure!(
        !(has_stray_bytes && text.contains('\0')),
        "stdin is binary data, not text. To attach an image or a PDF, name it in the prompt, as in @shot.png"
    );
    Ok(Some(text.trim_end().to_owned()).filter(|text| !text.is_empty()))
}
