//! The top level of a lab file. Its sections are read so that each comes after those it refers to.

use testbed_units::Speed;

use super::state::Reader;
use super::trace_file::NO_OTHER_FILES;
use super::values;
use crate::document::{Item, Value};
use crate::queues::{AQM_WITH_QUEUES, TRACE_WITH_QUEUES};
use crate::{AgentKind, BadInput, Framework, Lab, Precision, limits};

const KEYS: &[&str] = &[
    "name",
    "extends",
    "topology",
    "routing",
    "routings",
    "switch",
    "congestion",
    "precision",
    "total_memory",
    "queues",
    "defaults",
    "disks",
    "hosts",
    "switches",
    "links",
    "traces",
    "files",
    "services",
    "agents",
    "workload",
    "metrics",
    "measure",
    "events",
    "speed",
    "scenarios",
    "scenario",
    "sweep",
    "by",
    "expect",
];
const PRECISIONS: &[(&str, Precision)] =
    &[("burst", Precision::Burst), ("packet", Precision::Packet)];

/// Reads and checks a lab, leaving its sweep and its expectations aside.
pub(crate) fn read(root: &Item, default_name: String) -> Result<Lab, BadInput> {
    read_with(Reader::new(default_name), root)
}

/// The same for a lab that must stand alone.
pub(crate) fn read_saved(root: &Item) -> Result<Lab, BadInput> {
    if let Some(parent) = root.get("extends") {
        return Err(parent.place.mistake(NO_OTHER_FILES));
    }
    let mut reader = Reader::new("lab".into());
    reader.may_read_files = false;
    read_with(reader, root)
}

fn read_with(mut reader: Reader, root: &Item) -> Result<Lab, BadInput> {
    if !matches!(root.value, Value::Map(_)) {
        let why = "a lab file is a map with keys such as hosts, switches and links";
        return Err(root.place.mistake(why));
    }
    reader.read_lab(root);
    reader.problems.into_result()?;
    Ok(reader.lab)
}

impl Reader {
    fn read_lab(&mut self, root: &Item) {
        self.check_keys(root, "key", KEYS);
        if let Some(name) = self.field(root, "name", values::name) {
            self.lab.name = name;
        }
        self.read_control_plane(root);
        let precision = self.field(root, "precision", |text| {
            values::choice(text, "precision", PRECISIONS)
        });
        self.lab.precision = precision.unwrap_or_default();
        self.lab.total_memory = self.field(root, "total_memory", |text| {
            values::within(text, "a lab's memory", limits::MEMORY)
        });
        if let Some(queues) = root.get("queues") {
            self.lab.queues = self.read_queues(queues).unwrap_or_default();
        }

        if let Some(files) = root.get("files") {
            self.read_own_files(files);
        }
        self.lab.named_agents = root.get("agents").and_then(|it| self.read_agents(it));

        if let Some(traces) = root.get("traces") {
            self.read_named_traces(traces);
        }
        self.read_network(root);
        self.drop_unused_traces();
        if !self.lab.hosts.is_empty() {
            if let Some(services) = root.get("services") {
                self.read_services(services);
            }
            if let Some(workload) = root.get("workload") {
                self.read_workload(workload);
            }
            if let Some(events) = root.get("events") {
                self.read_events(events, root);
            }
        }
        if self.lab.queues_in_use().is_some()
            && let Some(item) = root.get("queues").or(root.get("routing"))
        {
            if !self.lab.aqms_in_use().is_empty() {
                self.problems.add(&item.place, AQM_WITH_QUEUES);
            }
            if !self.lab.traces.is_empty() {
                self.problems.add(&item.place, TRACE_WITH_QUEUES);
            }
        }
        if let Some(metrics) = root.get("metrics") {
            self.read_metrics(metrics);
        }
        self.lab.measure = root.get("measure").and_then(|it| self.metric_named(it));
        if let Some(speed) = root.get("speed") {
            self.read_speed(speed);
        }
    }

    fn read_agents(&mut self, item: &Item) -> Option<AgentKind> {
        if !matches!(item.value, Value::Map(_)) {
            let framework = self.value(item, |text| {
                let known = values::choice(text, "kind of agent", &Framework::BY_NAME);
                known.map_err(|why| format!("{why}; for your own, write {{script: COMMAND}}"))
            });
            return framework.map(AgentKind::Framework);
        }
        self.check_keys(item, "setting of agents", &["script"]);
        let line = self.required_field(item, "script", "python3 agent.py", values::command);
        line.map(AgentKind::Script)
    }

    /// Reads the nodes, the links between them, and the settings of both.
    fn read_network(&mut self, root: &Item) {
        let defaults = root.get("defaults");
        if let Some(defaults) = defaults {
            self.check_keys(defaults, "kind of default", &["link", "host"]);
        }
        let link_defaults = defaults.and_then(|defaults| defaults.get("link"));
        let host_defaults = defaults.and_then(|defaults| defaults.get("host"));

        let mut generated_links = self.read_topology(root);
        let mut host_settings = self.declare_nodes(root);
        self.put_routers_last(&mut host_settings, host_defaults, &mut generated_links);
        if self.lab.hosts.is_empty() && self.problems.count() == 0 {
            let why = "a lab needs hosts; add a line like \"hosts: [h1..h4]\"";
            self.problems.add(&root.place, why);
        }
        self.read_links(root, &generated_links, link_defaults);
        self.read_hosts(root, &host_settings, host_defaults);
    }

    /// The speed scales every rate and time of the lab, and these must stay within their limits.
    fn read_speed(&mut self, item: &Item) {
        self.lab.speed = self.value(item, str::parse).unwrap_or(Speed::REAL);
        if let Err(BadInput(why)) = self.lab.in_real_time() {
            self.problems.add(&item.place, why);
        }
    }
}
