//! `lathe doctor`: where lathe keeps its files, and how well commands are confined.

use lathe_shell::Shell;

use crate::setup::Setup;

pub fn report(setup: &Setup) -> anyhow::Result<String> {
    let (shell, _events) = Shell::new(setup.shell_settings()?);
    Ok(format!(
        "lathe {}\nConfig: {}\nData: {}\nSandbox: {}\n",
        env!("CARGO_PKG_VERSION"),
        setup.folders.config.display(),
        setup.folders.data.display(),
        shell.sandbox_status(),
    ))
}
