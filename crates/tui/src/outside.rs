//! Other programs that the user calls on: their editor and the desktop's clipboard.

use std::io::{self, Write};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::{MOST_IMAGE_BYTES, MOST_TEXT_BYTES};

const CLIPBOARD_PATIENCE: Duration = Duration::from_secs(5);
const PNG_SIGNATURE: &[u8] = b"\x89PNG";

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
    if file.path().metadata()?.len() > MOST_TEXT_BYTES as u64 {
        let (_, path) = file.keep()?;
        return Err(io::Error::other(format!("the draft is over 10 MiB, so it stays in {}", path.display())));
    }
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
        // xclip stays behind to serve the text. In lathe's group it would freeze at Ctrl+Z and end with the window.
        let mut command = shell(script?);
        let mut child = command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .ok()?;
        child.stdin.take()?.write_all(text.as_bytes()).await.ok()?;
        child.wait().await.ok()
    };
    tokio::time::timeout(CLIPBOARD_PATIENCE, copy).await.ok().flatten().is_some_and(|status| status.success())
}

pub async fn clipboard_image(script: &str) -> Option<Vec<u8>> {
    let paste = async {
        let mut child =
            shell(script).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
        let mut image = Vec::new();
        child.stdout.take()?.take(MOST_IMAGE_BYTES as u64 + 1).read_to_end(&mut image).await.ok()?;
        // xclip hands out the text that it holds whatever type is asked for.
        (image.len() <= MOST_IMAGE_BYTES && image.starts_with(PNG_SIGNATURE)).then_some(image)
    };
    tokio::time::timeout(CLIPBOARD_PATIENCE, paste).await.ok()?
}
