//! A link's `rate: {trace: …}`, and the section `traces:`, which has such data in the file itself.

use super::rate_format;
use super::state::Reader;
use super::trace_file::{inline_source, lines_of};
use crate::document::{Item, Value};
use crate::{ShapeChange, TraceId, limits};

impl Reader {
    pub(super) fn read_named_traces(&mut self, section: &Item) {
        let Value::Map(entries) = &section.value else {
            let why = "expected a map from names to the texts of traces";
            return self.problems.add(&section.place, why);
        };
        for (key, data) in entries {
            if let Some((name, text)) = self.text(key).zip(self.text(data)) {
                let source = inline_source(data, text.into());
                self.named_traces.insert(name.into(), source);
            }
        }
    }

    /// `map` is the value of `rate`.
    pub(super) fn read_traced_rate(&mut self, map: &Item, shape: &mut ShapeChange) {
        self.check_keys(map, "setting of a rate", &["trace"]);
        let Some(name) = self.required_item(map, "trace", "lte.down") else {
            return;
        };
        shape.trace = self.trace_named(name);
        shape.rate = shape.trace.map(|id| self.lab.traces[id.0].mean());
    }

    /// Each file is read once, however many links follow it.
    fn trace_named(&mut self, name: &Item) -> Option<TraceId> {
        let text = self.text(name)?;
        let key = (name.place.source.name.clone(), text.to_owned());
        if let Some(&known) = self.traces_read.get(&key) {
            return known;
        }
        let id = self.read_trace(name, text);
        self.traces_read.insert(key, id);
        id
    }

    fn read_trace(&mut self, name: &Item, text: &str) -> Option<TraceId> {
        if self.traces_read.len() == limits::LINK_TRACES {
            let why = format!("over the limit of {} traces", limits::LINK_TRACES);
            return self.ok_or_report(&name.place, Err(why));
        }
        let source = match self.named_traces.get(text) {
            Some(source) => source.clone(),
            None => self.load_trace(name)?,
        };
        let trace = rate_format::parse(lines_of(&source), &name.place);
        let trace = trace.map_err(|(place, why)| self.problems.add(&place, why));
        self.lab.traces.push(trace.ok()?);
        Some(TraceId(self.lab.traces.len() - 1))
    }

    /// Keeps the traces that links follow, in the order of those links, as a saved lab has them.
    pub(super) fn drop_unused_traces(&mut self) {
        let mut used = Vec::new();
        for shape in self.lab.links.iter_mut().flat_map(|link| &mut link.shapes) {
            let Some(id) = &mut shape.trace else {
                continue;
            };
            if !used.contains(id) {
                used.push(*id);
            }
            *id = TraceId(used.iter().take_while(|&known| known != id).count());
        }
        for shape in &mut self.lab.defaults.link.shapes {
            let position = used.iter().position(|&id| Some(id) == shape.trace);
            shape.trace = position.map(TraceId);
        }
        self.lab.traces = used
            .iter()
            .map(|id| self.lab.traces[id.0].clone())
            .collect();
    }
}
