//! What a switch says of itself in answer to a multipart request (section 7.3.5).

use testbed_openflow::{
    Action, Aggregate, Description, ErrorCode, FlowFilter, FlowStats, MultipartReply,
    MultipartRequest, PortNo, PortStats, Refusal, TableFeatures, TableStats,
};
use testbed_units::Moment;

use super::limits::{MAX_RULES, TABLE_COUNT};
use super::switch::Switch;
use super::table::FlowTable;
use super::{groups, meters};

impl Switch {
    pub(super) fn describe(
        &self,
        request: MultipartRequest,
        now: Moment,
    ) -> Result<MultipartReply, Refusal> {
        use {MultipartReply as Reply, MultipartRequest as Request};
        let reply = match request {
            Request::Description => Reply::Description(self.description()),
            Request::Flows(filter) => Reply::Flows(self.flow_stats(filter, now)?),
            Request::Aggregate(filter) => Reply::Aggregate(self.aggregate(filter, now)?),
            Request::Tables => {
                let stats = (0..TABLE_COUNT).map(|table| self.table_stats(table));
                Reply::Tables(stats.collect())
            }
            Request::TableFeatures(wanted) => {
                if !wanted.is_empty() {
                    return ErrorCode::TABLE_FEATURES_FIXED.refuse("every table can do everything");
                }
                Reply::TableFeatures((0..TABLE_COUNT).map(table_features).collect())
            }
            Request::PortStats(wanted) => Reply::PortStats(self.port_stats(wanted, now)?),
            Request::QueueStats(filter) => Reply::QueueStats(self.queue_stats(filter, now)?),
            Request::GroupStats(wanted) => {
                let actions = self.rules().flat_map(FlowStats::actions);
                let used = actions.filter_map(Action::group);
                Reply::GroupStats(self.groups.stats(wanted, used, now))
            }
            Request::Groups => Reply::Groups(self.groups.all().cloned().collect()),
            Request::GroupFeatures => Reply::GroupFeatures(groups::FEATURES),
            Request::MeterStats(wanted) => {
                let used = self.rules().filter_map(FlowStats::meter);
                Reply::MeterStats(self.meters.stats(wanted, used, now))
            }
            Request::Meters(wanted) => Reply::Meters(self.meters.describe(wanted)),
            Request::MeterFeatures => Reply::MeterFeatures(meters::FEATURES),
            Request::Ports => {
                let ports = self.ports.values().map(|port| port.description.clone());
                Reply::Ports(ports.collect())
            }
        };
        Ok(reply)
    }

    fn rules(&self) -> impl Iterator<Item = &FlowStats> {
        self.tables.values().flat_map(FlowTable::entries)
    }

    fn description(&self) -> Description {
        Description {
            manufacturer: "testbed".into(),
            hardware: "software switch".into(),
            software: env!("CARGO_PKG_VERSION").into(),
            serial_number: self.datapath.0.to_string(),
            datapath: self.name.clone(),
        }
    }

    fn flow_stats(&self, mut filter: FlowFilter, now: Moment) -> Result<Vec<FlowStats>, Refusal> {
        let wants_all_tables = filter.table == FlowFilter::ALL_TABLES;
        if filter.table >= TABLE_COUNT && !wants_all_tables {
            return ErrorCode::BAD_TABLE.refuse("no such table");
        }
        filter.matching.validate()?;
        let mut stats = Vec::new();
        for (&number, table) in &self.tables {
            if wants_all_tables || number == filter.table {
                stats.extend(table.stats(&filter, now));
            }
        }
        Ok(stats)
    }

    fn aggregate(&self, filter: FlowFilter, now: Moment) -> Result<Aggregate, Refusal> {
        let mut sum = Aggregate::default();
        for flow in self.flow_stats(filter, now)? {
            sum.traffic += flow.traffic;
            sum.flows += 1;
        }
        Ok(sum)
    }

    fn table_stats(&self, number: u8) -> TableStats {
        let unused = FlowTable::default();
        let table = self.tables.get(&number).unwrap_or(&unused);
        TableStats {
            table: number,
            entries: table.rule_count() as u32,
            lookups: table.lookups,
            matches: table.matches,
        }
    }

    fn port_stats(&self, wanted: PortNo, now: Moment) -> Result<Vec<PortStats>, Refusal> {
        if !self.is_port_or_any(wanted) {
            return ErrorCode::BAD_PORT.refuse("no such port");
        }
        let mut stats = Vec::new();
        for (&port, state) in &self.ports {
            if wanted == PortNo::ANY || wanted == port {
                stats.push(PortStats {
                    port,
                    received: state.received,
                    sent: state.sent,
                    // Queues and their drops are the link's, beyond the pipeline's sight.
                    drops_and_errors: [PortStats::NOT_COUNTED; 8],
                    age: now.since(self.started),
                });
            }
        }
        Ok(stats)
    }
}

fn table_features(table: u8) -> TableFeatures {
    TableFeatures::unrestricted(table, TABLE_COUNT, MAX_RULES as u32)
}
