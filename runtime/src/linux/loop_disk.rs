//! A file system on a loop device that lets go of its file by itself once it is unmounted.

#![allow(unsafe_code)]

use std::fmt;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use nix::errno::Errno;
use nix::mount::{MsFlags, mount};
use nix::sys::stat::{Mode, SFlag, makedev, mknod};
use testbed_units::Bytes;

use super::children;

const LOOP_CTL_GET_FREE: libc::Ioctl = 0x4c82;
const LOOP_CONFIGURE: libc::Ioctl = 0x4c0a;
const AUTOCLEAR: u32 = 4;

/// `struct loop_config` of `linux/loop.h`.
#[repr(C, align(8))]
struct LoopConfig {
    fd: u32,
    block_size: u32,
    before_flags: [u32; 13],
    flags: u32,
    after_flags: [u32; 60],
}

const _: () = assert!(size_of::<LoopConfig>() == 304);

#[derive(Clone, Copy, Debug)]
pub struct DeviceNumber {
    pub major: u64,
    pub minor: u64,
}

impl fmt::Display for DeviceNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.major, self.minor)
    }
}

pub struct LoopDisks {
    control: File,
    mkfs: PathBuf,
}

impl LoopDisks {
    pub fn open() -> Result<Self> {
        let control = File::open("/dev/loop-control").context("open /dev/loop-control")?;
        let mkfs = super::process::find_program("mkfs.ext4").ok_or(Errno::ENOENT);
        Ok(Self {
            control,
            mkfs: mkfs.context("find mkfs.ext4, which is in the package e2fsprogs")?,
        })
    }

    /// Mounts an empty disk on `folder`. Its image and device node go beside that.
    pub fn create(&self, folder: &Path, size: Bytes, size_per_file: Bytes) -> Result<DeviceNumber> {
        let (image_path, node) = (
            folder.with_extension("image"),
            folder.with_extension("device"),
        );
        fs::create_dir_all(folder)?;
        let image = File::create_new(&image_path)?;
        image.set_len(size.0 / 4096 * 4096)?;
        // No journal: it would write everything twice, and outside the writer's cgroup.
        let mut mkfs = Command::new(&self.mkfs);
        mkfs.args([
            "-q",
            "-F",
            "-b",
            "4096",
            "-m",
            "0",
            "-i",
            &size_per_file.0.to_string(),
        ]);
        mkfs.args([
            "-O",
            "^has_journal,^resize_inode,sparse_super2",
            "-E",
            "nodiscard,lazy_itable_init=1,num_backup_sb=0",
        ]);
        children::run(mkfs.arg(&image_path)).context("format a disk")?;
        let (_keeps_it_attached, number) =
            self.attach(&image, &node).context("attach a loop device")?;
        // Without `sync`, buffered writes would escape the limit. `discard` frees deleted files' memory.
        let flags =
            MsFlags::MS_SYNCHRONOUS | MsFlags::MS_NOATIME | MsFlags::MS_NODEV | MsFlags::MS_NOSUID;
        mount(
            Some(&node),
            folder,
            Some("ext4"),
            flags,
            Some("discard,noinit_itable"),
        )
        .context("mount a disk")?;
        Ok(number)
    }

    fn attach(&self, image: &File, node: &Path) -> Result<(File, DeviceNumber)> {
        let fd = image.as_raw_fd() as u32;
        let config = LoopConfig {
            fd,
            block_size: 0,
            before_flags: [0; _],
            flags: AUTOCLEAR,
            after_flags: [0; _],
        };
        // Another process may take the free device first.
        for _ in 0..1000 {
            // SAFETY: this request takes no argument.
            let index =
                Errno::result(unsafe { libc::ioctl(self.control.as_raw_fd(), LOOP_CTL_GET_FREE) })?;
            let text = fs::read_to_string(format!("/sys/block/loop{index}/dev"))?;
            let (major, minor) = text
                .trim()
                .split_once(':')
                .context("read a device number")?;
            let number = DeviceNumber {
                major: major.parse()?,
                minor: minor.parse()?,
            };
            // A node of our own, since new ones do not appear in a container's /dev.
            mknod(
                node,
                SFlag::S_IFBLK,
                Mode::S_IRUSR | Mode::S_IWUSR,
                makedev(number.major, number.minor),
            )?;
            let device = File::options().read(true).write(true).open(node)?;
            // SAFETY: the argument points to a whole `loop_config`.
            match Errno::result(unsafe {
                libc::ioctl(device.as_raw_fd(), LOOP_CONFIGURE, &raw const config)
            }) {
                Err(Errno::EBUSY) => fs::remove_file(node)?,
                other => return Ok(other.map(|_| (device, number))?),
            }
        }
        bail!("no loop device stays free")
    }
}
