// Times a lab's life through the library, for `ci/bench`. The arguments are the program, the lab,
// and then steps like `link=link h1 s2 down`. It prints each step's seconds as JSON.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::{Context, Result};
use testbed::Testbed;

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let testbed = Testbed::at(arguments.next().context("name the program")?);
    let source = arguments.next().context("name the lab")?;

    let mut seconds = BTreeMap::new();
    let mut last = Instant::now();
    let mut note = |step: &str| {
        seconds.insert(step.to_owned(), last.elapsed().as_secs_f64());
        last = Instant::now();
    };
    let lab = testbed.up(source, &[])?;
    note("up");
    lab.command("h1", "true").status()?;
    note("exec");
    for step in arguments {
        let (name, command) = step.split_once('=').context("a step is NAME=COMMAND")?;
        lab.ask(&Vec::from_iter(command.split(' ')))?;
        note(name);
    }
    drop(lab);
    note("down");
    println!("{}", serde_json::to_string(&seconds)?);
    Ok(())
}
