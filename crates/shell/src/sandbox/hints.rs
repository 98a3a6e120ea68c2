//! Tells the model that the sandbox may be why a command failed, and how to ask for more.
//!
//! The kernel does not say which accesses it refused, so files and the network go by the command's output.

use super::Level;
use super::policy::{Grant, Policy};

const LEAVE: &str = "run it again with `unsandboxed: true`, which asks the user";

const FILE_ERRORS: &[&str] = &[
    "read-only file system",
    "permission denied",
    "operation not permitted",
    "device or resource busy",
    "eacces",
    "erofs",
    "gpg failed to sign",
];

/// Node and others say this of any file that they cannot open.
const MISSING_FILE: &[&str] = &["enoent", "not found", "no such file"];

const NETWORK_ERRORS: &[&str] = &[
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "name or service not known",
    "nodename nor servname",
    "unknownhostexception",
    "dial tcp",
    "dns error",
    "eai_again",
    "enetunreach",
    "enotfound",
];

pub fn for_refusal(grant: &Grant) -> String {
    let (what, name) = match grant {
        Grant::Port(port) => (format!("port {port} of the host"), port.to_string()),
        Grant::Socket(path) => (format!("the socket {}", path.display()), path.display().to_string()),
        Grant::Dotenv => ("reading .env files".to_owned(), ".env".to_owned()),
    };
    format!(
        "The sandbox blocked {what}. If it is needed, run it again with `allow: [{name:?}]`, which asks the user"
    )
}

pub fn for_host(host: &str) -> String {
    format!("The sandbox blocked {host}: the user has not allowed that host")
}

pub fn for_output(output: &str, has_failed: bool, policy: &Policy, level: Level) -> Vec<String> {
    let output = output.to_lowercase();
    let with = |errors: &'static [&str]| {
        output.lines().filter(move |line| errors.iter().any(|error| line.contains(error)))
    };
    let names_env_file = |line: &&str| {
        let hidden = || policy.env_files.iter().filter_map(|file| file.file_name());
        let mut words = line.split(|c: char| !c.is_alphanumeric() && !"._-".contains(c));
        level != Level::Landlock
            && words.any(|word| hidden().any(|name| name.eq_ignore_ascii_case(word.trim_end_matches('.'))))
    };
    let about_env = with(FILE_ERRORS).chain(with(MISSING_FILE)).find(names_env_file);
    // One error can take several lines, of which only some name the file.
    let is_another = |line: &&str| !names_env_file(line) && (about_env.is_none() || line.contains('/'));
    let about_others: Vec<&str> = with(FILE_ERRORS).filter(is_another).collect();

    let mut hints = Vec::from_iter(about_env.map(|_| match policy.online {
        true => for_refusal(&Grant::Dotenv),
        // A search of the whole project is no reason to ask for them.
        false => "The sandbox hides .env files. The rest of the output is complete".to_owned(),
    }));
    // A command that only reads, and succeeds, is likely showing a text about errors.
    if !has_failed && !policy.online {
        return hints;
    }
    let all_name = |name: &str| about_others.iter().all(|line| line.contains(name));
    match (about_others.is_empty(), policy.project_is_writable) {
        (true, _) => {}
        (false, true) if all_name("could not write config file") => hints.push(
            "The sandbox keeps git's config unchanged; the rest was done. A line with nothing but `git branch`, \
             `checkout` or `switch` can record an upstream. Set anything else with `unsandboxed: true`, which asks the user".to_owned(),
        ),
        (false, true) => hints.push(format!(
            "The sandbox lets commands write only to the project, $TMPDIR and tool caches, keeps hooks, git's config \
             and agents' settings unchanged, and hides credentials. Use $TMPDIR for /tmp. If that is the cause and there is no other way, {LEAVE}"
        )),
        (false, false) if !policy.online => hints.push(format!(
            "The sandbox hides credentials and, as this command seemed only to read, keeps the project \
             read-only. If that is the cause and there is no other way, {LEAVE}"
        )),
        (false, false) => hints.push(
            "The sandbox hides credentials and, for this command, keeps the project read-only outside any \
             folders claimed for it. $TMPDIR is writable".to_owned(),
        ),
    }
    if with(NETWORK_ERRORS).next().is_some() {
        let limit = match policy.proxy_port {
            Some(_) => "reaches other hosts only through $HTTPS_PROXY",
            None => "gives this command no network",
        };
        hints.push(format!("The sandbox {limit}. If that is the cause, {LEAVE}"));
    }
    hints
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_env_file_that_a_program_calls_missing_is_explained() {
        let policy = Policy { env_files: vec!["/shop/.env".into()], online: true, ..Policy::default() };
        let hints = |output| for_output(output, true, &policy, Level::Namespaces);
        for output in [
            "node: .env: not found",
            "Error: ENOENT, watch '/shop/.env'",
            "EACCES: cannot open .env.\n code: EACCES",
        ] {
            assert_eq!(hints(output), [for_refusal(&Grant::Dotenv)]);
        }
        assert!(hints("process.env.PORT not found\n.env.test: No such file").is_empty());
    }
}
