//! `services:`: programs that run for as long as the lab, and the order in which they start.

use std::time::Duration;

use super::state::Reader;
use super::values::{self, Parsed};
use crate::document::{Item, Value};
use crate::problems::Place;
use crate::{Readiness, ReadySign, Service, limits};

const KEYS: &[&str] = &["run", "hosts", "after", "ready"];
const READY_KEYS: &[&str] = &["port", "log", "command", "timeout"];
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);
const LONGEST_LOG_TEXT: usize = 1000;

/// A service, and where its name was written.
struct Declared {
    service: Service,
    place: Place,
}

impl Reader {
    pub(super) fn read_services(&mut self, section: &Item) {
        let entries = match &section.value {
            Value::Map(entries) if entries.len() <= limits::SERVICES => entries,
            _ => {
                let why = format!(
                    "expected a map of up to {} services, like {{store: {{run: redis-server}}}}",
                    limits::SERVICES
                );
                self.problems.add(&section.place, why);
                return;
            }
        };

        let mut names: Vec<String> = Vec::new();
        let mut named = Vec::new();
        for (key, settings) in entries {
            // An empty entry removes an inherited service.
            if settings.filled().is_none() {
                continue;
            }
            let Some(name) = self.value(key, values::name) else {
                continue;
            };
            if names.iter().any(|other| other.eq_ignore_ascii_case(&name)) {
                let why = format!("the service {name} is given twice; keep one");
                self.problems.add(&key.place, why);
                continue;
            }
            names.push(name.clone());
            named.push((name, key, settings));
        }

        let problems_before = self.problems.count();
        let mut declared = Vec::new();
        for (name, key, settings) in named {
            if let Some(service) = self.read_service(name, settings, &names) {
                let place = key.place.clone();
                declared.push(Declared { service, place });
            }
        }
        if self.problems.count() == problems_before {
            self.check_process_count(&declared, section);
            self.put_in_starting_order(declared);
        }
    }

    /// `names` are those of all services.
    fn read_service(&mut self, name: String, settings: &Item, names: &[String]) -> Option<Service> {
        self.check_keys(settings, "setting of a service", KEYS);
        let run = self.required_field(settings, "run", "./server", values::command);
        let hosts = self.chosen_hosts_or_all(settings);
        let earlier = settings.get("after").map(Item::members).unwrap_or_default();
        let after = self.each_value(earlier, |text| {
            values::choice_by(text, "service", names, String::as_str).cloned()
        });
        let ready = settings.get("ready").and_then(|it| self.read_readiness(it));
        Some(Service {
            name,
            hosts: hosts?,
            run: run?,
            after,
            ready,
        })
    }

    fn read_readiness(&mut self, settings: &Item) -> Option<Readiness> {
        let problems_before = self.problems.count();
        self.check_keys(settings, "setting of ready", READY_KEYS);
        let port = self.field(settings, "port", values::port);
        let log = self.field(settings, "log", log_text);
        let command = self.field(settings, "command", values::command);
        let timeout = self.field(settings, "timeout", timeout);
        if self.problems.count() > problems_before {
            return None;
        }
        let sign = match (port, log, command) {
            (Some(port), None, None) => ReadySign::Port(port),
            (None, Some(text), None) => ReadySign::Log(text),
            (None, None, Some(line)) => ReadySign::Command(line),
            _ => {
                let why = "give one of port, log and command, as in \"ready: {port: 6379}\"";
                self.problems.add(&settings.place, why);
                return None;
            }
        };
        Some(Readiness {
            sign,
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        })
    }

    fn check_process_count(&mut self, declared: &[Declared], section: &Item) {
        let count: usize = declared.iter().map(|it| it.service.hosts.len()).sum();
        if count > limits::COMMANDS {
            let why = format!(
                "the services have {count} processes, which is over the limit of {}",
                limits::COMMANDS
            );
            self.problems.add(&section.place, why);
        }
    }

    /// Keeps the order of the file as far as `after` allows.
    fn put_in_starting_order(&mut self, mut waiting: Vec<Declared>) {
        while !waiting.is_empty() {
            let has_started = |name: &String| self.lab.services.iter().any(|it| it.name == *name);
            let can_start = |it: &Declared| it.service.after.iter().all(has_started);
            let Some(position) = waiting.iter().position(can_start) else {
                let names: Vec<&str> = waiting.iter().map(|it| it.service.name.as_str()).collect();
                let why = format!(
                    "`after` goes in a circle, so these would never start: {}",
                    names.join(", ")
                );
                self.problems.add(&waiting[0].place, why);
                return;
            };
            self.lab.services.push(waiting.remove(position).service);
        }
    }
}

fn log_text(text: &str) -> Parsed<String> {
    if text.is_empty() || text.len() > LONGEST_LOG_TEXT {
        return Err(format!(
            "the text to wait for has 1 to {LONGEST_LOG_TEXT} bytes"
        ));
    }
    Ok(text.into())
}

fn timeout(text: &str) -> Parsed<Duration> {
    let timeout = values::time(text, "a timeout", LONGEST_TIMEOUT)?;
    if timeout.is_zero() {
        return Err("a timeout must be longer than 0s".into());
    }
    Ok(timeout)
}
