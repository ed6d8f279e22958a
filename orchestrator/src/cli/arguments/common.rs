//! Flags that several commands share.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use testbed_labfile::SwitchKind;
use testbed_labfile::mechanisms::DatapathKind;
use testbed_runtime::client::Client;
use testbed_runtime::protocol::Options;
use testbed_units::Seed;

#[derive(Args)]
pub struct Target {
    /// The lab; may be left out while only one is up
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
    /// A file, a bundled lab (fig2) or a generator (fattree,4)
    pub lab: String,
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
pub struct Settings {
    /// Override a value of the lab, as in defaults.link.rate=10Mbit
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
}

#[derive(Args)]
pub struct BuildFlags {
    /// Fixes the data, the ECMP hash and every other random choice [default: 1]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// The kind of switch [default: the lab's own, or builtin]
    #[arg(long, value_parser = SwitchKind::NAMES, ignore_case = true)]
    pub switch: Option<String>,
    /// Insist on one way of forwarding [default: the quickest that works]
    #[arg(long, value_parser = datapath_kind(), ignore_case = true)]
    pub datapath: Option<DatapathKind>,
    /// Keep the output of hosts' commands in this folder
    #[arg(long, value_name = "DIR")]
    pub logs: Option<PathBuf>,
}

impl BuildFlags {
    /// The flags that stand for values of the lab, as `--set` would give them.
    pub fn settings(&self) -> Vec<String> {
        match &self.switch {
            Some(kind) => vec![format!("switch={kind}")],
            None => Vec::new(),
        }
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
        PossibleValue::new("ebpf").help("The built-in switch's flow cache"),
        PossibleValue::new("kernel").help("Open vSwitch's module"),
        PossibleValue::new("userspace"),
    ];
    PossibleValuesParser::new(choices)
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}
