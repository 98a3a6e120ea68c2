//! A key that a command prints, such as a password manager's.

use std::process::Stdio;
use std::time::Duration;

use lathe_models::Key;
use lathe_protocol::words::headline;
use tokio::process::Command;

use super::Setup;

/// Long enough to unlock a password manager.
const TIME_LIMIT: Duration = Duration::from_secs(120);

impl Setup {
    /// The command runs only once the key is needed.
    pub(super) fn key_from(&self, script: &str) -> Key {
        let (script, workspace) = (script.to_owned(), self.workspace.clone());
        // In the project, a command such as `python -m keyring` would run the project's code.
        let folder = self.folders.home.clone().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into());
        Key::fetched_by(move || {
            let mut command = Command::new("sh");
            command.args(["-c", &script]).current_dir(&folder).stdin(Stdio::null()).kill_on_drop(true);
            let workspace = workspace.clone();
            Box::pin(async move {
                let key = first_line_of(command).await.map_err(|why| format!("its api_key_command {why}"))?;
                workspace.secrets().learn_key(&key);
                Ok(key)
            })
        })
    }
}

async fn first_line_of(mut command: Command) -> Result<String, String> {
    let ended =
        tokio::time::timeout(TIME_LIMIT, command.output()).await.map_err(|_| "did not end in time")?;
    let output = ended.map_err(|error| format!("could not start: {error}"))?;
    if !output.status.success() {
        let complaint = headline(&String::from_utf8_lossy(&output.stderr), 200);
        return Err(format!("failed ({}) {complaint}", output.status));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    Ok(text.trim().lines().next().ok_or("printed nothing")?.trim().to_owned())
}
