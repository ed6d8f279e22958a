//! The commands that build no lab and change none by themselves.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use testbed_agents::frameworks::Hadoop3;
use testbed_labfile::{Framework, values};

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
        /// The bundled lab to write; give an unknown name to see them all
        #[arg(default_value = "fig2")]
        lab: String,
    },
    /// Turn Topology Zoo GraphML, a containerlab file or a Mininet script into a lab file
    #[command(after_help = "Examples:
  testbed import Abilene.graphml -o abilene.yaml
  testbed import clos.clab.yml
  testbed import topo.py --topo mytopo,4    # this runs the script")]
    Import(Import),
    /// Route a network that something else built, such as Mininet
    #[command(after_help = "Examples:
  testbed controller --routing ecmp
  sudo mn --topo tree,2 --controller remote    # in another terminal")]
    Controller(Controller),
    /// Predict the shuffle of Spark or Hadoop on this machine, for `testbed controller`
    #[command(after_help = "Example:
  testbed agent spark --address 10.0.0.2 --folder /data/spark \\
      --controller 192.168.1.1:6654 --secret-file secret")]
    Agent(Agent),
    /// Check that this machine can run labs, and say how to fix what is missing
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
pub struct Import {
    /// The file to read
    pub file: PathBuf,
    /// The lab file to write, which must not exist yet [default: stdout]
    #[arg(short, long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Which of a script's topologies, as for mn
    #[arg(long, value_name = "NAME,ARGS")]
    pub topo: Option<String>,
    /// Settings for all of a script's links, as in tc,bw=10
    #[arg(long, hide = true)]
    pub link: Option<String>,
}

const DEFAULT_PORT_FOR_AGENTS: &str = "127.0.0.1:6654";

#[derive(Args)]
pub struct Controller {
    /// Where switches connect; whoever can reach it can steer the network
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "127.0.0.1:6653")]
    pub listen: SocketAddr,
    /// Any built-in routing
    #[arg(long, default_value = "default")]
    pub routing: String,
    /// Listen to the agents that have the secret in this file
    #[arg(long, value_name = "FILE")]
    pub secret_file: Option<PathBuf>,
    /// Where agents connect
    #[arg(long, value_name = "ADDRESS:PORT", default_value = DEFAULT_PORT_FOR_AGENTS)]
    #[arg(requires = "secret_file")]
    pub agents: SocketAddr,
}

#[derive(Args)]
pub struct Agent {
    /// spark or hadoop
    #[arg(value_parser = framework)]
    pub framework: Framework,
    /// This machine's address in the network that the controller routes
    #[arg(long, value_name = "IP")]
    pub address: Ipv4Addr,
    /// A folder below which the framework keeps its logs or its shuffle's files; may be repeated
    #[arg(long, value_name = "DIR", required = true)]
    pub folder: Vec<PathBuf>,
    /// Where the controller listens to agents
    #[arg(long, value_name = "ADDRESS:PORT", default_value = DEFAULT_PORT_FOR_AGENTS)]
    pub controller: SocketAddr,
    /// A file with the same secret as the controller's
    #[arg(long, value_name = "FILE")]
    pub secret_file: PathBuf,
    /// Hadoop's mapreduce.shuffle.port; Spark's is read from its logs
    #[arg(long, value_name = "PORT", default_value_t = Hadoop3::SHUFFLE_PORT)]
    pub shuffle_port: u16,
}

fn framework(text: &str) -> Result<Framework, String> {
    values::choice(text, "framework", &Framework::BY_NAME)
}

#[derive(Args)]
pub struct Watch {
    /// Folders of results, or of single runs, to replay [default: watch the lab that is up]
    #[arg(value_name = "DIR", conflicts_with = "lab")]
    pub folders: Vec<PathBuf>,
    #[command(flatten)]
    pub target: Target,
    /// The port on 127.0.0.1 to serve the page on [default: any that is free]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    pub port: u16,
}
