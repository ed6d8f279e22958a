//! A cumulative distribution of flow sizes, as the public files have it: a size and a share in each
//! row. Some start with a heading or with the mean alone, and those for ns-2 have a third column in
//! the middle.

use testbed_units::{Bytes, quoted};
use testbed_workloads::flows::Sizes;

use super::trace_file::Line;
use super::values::Parsed;
use crate::limits;
use crate::problems::Place;

/// The last share may have been rounded by this much.
const ROUNDING: f64 = 1e-3;

struct Row {
    size: Bytes,
    share: f64,
}

/// `unit` is what a size of 1 stands for, if the lab says. A mistake of the whole file is at
/// `start`.
pub(super) fn parse<'a>(
    lines: impl Iterator<Item = Line<'a>>,
    unit: Option<Bytes>,
    start: &Place,
) -> Result<Sizes, (Place, String)> {
    let mut rows: Vec<Row> = Vec::new();
    let mut last_place = start.clone();
    for line in lines {
        let fields = line.fields();
        let is_heading = fields.len() == 1 || fields.iter().all(|it| !has_number_first(it));
        if fields.is_empty() || (rows.is_empty() && is_heading) {
            continue;
        }
        let row = row_of(&fields, unit, rows.last()).map_err(|why| (line.place.clone(), why))?;
        rows.push(row);
        last_place = line.place;
    }
    let whole = match rows.last() {
        Some(last) if last.size.0 > 0 => last.share,
        _ => {
            return Err((
                last_place,
                "expected rows of a size and a share, like \"10000 0.15\"".into(),
            ));
        }
    };
    if [1.0, 100.0]
        .iter()
        .all(|all| (whole / all - 1.0).abs() > ROUNDING)
    {
        let why = format!("the shares must rise to 1 or to 100, but they end at {whole}");
        return Err((last_place, why));
    }
    let rows = rows.iter().map(|row| (row.size, row.share / whole));
    Ok(Sizes {
        rows: rows.collect(),
    })
}

fn has_number_first(field: &str) -> bool {
    field.starts_with(|it: char| it.is_ascii_digit() || matches!(it, '.' | '-' | '+'))
}

fn row_of(fields: &[&str], unit: Option<Bytes>, previous: Option<&Row>) -> Parsed<Row> {
    let (size, share) = match *fields {
        [size, share] => (size, share),
        [size, "1", share] if unit.is_some() => (size, share),
        [_, "1", _] => {
            return Err(
                "files of three columns often count packets; add \"size_unit: 1460B\", or \
                        \"size_unit: 1B\" if this one counts bytes"
                    .into(),
            );
        }
        _ => return Err("expected a size and a share, like \"10000 0.15\"".into()),
    };
    let size = match size.parse::<f64>() {
        Ok(count) if count >= 0.0 => {
            Bytes((count * unit.map_or(1, |it| it.0) as f64).round() as u64)
        }
        Ok(_) => return Err(format!("{} is not a size", quoted(size))),
        Err(_) => size.parse::<Bytes>().map_err(|why| why.to_string())?,
    };
    if size > limits::JOB_SIZE {
        return Err(format!("a flow has at most {}", limits::JOB_SIZE));
    }
    let share = match share.trim_end_matches('%').trim().parse() {
        Ok(number) if (0.0..=101.0).contains(&number) => number,
        _ => return Err(format!("{} is not a share like 0.15 or 15", quoted(share))),
    };
    if previous.is_some_and(|it| size < it.size || share < it.share) {
        return Err("neither the size nor the share may fall from one row to the next".into());
    }
    Ok(Row { size, share })
}
