//! Whether something listens on a port. No connection is made, since a server could take that for
//! its one client.

use std::fs;

use nix::unistd::Pid;

/// The tables of `/proc/PID/net`, each with the state that it gives a socket which awaits callers.
const TABLES: [(&str, &str); 4] = [("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")];

/// Looks in the network namespace of `process`.
pub fn is_listening(process: Pid, port: u16) -> bool {
    let end_of_address = format!(":{port:04X}");
    TABLES.iter().any(|(table, listening)| {
        // A kernel without IPv6 lacks two of the tables.
        let text = fs::read_to_string(format!("/proc/{process}/net/{table}")).unwrap_or_default();
        text.lines().any(|line| {
            let columns: Vec<&str> = line.split_whitespace().collect();
            matches!(columns[..], [_, local, _, state, ..]
                if local.ends_with(&end_of_address) && state == *listening)
        })
    })
}
