// A lab inside a test. Put `#[test]` on a function like this one; the program must be on `PATH`.

use testbed::{Error, Testbed};

pub fn survives_a_failed_link(testbed: &Testbed) -> Result<(), Error> {
    let lab = testbed.up("fattree,4", &["defaults.link.rate=10Mbit", "routing=ecmp"])?;
    let reaches = || {
        lab.command("h1", "ping")
            .args(["-c1", "-W1", "h16"])
            .output()
    };
    assert!(reaches()?.status.success());

    let first_hop = lab.ask(&["trace", "h1", "h16"])?["hops"][0].take();
    let near = first_hop["switch"].as_str().unwrap();
    let far = first_hop["out"][0][1].as_str().unwrap();
    lab.ask(&["link", near, far, "down"])?;
    assert!(reaches()?.status.success());

    lab.ask(&["switch", near, "stop"])?;
    assert!(!reaches()?.status.success());
    Ok(())
}

fn main() -> Result<(), Error> {
    survives_a_failed_link(&Testbed::default())
}
