//! Runs Mininet scripts. A script gets an empty lab, runs inside it beside the switches, and fills
//! it through the package in `python/`, which this program carries.

mod package;
pub mod python2;

use std::ffi::{OsStr, OsString};
use std::io::{ErrorKind, stderr};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use testbed_labfile::import::{Imported, import_script};
use testbed_labfile::{BadInput, Lab, SwitchKind, names};
use testbed_runtime::exec::{self, Ending};
use testbed_runtime::launch::OwnedLab;
use testbed_runtime::protocol::{Description, Options, Purpose};
use testbed_runtime::registry::Registry;

/// Names the interpreter, if that is not to be `python3`.
const PYTHON_VARIABLE: &str = "TESTBED_PYTHON";

/// Dropping this takes the lab down, and with it all that the script has started.
pub struct ScriptLab {
    owned: OwnedLab,
    pub description: Description,
}

/// The script's name, or that with this process's id if a lab has it already.
pub fn lab_name_for(script: &OsStr) -> Result<String> {
    let stem = Path::new(script).file_stem().unwrap_or_default();
    let name = names::nearest_allowed(&stem.to_string_lossy());
    let is_taken = Registry::open()?.labs()?.iter().any(|lab| lab.name == name);
    Ok(if is_taken {
        names::of_run(&name, std::process::id())
    } else {
        name
    })
}

impl ScriptLab {
    pub fn start(name: String, switch: SwitchKind, mut options: Options) -> Result<Self> {
        let mut lab = Lab::empty(name);
        lab.routing = "learning".into();
        lab.switch = switch;
        lab.files = package::commands();
        options.purpose = Purpose::Script;
        let (owned, description) = OwnedLab::start(lab.ignoring_speed(), options)?;
        package::unpack(owned.client.folder.path())?;
        Ok(Self { owned, description })
    }

    /// Returns Python's exit code. The caller is left inside some of the lab's namespaces.
    pub fn run_python(&self, arguments: &[OsString]) -> Result<u8> {
        let mut command = self.python()?;
        command.args(arguments);
        self.run(command)
    }

    /// Has the script build its network, and returns that as a lab file. `topo` and `link` are as
    /// for `mn`.
    pub fn export(
        &self,
        script: &Path,
        topo: Option<&str>,
        link: Option<&str>,
    ) -> Result<Imported> {
        let facts_file = self.owned.client.folder.path().join("exported.json");
        let mut command = self.python()?;
        command
            .args(["-m", "mininet._export"])
            .arg(script)
            .arg(&facts_file);
        command.args([topo, link].map(Option::unwrap_or_default));
        command.stdin(Stdio::null()).stdout(stderr());
        self.run(command)?;
        let failure = || BadInput(format!("{} gave no network", script.display()));
        let facts = std::fs::read(facts_file).map_err(|_| failure())?;

        let mut lab = self.owned.client.describe()?.lab.in_emulated_time();
        let stem = script.file_stem().unwrap_or_default();
        lab.name = names::nearest_allowed(&stem.to_string_lossy());
        Ok(import_script(lab, &serde_json::from_slice(&facts)?)?)
    }

    fn python(&self) -> Result<Command> {
        let folder = &self.owned.client.folder;
        let mut search_path = folder.path().join(package::FOLDER).into_os_string();
        if let Some(more) = std::env::var_os("PYTHONPATH") {
            search_path.push(":");
            search_path.push(more);
        }
        let interpreter = std::env::var_os(PYTHON_VARIABLE).unwrap_or("python3".into());
        let mut command = Command::new(&interpreter);
        command.env(PYTHON_VARIABLE, interpreter);
        command.env("PYTHONPATH", search_path);
        command.env("TESTBED", std::env::current_exe()?);
        command.env("TESTBED_LAB", &folder.name);
        command.env("TESTBED_SOCKET", folder.control_socket());
        // Inside a lab without root, the user has another number, and so another usual registry.
        command.env(
            "TESTBED_STATE",
            folder.path().parent().context("find the registry")?,
        );
        if self.description.lab.switch == SwitchKind::Ovs {
            command.env("TESTBED_SWITCH", "ovs");
        }
        Ok(command)
    }

    fn run(&self, command: Command) -> Result<u8> {
        let program = command.get_program().to_owned();
        let client = &self.owned.client;
        let code = match exec::run(client, None, self.description.mechanisms.rootless, command)? {
            Ending::Exited(code) => code,
            Ending::NotStarted(error) if error.kind() == ErrorKind::NotFound => {
                bail!("{program:?} is not installed; Mininet scripts need Python 3")
            }
            Ending::NotStarted(error) => return Err(error).context("start Python"),
        };
        if code != 0 && !client.folder.is_alive()? {
            // This fails, and says why the lab has ended.
            client.describe()?;
        }
        Ok(code)
    }
}
