//! Who listens on this machine's TCP ports, by Linux's tables. Elsewhere the answer is nobody.

use std::fs::File;
use std::io::{BufRead, BufReader};

const LISTENING: &str = "0A";

/// The inode numbers of the sockets that listen on `port`, at any address.
pub fn listening_sockets(port: u16) -> Vec<String> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().filter_map(|table| File::open(table).ok());
    let suffix = format!(":{port:04X}");
    let listeners = tables.flat_map(|table| {
        // They come first, and the rest of the table can be long.
        let rows = BufReader::with_capacity(512, table).lines().skip(1).map_while(Result::ok);
        rows.map_while(|row| match row.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, LISTENING, _, _, _, _, _, inode, ..] => {
                Some((local.ends_with(&suffix), inode.to_owned()))
            }
            _ => None,
        })
    });
    listeners.filter_map(|(is_on_port, inode)| is_on_port.then_some(inode)).collect()
}
