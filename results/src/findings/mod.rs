//! Puts an analysis into words and into tables, for the terminal and for the report.

mod answer;
mod jobs;
mod table;
mod verdict;
