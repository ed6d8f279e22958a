//! What a switch says of itself (section 7.3.5).

use testbed_openflow::{
    Action, Aggregate, Description, ErrorCode, FlowFilter, FlowStats, MultipartReply,
    MultipartRequest, PortNo, PortStats, QueueFilter, Refusal, TableFeatures, TableStats,
};
use testbed_units::Moment;

use super::control::{MAX_RULES, require};
use super::{FlowTable, Switch, TABLES, groups, meters};

impl Switch {
    pub(super) fn describe(
        &self,
        request: MultipartRequest,
        now: Moment,
    ) -> Result<MultipartReply, Refusal> {
        use {MultipartReply as Reply, MultipartRequest as Request};
        let rules = self.tables.values().flat_map(FlowTable::entries);
        Ok(match request {
            Request::Description => Reply::Description(Description {
                manufacturer: "testbed".into(),
                hardware: "software switch".into(),
                software: env!("CARGO_PKG_VERSION").into(),
                serial_number: self.datapath.0.to_string(),
                datapath: self.name.clone(),
            }),
            Request::Flows(filter) => Reply::Flows(self.flow_stats(filter, now)?),
            Request::Aggregate(filter) => {
                let mut sum = Aggregate::default();
                for flow in self.flow_stats(filter, now)? {
                    sum.traffic += flow.traffic;
                    sum.flows += 1;
                }
                Reply::Aggregate(sum)
            }
            Request::Tables => {
                Reply::Tables((0..TABLES).map(|table| self.table_stats(table)).collect())
            }
            Request::TableFeatures(wanted) => {
                require(
                    wanted.is_empty(),
                    ErrorCode::TABLE_FEATURES_FIXED,
                    "every table can do everything",
                )?;
                Reply::TableFeatures(
                    (0..TABLES)
                        .map(|table| TableFeatures::unrestricted(table, TABLES, MAX_RULES as u32))
                        .collect(),
                )
            }
            Request::PortStats(wanted) => Reply::PortStats(self.port_stats(wanted, now)?),
            Request::QueueStats(QueueFilter { port, queue }) => {
                require(self.knows(port), ErrorCode::QUEUE_BAD_PORT, "no such port")?;
                require(
                    queue == u32::MAX,
                    ErrorCode::QUEUE_UNKNOWN,
                    "a port's queue is its link's",
                )?;
                Reply::QueueStats(Vec::new())
            }
            Request::GroupStats(wanted) => Reply::GroupStats(self.groups.stats(
                wanted,
                rules.flat_map(FlowStats::actions).filter_map(Action::group),
                now,
            )),
            Request::Groups => Reply::Groups(self.groups.all().cloned().collect()),
            Request::GroupFeatures => Reply::GroupFeatures(groups::FEATURES),
            Request::MeterStats(wanted) => Reply::MeterStats(self.meters.stats(
                wanted,
                rules.filter_map(FlowStats::meter),
                now,
            )),
            Request::Meters(wanted) => Reply::Meters(self.meters.describe(wanted)),
            Request::MeterFeatures => Reply::MeterFeatures(meters::FEATURES),
            Request::Ports => Reply::Ports(
                self.ports
                    .values()
                    .map(|port| port.description.clone())
                    .collect(),
            ),
        })
    }

    fn flow_stats(&self, mut filter: FlowFilter, now: Moment) -> Result<Vec<FlowStats>, Refusal> {
        require(
            filter.table < TABLES || filter.table == FlowFilter::ALL_TABLES,
            ErrorCode::BAD_TABLE,
            "no such table",
        )?;
        filter.matching.validate()?;
        let tables = self
            .tables
            .iter()
            .filter(|(table, _)| [FlowFilter::ALL_TABLES, **table].contains(&filter.table));
        Ok(tables
            .flat_map(|(_, table)| table.stats(&filter, now))
            .collect())
    }

    fn table_stats(&self, table: u8) -> TableStats {
        let counts = self
            .tables
            .get(&table)
            .map(|table| (table.rule_count() as u32, table.lookups, table.matches));
        let (entries, lookups, matches) = counts.unwrap_or_default();
        TableStats {
            table,
            entries,
            lookups,
            matches,
        }
    }

    fn port_stats(&self, wanted: PortNo, now: Moment) -> Result<Vec<PortStats>, Refusal> {
        require(self.knows(wanted), ErrorCode::BAD_PORT, "no such port")?;
        let ports = self
            .ports
            .iter()
            .filter(|(number, _)| [PortNo::ANY, **number].contains(&wanted));
        let stats = ports.map(|(&port, state)| PortStats {
            port,
            received: state.received,
            sent: state.sent,
            // Queues and their drops are the link's, beyond the pipeline's sight.
            faults: [PortStats::NOT_COUNTED; 8],
            age: now.since(self.started),
        });
        Ok(stats.collect())
    }
}
