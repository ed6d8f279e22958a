//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use testbed_labfile::mechanisms::DatapathKind;
use testbed_labfile::{SwitchKind, values};
use testbed_runtime::client::Client;
use testbed_runtime::protocol::Options;
use testbed_units::Seed;

#[derive(Args)]
pub struct Target {
    /// The name of the lab; needed only if several are up
    #[arg(long, value_name = "NAME")]
    pub lab: Option<String>,
}

impl Target {
    pub fn find(&self) -> Result<Client> {
        Client::find(self.lab.as_deref())
    }
}

#[derive(Args)]
pub struct Source {
    /// A lab file, a bundled lab such as fig2, or a generator such as fattree,4
    pub lab: String,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Settings {
    /// Change one value of the lab, as in defaults.link.rate=10Mbit; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub struct BuildFlags {
    /// The number that decides the data, the ECMP hash and every other random choice [default: 1]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The kind of switch: builtin, or ovs for Open vSwitch; Mininet's names work too [default:
    /// the lab's own, or builtin]
    #[arg(long, value_parser = switch_choice)]
    pub switch: Option<SwitchChoice>,
    /// Where the switches forward packets [default: the quickest that works]
    #[arg(long, value_parser = datapath_kind(), ignore_case = true)]
    pub datapath: Option<DatapathKind>,
    /// Keep the output of hosts' commands in this folder
    #[arg(long, value_name = "DIR")]
    pub logs: Option<PathBuf>,
}

impl BuildFlags {
    /// The flags that stand for values of the lab, as `--set` would give them.
    pub fn settings(&self) -> Vec<String> {
        let mut settings = Vec::new();
        if let Some(choice) = self.switch {
            settings.push(format!(
                "switch={}",
                SwitchKind::NAMES[choice.kind as usize]
            ));
            if choice.is_bridge {
                settings.push("routing=learning".into());
            }
        }
        settings
    }

    pub fn options(&self) -> Result<Options> {
        let mut options = Options {
            datapath: self.datapath,
            ..Options::default()
        };
        if let Some(seed) = self.seed {
            options.seed = Seed(seed);
        }
        if let Some(logs) = &self.logs {
            options.logs = Some(std::path::absolute(logs).context("find the folder for logs")?);
        }
        Ok(options)
    }
}

fn datapath_kind() -> impl TypedValueParser<Value = DatapathKind> {
    let choices = [
        PossibleValue::new("ebpf").help("In the kernel, for the built-in switch"),
        PossibleValue::new("kernel").help("In the kernel, for Open vSwitch"),
        PossibleValue::new("userspace").help("Outside the kernel, which takes more CPU"),
    ];
    PossibleValuesParser::new(choices)
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

#[derive(Clone, Copy)]
pub struct SwitchChoice {
    pub kind: SwitchKind,
    /// Whether it is one of Mininet's switches that learn addresses without a controller.
    is_bridge: bool,
}

/// Ours, or Mininet's, as in `ovs,protocols=OpenFlow13`.
fn switch_choice(text: &str) -> Result<SwitchChoice, String> {
    let choice = |kind, is_bridge| SwitchChoice { kind, is_bridge };
    let by_name = [
        ("builtin", choice(SwitchKind::Builtin, false)),
        ("ovs", choice(SwitchKind::Ovs, false)),
        ("ovsk", choice(SwitchKind::Ovs, false)),
        ("default", choice(SwitchKind::Builtin, false)),
        ("user", choice(SwitchKind::Builtin, false)),
        ("ovsbr", choice(SwitchKind::Builtin, true)),
        ("lxbr", choice(SwitchKind::Builtin, true)),
    ];
    let (name, parameters) = text.split_once(',').unwrap_or((text, ""));
    for parameter in parameters.split(',').filter(|it| !it.is_empty()) {
        // A switch offers all of its versions, and the controller chooses.
        let is_version = parameter
            .trim_start_matches("protocols=")
            .starts_with("OpenFlow");
        if !is_version && parameter != "failMode=secure" {
            return Err(format!(
                "{parameter} is not supported; a switch takes only protocols="
            ));
        }
    }
    values::choice(name, "kind of switch", &by_name)
}
