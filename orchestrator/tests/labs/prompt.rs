//! The prompt, through a pipe and at a real terminal.

use crate::Need::*;
use crate::bench::*;

crate::tests! {
    piped_input_fails_if_any_line_does: [],
    mininets_flags_build_the_same_lab: [],
    at_a_terminal_there_is_completion_history_and_ctrl_c: [Program("tmux"), Program("ping")],
}

fn piped_input_fails_if_any_line_does() {
    let bench = Bench::with("topology: single");
    let typed = |lines: &str| bench.shell(&format!("printf '{lines}' | $0 shell"));
    bench.write("script", "\u{feff}# a comment\r\nh2 hostname\r\n");
    assert_eq!(
        typed("h1 cat\\ntime source script\\nsh echo outside\\nexit\\nh1 false\\n").success(),
        "h2\noutside\n"
    );
    assert_eq!(
        typed("h1 sleep 60 >/dev/null 2>&1 &\\nh1 jobs\\nh1 kill %%sleep\\n").success(),
        "[1] sleep 60 >/dev/null 2>&1\n"
    );
    let failed = typed("h1 exit 2\\nnodes\\n");
    assert_eq!((failed.code, &*failed.stdout), (1, "h1 h2 s1\n"));
    typed("pingal\\nnodes\\n").fails_with(2, "did you mean \"pingall\"?");
    bench.write("script", "source script\nsource script\n");
    typed("source script\\n").fails_with(2, "is there a cycle?");
}

fn mininets_flags_build_the_same_lab() {
    let bench = Bench::new();
    bench.ok(
        "up --topo tree,depth=2,fanout=2 --link tc,bw=10,delay=10ms,loss=0,max_queue_size=20 --mac",
    );
    let link = bench.link("s2", "h1");
    assert!(
        link["bits_per_second"] == 10_000_000
            && link["delay_seconds"] == 0.01
            && link["queue_bytes"] == 20 * 1514,
        "{link}"
    );
    bench.ok("down");
    assert_eq!(
        bench.json("up --topo linear,3 --test pingall")["received"],
        6
    );
    assert_eq!(bench.run("up --link tc,loss=100 --test pingall").code, 1);
    assert_eq!(bench.ok("ls").trim(), "no lab is up");
}

/// A tmux server in the bench's folder.
struct Terminal<'a>(&'a Bench);

impl Terminal<'_> {
    fn tmux(&self, arguments: &str) -> Outcome {
        self.0
            .shell(&format!("tmux -f /dev/null -S tmux.sock {arguments}"))
    }

    /// Sends the keys, and waits until the screen shows `expected` at least `times` times.
    #[track_caller]
    fn types(&self, keys: &str, expected: &str, times: usize) {
        self.tmux(&format!("send-keys {keys}")).success();
        let shows_it = || {
            let screen = self.tmux("capture-pane -p").stdout;
            screen.matches(expected).count() >= times
        };
        eventually(&format!("{keys} shows {expected:?}"), shows_it);
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux("kill-server");
    }
}

fn at_a_terminal_there_is_completion_history_and_ctrl_c() {
    let bench = Bench::new();
    let terminal = Terminal(&bench);
    terminal
        .tmux(
            "new-session -d -x 120 -y 100 \"$0 up single --shell; echo left with \\$?; sleep 600\"",
        )
        .success();
    terminal.types("''", "single>", 1);
    terminal.types("pinga Tab Enter", "2/2 received\nsingle>", 1);
    terminal.types("Up Enter", "2/2 received\nsingle>", 2);
    terminal.types("'h1 ping h2' Enter", "icmp_seq=1", 1);
    terminal.types("C-c", "packet loss", 1);
    terminal.types("''", "\nsingle>", 4);
    terminal.types("'h2 PS1=inside: bash --norc -i' Enter", "\ninside:", 1);
    terminal.types("'sleep 100' Enter", "inside:sleep 100\n", 1);
    eventually("sleep runs", || {
        bench
            .on("h2", "cat /proc/[0-9]*/comm; true")
            .contains("sleep")
    });
    terminal.types("C-z", "Stopped", 1);
    terminal.types("'kill -9 %1; hostname; exit; exit' Enter", "\nh2\n", 1);
    terminal.types("''", "\nsingle>", 5);
    terminal.types("pingall Enter", "2/2 received\nsingle>", 3);
    terminal.types("C-d", "left with 0", 1);
    assert_eq!(bench.ok("ls").trim(), "no lab is up");
}
