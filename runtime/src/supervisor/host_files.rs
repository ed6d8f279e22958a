//! The files that programs on the hosts find: the names of the hosts, the lab's own `files`, and
//! each host's private folders.

use std::fs;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use testbed_labfile::{BadInput, Host, OwnFile, RealLab, tiers};

use crate::linux::entry::{Bind, Entry, REMOTE_SHELL};
use crate::linux::namespace;
use crate::registry::LabFolder;

/// In the lab's folder: a copy of the machine's `/etc/hosts`, and the file that covers that.
const MACHINE_HOSTS: &str = "machine-hosts";
const LAB_HOSTS: &str = "hosts";
/// Also there: the folder that has each host's `$TESTBED_METRICS`.
const METRICS: &str = "metrics";

/// The entry of a node without limits and without a disk, such as a switch.
pub fn plain_entry(name: &str, folder: &LabFolder) -> Entry {
    let inside = folder.inside();
    Entry {
        hostname: name.into(),
        cgroups: Vec::new(),
        spare_folder: inside.join("sys"),
        switch_sockets: folder.open_vswitch(),
        files: inside.join("files"),
        host_list: inside.join("host-list"),
        metrics: inside.join(METRICS).join(format!("{name}.json")),
        out: folder.out(),
        seed: None,
        binds: Vec::new(),
        disk: inside,
    }
}

/// Makes the host's private folders on its `disk`. The entry has no control groups yet.
pub fn create_entry(
    host: &Host,
    disk: PathBuf,
    folder: &LabFolder,
    working_folder: &Path,
) -> Result<Entry> {
    let binds = create_private_folders(host, &disk, &[folder.path(), working_folder])?;
    Ok(Entry {
        binds,
        disk,
        ..plain_entry(&host.name, folder)
    })
}

/// Writes what all hosts share.
pub fn publish(lab: &RealLab, folder: &LabFolder) -> Result<()> {
    let entry = plain_entry("", folder);
    fs::create_dir(&entry.spare_folder)?;
    fs::create_dir(folder.inside().join(METRICS))?;
    fs::create_dir(&entry.out)?;
    let machines_file = Path::new("/etc/hosts");
    fs::copy(machines_file, folder.inside().join(MACHINE_HOSTS)).context("read /etc/hosts")?;
    list_hosts(lab, folder)?;
    namespace::bind(&folder.inside().join(LAB_HOSTS), machines_file)?;
    shut_out_name_servers(folder).context("give the lab its own resolver")?;
    write_remote_shell(folder, &entry.files)?;
    write_own_files(lab, &entry.files)
}

/// The supervisor is process 1, so the script finds the program even if its file has been replaced.
fn write_remote_shell(folder: &LabFolder, files: &Path) -> Result<()> {
    let lab = serde_json::to_string(folder)?.replace('\'', r"'\''");
    let script = OwnFile {
        path: REMOTE_SHELL.into(),
        text: format!("#!/bin/sh\nexec /proc/1/exe internal on '{lab}' -- \"$@\"\n"),
    };
    Ok(script.write_into(files)?)
}

/// The machine's name servers are out of a host's reach, and it would wait many seconds for them.
/// A host asks itself, and is refused at once unless it runs a server.
fn shut_out_name_servers(folder: &LabFolder) -> Result<()> {
    let cover = |name: &str, text: &str| {
        let own = folder.inside().join(name);
        fs::write(&own, text)?;
        namespace::bind(&own, &Path::new("/etc").join(name))
    };
    // Without the file, libc does just the same.
    if Path::new("/etc/resolv.conf").exists() {
        cover("resolv.conf", "nameserver 127.0.0.1\n")?;
    }
    // Other sources, and the cache nscd, would ask the machine's daemons through Unix sockets.
    if let Ok(sources) = fs::read_to_string("/etc/nsswitch.conf") {
        let others = sources.lines().filter(|line| !line.starts_with("hosts:"));
        let lines = Vec::from_iter(others.chain(["hosts: files dns\n"]));
        cover("nsswitch.conf", &lines.join("\n"))?;
    }
    let cache = Path::new("/var/run/nscd");
    if cache.join("socket").exists() {
        namespace::mount_tmpfs(cache, "size=1m")?;
    }
    Ok(())
}

/// Writes the files that name the lab's hosts, or brings them up to date.
pub fn list_hosts(lab: &RealLab, folder: &LabFolder) -> Result<()> {
    write_etc_hosts(lab, folder).context("write the lab's /etc/hosts")?;
    write_host_list(lab, &plain_entry("", folder).host_list)
}

/// The lab's hosts come first, each with its first address in each version of IP.
fn write_etc_hosts(lab: &RealLab, folder: &LabFolder) -> std::io::Result<()> {
    let mut text = Vec::new();
    for host in &lab.hosts {
        let ipv4 = host.addresses().find(|address| address.ip.is_ipv4());
        let ipv6 = host.addresses().find(|address| address.ip.is_ipv6());
        for address in ipv4.into_iter().chain(ipv6) {
            writeln!(text, "{} {}", address.ip, host.name)?;
        }
    }
    text.extend(fs::read(folder.inside().join(MACHINE_HOSTS))?);
    fs::write(folder.inside().join(LAB_HOSTS), text)
}

/// Each line is like `h1 10.0.0.1 rack1`. Racks are numbered in the order of their first hosts.
fn write_host_list(lab: &RealLab, path: &Path) -> Result<()> {
    let mut racks = Vec::new();
    let mut text = Vec::new();
    for (host, rack) in lab.workers().zip(tiers::cluster(lab).racks) {
        if !racks.contains(&rack) {
            racks.push(rack);
        }
        let earlier_racks = racks.iter().take_while(|&&other| other != rack).count();
        writeln!(
            text,
            "{} {} rack{}",
            host.name,
            host.ip(),
            earlier_racks + 1
        )?;
    }
    fs::write(path, text).context("write the list of hosts")
}

fn write_own_files(lab: &RealLab, folder: &Path) -> Result<()> {
    for file in &lab.files {
        let written = file.write_into(folder);
        written.with_context(|| format!("write the file {}", file.path))?;
    }
    Ok(())
}

/// Makes the host's private folders on its `disk`, and returns the mounts that put them in place.
/// The folders in `kept` stay in sight, even if they lie in a private one.
fn create_private_folders(host: &Host, disk: &Path, kept: &[&Path]) -> Result<Vec<Bind>> {
    let mut wanted = Vec::new();
    for path in &host.private {
        // Mounts follow links, as from /var/run to /run.
        wanted.push(resolve_links(Path::new(path)));
    }
    wanted.sort();

    let mut binds = Vec::new();
    let mut covered: Option<PathBuf> = None;
    for folder in wanted {
        let own = disk.join("private").join(folder.strip_prefix("/")?);
        fs::create_dir_all(&own)?;
        // A folder inside another private one is private with it.
        if covered
            .as_ref()
            .is_some_and(|outer| folder.starts_with(outer))
        {
            continue;
        }
        copy_owner_and_mode(&folder, &own, host)?;
        for kept in kept {
            let kept = resolve_links(kept);
            if let Ok(rest) = kept.strip_prefix(&folder)
                && kept != folder
            {
                let to = own.join(rest);
                fs::create_dir_all(&to)?;
                binds.push(Bind { from: kept, to });
            }
        }
        covered = Some(folder.clone());
        binds.push(Bind {
            from: own,
            to: folder,
        });
    }
    Ok(binds)
}

/// The real path of as much of `path` as exists, followed by the rest.
fn resolve_links(path: &Path) -> PathBuf {
    for start in path.ancestors() {
        if let Ok(real) = start.canonicalize()
            && let Ok(rest) = path.strip_prefix(start)
        {
            return real.components().chain(rest.components()).collect();
        }
    }
    path.into()
}

/// A daemon that runs as another user may then write where it usually does.
fn copy_owner_and_mode(usual: &Path, own: &Path, host: &Host) -> Result<()> {
    // Making the folder would leave a trace on the machine.
    let Some(metadata) = usual.metadata().ok().filter(|it| it.is_dir()) else {
        bail!(BadInput(format!(
            "{} cannot have a private {}, since this machine has no such folder; create it, or \
             make a folder above it private too",
            host.name,
            usual.display()
        )));
    };
    // Without root there is only one user.
    let _ = chown(own, Some(metadata.uid()), Some(metadata.gid()));
    Ok(fs::set_permissions(own, metadata.permissions())?)
}
