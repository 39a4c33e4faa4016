//! The text of one scrape.

use std::fmt;

use prometheus_client::encoding::{EncodeMetric, MetricEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::{Metric, Registry};

pub(super) type Labels = Vec<(&'static str, String)>;

/// Names get the prefix `raftmq_`, and those of counters the suffix `_total`.
pub(super) struct Page(Registry);

impl Page {
    /// In a shard, every series has its name as a label.
    pub fn new(shard: Option<&str>) -> Self {
        let label = shard.map(|name| ("shard".into(), name.to_owned().into()));
        Self(Registry::with_prefix_and_labels("raftmq", label.into_iter()))
    }

    pub fn add(&mut self, name: &str, help: &str, metric: impl Metric) {
        self.0.register(name, help, metric);
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.add(name, help, ConstGauge::new(value as f64));
    }

    pub fn counter(&mut self, name: &str, help: &str, value: u64) {
        self.add(name, help, ConstCounter::new(value));
    }

    pub fn gauges(&mut self, name: &str, help: &str, all: impl IntoIterator<Item = (Labels, f64)>) {
        self.add(name, help, Series::Gauges(all.into_iter().collect()));
    }

    /// One counter for each value of `label`.
    pub fn counters<'a>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        all: impl IntoIterator<Item = (&'a str, u64)>,
    ) {
        let all = all.into_iter().map(|(value, count)| (vec![(label, value.to_owned())], count));
        self.labelled_counters(name, help, all);
    }

    pub fn labelled_counters(
        &mut self,
        name: &str,
        help: &str,
        all: impl IntoIterator<Item = (Labels, u64)>,
    ) {
        self.add(name, help, Series::Counters(all.into_iter().collect()));
    }

    pub fn into_text(self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        text::encode(&mut text, &self.0).map(|()| text)
    }
}

/// Values that were read for this scrape, in the order in which they are to be shown.
#[derive(Debug)]
enum Series {
    Gauges(Vec<(Labels, f64)>),
    Counters(Vec<(Labels, u64)>),
}

impl EncodeMetric for Series {
    fn encode(&self, mut encoder: MetricEncoder) -> fmt::Result {
        match self {
            Self::Gauges(all) => all
                .iter()
                .try_for_each(|(labels, value)| encoder.encode_family(labels)?.encode_gauge(value)),
            Self::Counters(all) => all.iter().try_for_each(|(labels, count)| {
                encoder.encode_family(labels)?.encode_counter::<NoLabelSet, _, u64>(count, None)
            }),
        }
    }

    fn metric_type(&self) -> MetricType {
        match self {
            Self::Gauges(_) => MetricType::Gauge,
            Self::Counters(_) => MetricType::Counter,
        }
    }
}
