//! The view of a running lab.
//!
//! The `follower` takes snapshots of the lab on a thread of its own. `frame` turns each into a
//! frame, and `history` keeps the latest. This file answers what the page asks about the lab.

mod follower;
mod frame;
mod history;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use testbed_labfile::{BadInput, LinkChange, LinkId, ShapeChange, values};
use testbed_runtime::openflow;

pub(super) use history::{News, Seen};
use history::{RunningLab, SharedHistory};

use crate::rule_words::RuleWords;

/// The page gets at most this many of a switch's rules.
const MOST_RULES: usize = 500;
/// A browser wakes a hidden tab about once a minute.
const UNUSED_VIEW_LIFETIME: Duration = Duration::from_secs(120);

#[derive(Serialize)]
pub(super) struct Rules {
    /// How many rules the switch has, including any that are left out of `rules`.
    count: usize,
    rules: Vec<Rule>,
}

#[derive(Serialize)]
struct Rule {
    table: u8,
    priority: u16,
    packets: u64,
    matching: String,
    actions: String,
}

/// The lab that pages show at first, and those that some page has chosen in its place.
pub(super) struct Views {
    first: Arc<Live>,
    /// Each with the time at which it was last asked for.
    chosen: Mutex<HashMap<String, (Arc<Live>, Instant)>>,
}

impl Views {
    pub fn start(wanted: Option<String>) -> Self {
        Self {
            first: Arc::new(Live::start(wanted)),
            chosen: Mutex::default(),
        }
    }

    pub fn of(&self, choice: Option<String>) -> Arc<Live> {
        let mut chosen = self.chosen.lock().unwrap_or_else(PoisonError::into_inner);
        chosen.retain(|_, (_, asked)| asked.elapsed() < UNUSED_VIEW_LIFETIME);
        let Some(name) = choice else {
            return self.first.clone();
        };
        let start = |name: &String| (Arc::new(Live::start(Some(name.clone()))), Instant::now());
        let (live, asked) = chosen.entry(name).or_insert_with_key(start);
        *asked = Instant::now();
        live.clone()
    }
}

pub(super) struct Live {
    history: Arc<SharedHistory>,
}

impl Live {
    /// Starts a thread that follows the lab of that name, or whichever lab is up.
    fn start(wanted: Option<String>) -> Self {
        let history = Arc::new(SharedHistory::default());
        let for_follower = history.clone();
        std::thread::spawn(move || follower::follow(&for_follower, wanted.as_deref()));
        Self { history }
    }

    pub fn news(&self, seen: Seen) -> News {
        self.history.lock().news(seen)
    }

    pub fn rules(&self, switch: &str) -> Result<Rules> {
        let RunningLab { client, lab, .. } = self.running_lab()?;
        let switch = lab.switch(switch)?;
        let socket = client.folder.switch_socket(&lab.switches[switch.0]);
        let (rules, groups) = openflow::rules_and_groups(&socket)?;
        let words = RuleWords::new(&lab, switch, &groups);
        let listed = rules.iter().take(MOST_RULES).map(|rule| Rule {
            table: rule.table,
            priority: rule.priority,
            packets: rule.traffic.packets,
            matching: words.matching(rule),
            actions: words.actions(rule),
        });
        Ok(Rules {
            count: rules.len(),
            rules: listed.collect(),
        })
    }

    /// Changes both directions of a link. `rate` is emulated, and written as in a lab file.
    pub fn change_link(&self, link: usize, up: Option<bool>, rate: Option<&str>) -> Result<()> {
        let RunningLab { client, lab, .. } = self.running_lab()?;
        ensure!(
            link < lab.links.len(),
            BadInput("the lab has no such link".into())
        );

        let mut shape = ShapeChange::default();
        if let Some(rate) = rate {
            values::set_shape(&mut shape, "rate", rate.trim()).map_err(BadInput)?;
        }
        shape.rate = shape.rate.map(|rate| lab.speed.real_rate(rate));
        let change = LinkChange {
            shapes: [shape; 2],
            up,
            ..LinkChange::default()
        };
        client.change_links(vec![(LinkId(link), change)])
    }

    fn running_lab(&self) -> Result<RunningLab, BadInput> {
        let running = self.history.lock().running_lab().cloned();
        running.ok_or(BadInput("the lab has gone down".into()))
    }
}
