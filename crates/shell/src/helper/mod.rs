//! The process that starts every command. It holds no provider key, and has one thread so that it can fork.

mod keeper;
mod os;
mod tree;

use std::os::unix::net::UnixStream;
use std::{fs, io, process};

use crate::wire::{self, Setup, order};

/// Call this first in `main`. It returns unless this process was started as the helper.
pub fn run_if_asked() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_none_or(|flag| flag != wire::HELPER_FLAG) {
        return;
    }
    let setup = arguments.next().and_then(|json| serde_json::from_slice(json.as_encoded_bytes()).ok());
    let Some(setup): Option<Setup> = setup else { return };
    os::close_inherited();
    os::detach();
    serve();
    let _ = fs::remove_dir_all(&setup.private_folder);
    process::exit(0);
}

/// Takes orders from standard input until lathe closes it or dies, then ends every command.
fn serve() {
    os::adopt_orphans();
    os::reap_children_unseen(true);
    while let Ok((order, fds)) = wire::receive_fds(io::stdin()) {
        match (order, <[_; 2]>::try_from(fds)) {
            (order::KEEP, Ok([channel, output])) => {
                // If the fork fails, lathe sees the channel close.
                let _ = os::fork(|| keeper::run(&UnixStream::from(channel), output));
            }
            _ => tree::end(tree::strays),
        }
    }
    tree::end(tree::commands);
}
