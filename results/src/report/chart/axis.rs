//! An axis of a chart: its range, its ticks, and where a value falls on it.

/// An axis from zero is cut into at most this many round steps.
const MOST_STEPS: f64 = 8.0;
/// Ticks whose largest is at least this many times their smallest get a logarithmic scale.
const LOGARITHMIC_RATIO: f64 = 10.0;
/// The room before the first tick and after the last, as a share of the distance between them.
const MARGIN_SHARE: f64 = 0.06;
/// No axis reaches beyond these, whatever a saved run says.
const LEAST_END: f64 = 1e-6;
const MOST_END: f64 = 1e15;

pub struct Tick {
    pub value: f64,
    pub label: String,
}

impl Tick {
    pub fn new(value: f64, label: &str) -> Self {
        let label = label.into();
        Self { value, label }
    }
}

pub struct Axis {
    pub title: String,
    pub ticks: Vec<Tick>,
    /// The value at the left or at the bottom.
    start: f64,
    end: f64,
    is_logarithmic: bool,
}

/// The least of 1, 2, 5, 10, 20, … or their tenths that reaches `end` in few enough steps.
fn round_step(end: f64) -> f64 {
    let decade = 10f64.powf((end / MOST_STEPS).log10().floor());
    for factor in [1.0, 2.0, 5.0] {
        let step = factor * decade;
        if end / step <= MOST_STEPS {
            return step;
        }
    }
    10.0 * decade
}

impl Axis {
    fn linear(title: &str, start: f64, end: f64, ticks: Vec<Tick>) -> Self {
        Self {
            title: title.into(),
            ticks,
            start,
            end,
            is_logarithmic: false,
        }
    }

    fn logarithmic(title: &str, start: f64, end: f64, ticks: Vec<Tick>) -> Self {
        Self {
            title: format!("{title}, logarithmic"),
            ticks,
            start,
            end,
            is_logarithmic: true,
        }
    }

    /// An axis from zero to `end`, with round ticks.
    pub fn up_to(title: &str, end: f64) -> Self {
        Self::around_zero(title, 0.0, end)
    }

    /// The same from a `start` that may be below zero.
    pub fn around_zero(title: &str, start: f64, end: f64) -> Self {
        let start = start.clamp(-MOST_END, 0.0);
        let end = if end > 0.0 || start < 0.0 {
            end.clamp(LEAST_END, MOST_END)
        } else {
            1.0
        };
        let step = round_step(end - start);
        let decimals = (-step.log10().floor()).max(0.0) as usize;
        // The small addition keeps a tick at the very end from being lost to rounding.
        let steps = (start / step) as i32..=(end / step + 1e-9) as i32;
        let mut ticks = Vec::new();
        for count in steps {
            let value = f64::from(count) * step;
            ticks.push(Tick::new(value, &format!("{value:.decimals$}")));
        }
        Self::linear(title, start, end, ticks)
    }

    /// A logarithmic axis from the power of ten below `least` to a little past `most`, with a tick
    /// at each power.
    pub fn decades(title: &str, least: f64, most: f64) -> Self {
        let least = least.clamp(LEAST_END, MOST_END);
        let most = most.clamp(LEAST_END, MOST_END);
        let end = most * (most / least).powf(MARGIN_SHARE / 2.0);
        let first_power = least.log10().floor() as i32;
        let last_power = end.log10().floor() as i32;
        let mut ticks = Vec::new();
        for power in first_power..=last_power {
            let value = 10f64.powi(power);
            let decimals = (-power).max(0) as usize;
            ticks.push(Tick::new(value, &format!("{value:.decimals$}")));
        }
        Self::logarithmic(title, 10f64.powi(first_power), end, ticks)
    }

    pub fn job_time(end_seconds: f64) -> Self {
        Self::up_to("Time since the start of the job (s)", end_seconds)
    }

    /// An axis that holds `ticks`, on a logarithmic scale if they span much.
    pub fn with_ticks(title: &str, ticks: Vec<Tick>) -> Self {
        let least = ticks.iter().map(|tick| tick.value).fold(f64::MAX, f64::min);
        let most = ticks.iter().map(|tick| tick.value).fold(f64::MIN, f64::max);
        if least > 0.0 && most / least >= LOGARITHMIC_RATIO {
            let factor = (most / least).powf(MARGIN_SHARE);
            return Self::logarithmic(title, least / factor, most * factor, ticks);
        }
        let margin = if most > least {
            (most - least) * MARGIN_SHARE
        } else {
            1.0
        };
        Self::linear(title, least - margin, most + margin, ticks)
    }

    /// An axis of `count` rows from the top. Row n spans the values from n to n + 1.
    pub fn rows(title: &str, count: usize, labels: Vec<Tick>) -> Self {
        Self::linear(title, count.max(1) as f64, 0.0, labels)
    }

    /// An axis with a row for each of `names`.
    pub fn named_rows<'a>(title: &str, names: impl Iterator<Item = &'a str>) -> Self {
        let mut labels = Vec::new();
        for (row, name) in names.enumerate() {
            labels.push(Tick::new(row as f64 + 0.5, name));
        }
        Self::rows(title, labels.len(), labels)
    }

    /// An axis of `count` rows that are counted from 1. The first and some round ones have labels.
    pub fn numbered_rows(title: &str, count: usize) -> Self {
        let step = (round_step(count as f64) as usize).max(1);
        let mut labels = Vec::new();
        for number in 1..=count {
            if number == 1 || number.is_multiple_of(step) {
                labels.push(Tick::new(number as f64 - 0.5, &number.to_string()));
            }
        }
        Self::rows(title, count, labels)
    }

    /// Only an axis of rows counts from the top.
    pub fn has_rows(&self) -> bool {
        self.start > self.end
    }

    pub fn holds(&self, value: f64) -> bool {
        (self.start.min(self.end)..=self.start.max(self.end)).contains(&value)
    }

    /// How far along the axis `value` is, from 0 to 1.
    pub fn share_of(&self, value: f64) -> f64 {
        let scaled = |value: f64| {
            if self.is_logarithmic {
                value.ln()
            } else {
                value
            }
        };
        let start = scaled(self.start);
        let share = (scaled(value) - start) / (scaled(self.end) - start);
        if share.is_finite() {
            share.clamp(0.0, 1.0)
        } else {
            0.0
        }
    }
}
