//! Other programs that the user calls on: their editor and the desktop's clipboard.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

const CLIPBOARD_PATIENCE: Duration = Duration::from_secs(5);

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).kill_on_drop(true);
    command
}

/// Runs `editor`, which gets the terminal.
pub async fn edit_file(editor: &str, path: &Path) -> io::Result<()> {
    let status = shell(&format!("{editor} \"$1\"")).arg("sh").arg(path).status().await?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("`{editor}` ended with {status}"))) }
}

/// `text` as the user leaves it in `editor`.
pub async fn edit_text(editor: &str, text: &str) -> io::Result<String> {
    let mut file = tempfile::Builder::new().prefix("lathe-prompt-").suffix(".md").tempfile()?;
    file.write_all(text.as_bytes())?;
    edit_file(editor, file.path()).await?;
    let text = String::from_utf8_lossy(&std::fs::read(file.path())?).replace("\r\n", "\n");
    Ok(text.trim_start_matches('\u{feff}').trim_end().to_owned())
}

/// Asks the terminal to copy `text`. This works over SSH too, but not in every terminal.
pub fn copy_sequence(text: &str) -> String {
    format!("\x1b]52;c;{}\x07", STANDARD.encode(text))
}

/// Whether the desktop's clipboard took `text`.
pub async fn copy(script: Option<&str>, text: &str) -> bool {
    let copy = async {
        let mut child =
            shell(script?).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()?;
        child.stdin.take()?.write_all(text.as_bytes()).await.ok()?;
        child.wait().await.ok()
    };
    tokio::time::timeout(CLIPBOARD_PATIENCE, copy).await.ok().flatten().is_some_and(|status| status.success())
}

pub async fn clipboard_image(script: &str) -> Option<Vec<u8>> {
    let output = tokio::time::timeout(CLIPBOARD_PATIENCE, shell(script).stdin(Stdio::null()).output())
        .await
        .ok()?
        .ok()?;
    (output.status.success() && !output.stdout.is_empty()).then_some(output.stdout)
}
