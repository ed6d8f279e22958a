//! What kind of machine this is, and the remedies that suit it.

use std::fs;
use std::path::Path;

use anyhow::Result;
use nix::unistd::geteuid;
use testbed_runtime::linux::kernel;

/// Files that Docker and Podman put into their containers.
const CONTAINER_MARKERS: [&str; 2] = ["/.dockerenv", "/run/.containerenv"];

/// A sysctl that keeps ordinary users from making namespaces.
struct Restriction {
    key: &'static str,
    blocking_value: &'static str,
    working_value: &'static str,
    effect: &'static str,
}

const RESTRICTIONS: [Restriction; 3] = [
    Restriction {
        key: "kernel.apparmor_restrict_unprivileged_userns",
        blocking_value: "1",
        working_value: "0",
        effect: "Ubuntu restricts user namespaces",
    },
    Restriction {
        key: "kernel.unprivileged_userns_clone",
        blocking_value: "0",
        working_value: "1",
        effect: "user namespaces are for root only",
    },
    Restriction {
        key: "user.max_user_namespaces",
        blocking_value: "0",
        working_value: "10000",
        effect: "user namespaces are turned off",
    },
];

/// Sysctls that at 0 keep everyone, root too, from making a kind of namespace that labs need.
const NAMESPACE_LIMITS: [&str; 4] = [
    "user.max_mnt_namespaces",
    "user.max_net_namespaces",
    "user.max_pid_namespaces",
    "user.max_uts_namespaces",
];

/// A value for those sysctls that is enough for many large labs.
const AMPLE_NAMESPACES: u32 = 10_000;

impl Restriction {
    fn is_in_force(&self) -> bool {
        sysctl_is(self.key, self.blocking_value)
    }
}

fn sysctl_is(key: &str, value: &str) -> bool {
    let path = format!("/proc/sys/{}", key.replace('.', "/"));
    fs::read_to_string(path).is_ok_and(|text| text.trim() == value)
}

pub struct Machine {
    /// The kernel's release.
    pub kernel: String,
    is_root: bool,
    in_container: bool,
    /// Those of [`NAMESPACE_LIMITS`] that are 0.
    zero_limits: Vec<&'static str>,
}

impl Machine {
    /// Call this before entering a user namespace, which has its own user ids and `user.*` sysctls.
    pub fn this_one() -> Result<Self> {
        let mut markers = CONTAINER_MARKERS.iter().map(Path::new);
        let limits = NAMESPACE_LIMITS.into_iter();
        Ok(Self {
            kernel: kernel::release()?,
            is_root: geteuid().is_root(),
            in_container: markers.any(Path::exists),
            zero_limits: limits.filter(|key| sysctl_is(key, "0")).collect(),
        })
    }

    fn in_wsl(&self) -> bool {
        self.kernel.to_lowercase().contains("microsoft")
    }

    pub fn remedy_for_old_kernel(&self) -> &'static str {
        if self.in_wsl() {
            "run `wsl --update` in Windows"
        } else {
            "install a newer kernel"
        }
    }

    /// For a thing that needs root. `otherwise` is the remedy for a user who has all rights.
    pub fn remedy_for_privilege(&self, otherwise: &str) -> String {
        let remedy = match (self.in_container, self.is_root) {
            (true, true) => "start the container with `docker run --privileged`",
            (true, false) => "use sudo, in a container started with `docker run --privileged`",
            (false, false) => "use sudo",
            (false, true) => otherwise,
        };
        remedy.into()
    }

    pub fn remedy_for_module(&self, module: &str) -> String {
        let load = format!("`sudo modprobe {module}`");
        if self.in_wsl() {
            format!("run `wsl --update` in Windows, then {load}")
        } else if self.in_container {
            format!("run {load} outside the container")
        } else {
            format!("run {load}; on Ubuntu it may be in linux-modules-extra-$(uname -r)")
        }
    }

    fn remedy_for_zero_limits(&self) -> String {
        let mut command = String::from("sudo sysctl");
        for key in &self.zero_limits {
            command += &format!(" {key}={AMPLE_NAMESPACES}");
        }
        let place = if self.in_container {
            " outside the container"
        } else {
            ""
        };
        format!("a limit of 0 forbids them, even to root: run `{command}`{place}")
    }

    pub fn remedy_for_namespaces(&self) -> String {
        if !self.zero_limits.is_empty() {
            return self.remedy_for_zero_limits();
        }
        let restriction = RESTRICTIONS.iter().find(|each| each.is_in_force());
        if !self.in_container
            && let Some(restriction) = restriction
        {
            return format!(
                "{}: use sudo, or run `sudo sysctl {}={}`",
                restriction.effect, restriction.key, restriction.working_value
            );
        }
        if self.kernel.ends_with("Microsoft") {
            return "WSL 1 has no Linux kernel: run `wsl --set-version NAME 2` in Windows".into();
        }
        self.remedy_for_privilege("use a kernel with namespaces")
    }
}
