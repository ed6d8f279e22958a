//! The commands that build no lab and change none by themselves.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::common::Target;

#[derive(Subcommand)]
pub enum Tool {
    /// Show a running lab or a saved run in a browser
    #[command(after_help = "Examples:
  testbed watch            # whichever lab or experiment is up
  testbed watch results    # two routings side by side")]
    Watch(Watch),
    /// Write a bundled lab into this folder, to edit
    #[command(after_help = "Examples:
  testbed init
  testbed init lab5-policy")]
    Init {
        /// An unknown name gets the list of all
        #[arg(default_value = "fig2")]
        lab: String,
    },
    /// Turn Topology Zoo GraphML or a containerlab file into a lab file
    #[command(after_help = "Examples:
  testbed import Abilene.graphml -o abilene.yaml
  testbed import clos.clab.yml")]
    Import {
        file: PathBuf,
        /// A file that does not exist yet [default: stdout]
        #[arg(short, long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
    /// Route a network that something else built, such as Mininet
    #[command(after_help = "Examples:
  testbed controller --routing ecmp
  sudo mn --topo tree,2 --controller remote    # in another terminal")]
    Controller {
        /// Where switches connect; whoever can reach it can steer the network
        #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:6653")]
        listen: SocketAddr,
        /// Any built-in routing; there are no agents here
        #[arg(long, default_value = "default")]
        routing: String,
    },
    /// Try what labs need from this machine, and say what to do about what is missing
    #[command(after_help = "Example: testbed doctor")]
    Doctor,
    /// Print the JSON Schema of lab files, for editors
    #[command(after_help = "Example: testbed schema > lab.schema.json")]
    Schema,
    /// Print a shell's completions
    #[command(after_help = "Example: testbed completions bash > \
                      ~/.local/share/bash-completion/completions/testbed")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages
    #[command(after_help = "Example: testbed man ~/.local/share/man/man1")]
    Man {
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

#[derive(Args)]
pub struct Watch {
    /// What --out saved, or single runs in it, to replay
    #[arg(value_name = "DIR", conflicts_with = "lab")]
    pub folders: Vec<PathBuf>,
    #[command(flatten)]
    pub target: Target,
    /// On loopback [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
}
