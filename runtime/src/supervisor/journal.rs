//! The one record of all that has happened to the lab beyond what its file asks for.

use std::collections::BTreeMap;
use std::mem::discriminant;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use testbed_labfile::BadInput;
use testbed_labfile::incident::{Incident, JournalEntry};
use testbed_units::Moment;

use super::threads::lock;

/// A lab may stay up for weeks. The limit is for each kind, so that harmless incidents cannot crowd
/// out one that matters.
const MOST_OF_A_KIND: usize = 200;

/// Clones write to the same journal.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    by_number: BTreeMap<u64, JournalEntry>,
    next_number: u64,
}

impl Journal {
    /// Notes something that happens now, and whose effect lasts.
    pub fn note(&self, incident: Incident) {
        self.note_at(incident, Moment::now(), None);
    }

    /// Notes an incident unless the same one is there already.
    pub fn note_once(&self, incident: Incident) {
        let entries = lock(&self.0);
        let is_known = entries
            .by_number
            .values()
            .any(|old| old.incident == incident);
        drop(entries);
        if !is_known {
            self.note(incident);
        }
    }

    /// Returns the entry's number.
    pub fn note_at(&self, incident: Incident, from: Moment, until: Option<Moment>) -> u64 {
        tracing::info!(?incident, "noted in the journal");
        let mut entries = lock(&self.0);
        let number = entries.next_number;
        entries.next_number += 1;
        let kind = discriminant(&incident);
        let is_alike = |entry: &&JournalEntry| discriminant(&entry.incident) == kind;
        if entries.by_number.values().filter(is_alike).count() < MOST_OF_A_KIND {
            let entry = JournalEntry {
                incident,
                from,
                until,
            };
            entries.by_number.insert(number, entry);
        }
        number
    }

    /// Notes the incident before `work` causes it, so a run that ends meanwhile knows of it. A
    /// request that was refused has changed nothing, and is struck out again.
    pub fn note_during<T>(
        &self,
        incident: Incident,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let number = self.note_at(incident, Moment::now(), None);
        let outcome = work();
        let mut entries = lock(&self.0);
        if outcome.as_ref().is_err_and(|why| why.is::<BadInput>()) {
            entries.by_number.remove(&number);
        } else if let Some(entry) = entries.by_number.get_mut(&number) {
            entry.until = Some(Moment::now());
        }
        outcome
    }

    pub fn entries(&self) -> Vec<JournalEntry> {
        lock(&self.0).by_number.values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;
    use testbed_labfile::LinkId;

    use super::*;

    const CHANGE: Incident = Incident::LinkChanged(LinkId(0));

    #[test]
    fn a_request_is_there_while_it_works_and_gone_if_it_was_refused() {
        let journal = Journal::default();
        let refused: Result<()> = journal.note_during(CHANGE, || {
            assert_eq!(journal.entries()[0].until, None);
            bail!(BadInput("no".into()))
        });
        assert!(refused.is_err());
        assert_eq!(journal.entries(), []);

        let failed: Result<()> = journal.note_during(CHANGE, || bail!("half way"));
        assert!(failed.is_err());
        assert!(journal.entries()[0].until.is_some());
    }

    #[test]
    fn many_pings_do_not_crowd_out_a_change() {
        let journal = Journal::default();
        for _ in 0..2 * MOST_OF_A_KIND {
            journal.note(Incident::Pings);
        }
        journal.note(CHANGE);
        let entries = journal.entries();
        assert_eq!(entries.len(), MOST_OF_A_KIND + 1);
        assert_eq!(entries[MOST_OF_A_KIND].incident, CHANGE);
    }
}
