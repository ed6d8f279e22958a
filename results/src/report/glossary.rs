//! The words of the report, explained for a reader who has not read the manual.

/// Each term with its meaning, in the order in which a reader meets them.
pub(super) const TERMS: [(&str, &str); 18] = [
    (
        "run",
        "One execution of the workload, on a newly built lab, under one routing and one seed.",
    ),
    (
        "seed",
        "The number from which all random choices of a run follow. Routings are compared on the \
         same seeds.",
    ),
    (
        "point",
        "One setting of the keys that the lab file sweeps, such as rate=10Mbit.",
    ),
    (
        "trusted",
        "The machine kept up with the emulation, and nothing disturbed the run. Otherwise the \
         figure may say more about the machine than about the lab.",
    ),
    (
        "in doubt",
        "The share of a run's time that the machine may have added or taken away, for example \
         because it was short of CPU. Too much of it makes a run untrusted.",
    ),
    (
        "counted",
        "A run counts if it is trusted and its output is right. Only such runs are in the means. \
         2/3 says that two of three runs count.",
    ),
    (
        "95% interval",
        "The range around a mean in which the true mean probably lies, by Student's t. It takes \
         two runs or more.",
    ),
    (
        "against",
        "The change from the one named, as the geometric mean of each seed's ratio. A minus \
         means less: for a time that is better, and for a throughput it is worse.",
    ),
    (
        "inside the noise",
        "The interval of a change includes zero, so chance could explain it.",
    ),
    (
        "median run",
        "The run with the middle result. Plots of single runs show this one.",
    ),
    (
        "p95, p99",
        "The value that 95% or 99% of all values do not exceed.",
    ),
    (
        "flow time, slowdown",
        "A flow's time runs from its sender's first packet, so it includes TCP's handshake, until \
         its last byte has been received. Its slowdown is that over the time that it would take \
         alone on its path. Small flows are those up to 100 kB, before size_scale.",
    ),
    (
        "fairness",
        "Jain's index of the flows that run together: 1 if all get the same, and 1/n if one of n \
         gets all.",
    ),
    (
        "flow model",
        "A calculation of the job's time, in which transfers share links and disks like a fluid. \
         Its error has a plus if it is above the measurement.",
    ),
    (
        "lower bound",
        "A time that no routing could beat, given the rates of the links and disks. A routing \
         that is near it has little left to gain.",
    ),
    (
        "detected, announced, lead",
        "A transfer is detected once the controller knows of it. Agents announce its bytes. The \
         lead is how long before the transfer's start that was.",
    ),
    (
        "rerouted",
        "The transfer was taken off the path that default routing gives it.",
    ),
    (
        "speed",
        "At speed 0.5 the lab runs in slow motion, to spare the CPU. All times and rates here are \
         emulated: they are scaled back to what the lab file says.",
    ),
];
