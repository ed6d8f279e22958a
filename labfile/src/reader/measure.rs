//! `measure:`, at the top of a lab file or in an expectation.

use testbed_workloads::Workload;

use super::state::Reader;
use super::values::{self, Parsed};
use crate::TimeMeasure;
use crate::document::Item;

fn has_jobs(workload: &Workload) -> bool {
    match workload {
        // A command may report some.
        Workload::MapReduce { .. } | Workload::Coflows(_) | Workload::Command { .. } => true,
        Workload::Traffic(_) | Workload::Streams(_) => false,
    }
}

/// A lab without a workload may have any measure, since a sweep or another file can add one.
fn measure(text: &str, workload: Option<&Workload>) -> Parsed<TimeMeasure> {
    let measure = values::choice(text, "measure", &TimeMeasure::BY_NAME)?;
    if let Some(workload) = workload
        && measure != TimeMeasure::LastEnd
        && !has_jobs(workload)
    {
        return Err(format!(
            "{text} is taken over jobs, and this workload has none; use job_seconds, or an empty \
             \"measure:\""
        ));
    }
    Ok(measure)
}

impl Reader {
    /// Reads the key `measure` of `map`. The lab's workload must have been read.
    pub(super) fn read_measure(&mut self, map: &Item) -> Option<TimeMeasure> {
        let item = map.get("measure")?;
        let text = self.text(item)?;
        let measure = measure(text, self.lab.workload.as_ref());
        self.ok_or_report(&item.place, measure)
    }
}
