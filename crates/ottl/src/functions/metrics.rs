//! Functions of whole metrics.

use std::mem::take;

use pipespan_core::{
    attributes::Attributes,
    each_point_list,
    proto::{
        Metric,
        metrics::{
            AggregationTemporality, Gauge, NumberDataPoint, Sum, metric::Data, number_data_point::Value,
        },
    },
};

use super::{
    Arguments, Edit, Function,
    Kind::{Flag, OneOf, Word},
    Parameters, editor, live,
};
use crate::{
    Level,
    error::{ENTRY, Fault, Outcome},
    value::Val,
};

const EXTRACT: Parameters = &[("monotonic", Flag), ("suffix?", Word)];

pub(super) static ALL: &[Function] = &[
    live("HasAttrKeyOnDatapoint", &[("key", Word)], |a| Ok(first_with_key(a)?.is_some().into()))
        .only(Level::Metric),
    live("HasAttrOnDatapoint", &[("key", Word), ("expected_val", Word)], |a| {
        Ok((first_with_key(a)?.map(|value| value.text().unwrap_or_default()) == Some(a.text(1)?)).into())
    })
    .only(Level::Metric),
    editor("extract_count_metric", EXTRACT, |e| extract(e, true)).only(Level::Metric),
    editor("extract_sum_metric", EXTRACT, |e| extract(e, false)).only(Level::Metric),
    editor("convert_sum_to_gauge", &[], |e| {
        if let Some(Metric { data, .. }) = &mut e.frame.metric
            && let Some(Data::Sum(sum)) = data
        {
            *data = Some(Data::Gauge(Gauge { data_points: take(&mut sum.data_points) }));
        }
        Ok(())
    })
    .only(Level::Metric),
    editor(
        "convert_gauge_to_sum",
        &[("string_agg_temp", OneOf(&["delta", "cumulative"])), ("monotonic", Flag)],
        to_sum,
    )
    .only(Level::Metric),
];

/// The value of the first point that has the key. Go looks no further.
fn first_with_key(a: Arguments<'_>) -> Outcome<Option<Val<'_>>> {
    let (key, data) = (a.text(0)?, a.frame.metric.as_ref().and_then(|metric| metric.data.as_ref()));
    each_point_list!(data, |it| it.data_points.iter().find_map(|point| point.attributes.entry(&key)))
        .map(|found| found.map(Val::of_pair))
        .ok_or(Fault::Invalid("the metric has no type"))
}

fn to_sum(e: &mut Edit<'_, '_>) -> Outcome<()> {
    use AggregationTemporality::{Cumulative, Delta};
    let aggregation_temporality = if e.get(0)?.text()? == "delta" { Delta } else { Cumulative }.into();
    let is_monotonic = e.get(1)?.bool()?;
    if let Some(Metric { data, .. }) = &mut e.frame.metric
        && let Some(Data::Gauge(gauge)) = data
    {
        *data = Some(Data::Sum(Sum {
            data_points: take(&mut gauge.data_points),
            aggregation_temporality,
            is_monotonic,
        }));
    }
    Ok(())
}

fn extract(e: &mut Edit<'_, '_>, counts: bool) -> Outcome<()> {
    const UNFIT: Fault = Fault::Invalid("expected a summary, or a histogram that has a temporality");
    let (is_monotonic, suffix) =
        (e.get(0)?.bool()?, e.or(1, if counts { "_count" } else { "_sum" })?.text()?);
    let metric = e.frame.metric.as_ref().ok_or(UNFIT)?;
    macro_rules! points {
        ($data:ident) => {{
            let points = $data.data_points.iter().filter_map(|point| {
                Some(NumberDataPoint {
                    value: Some(if counts {
                        Value::AsInt(point.count as i64)
                    } else {
                        Value::AsDouble(Option::from(point.sum)?)
                    }),
                    attributes: point.attributes.clone(),
                    start_time_unix_nano: point.start_time_unix_nano,
                    time_unix_nano: point.time_unix_nano,
                    ..Default::default()
                })
            });
            points.collect::<Vec<_>>()
        }};
    }
    let (aggregation_temporality, data_points) = match &metric.data {
        Some(Data::Histogram(it)) if it.aggregation_temporality != 0 => {
            (it.aggregation_temporality, points!(it))
        }
        Some(Data::ExponentialHistogram(it)) if it.aggregation_temporality != 0 => {
            (it.aggregation_temporality, points!(it))
        }
        Some(Data::Summary(it)) => (AggregationTemporality::Cumulative.into(), points!(it)),
        _ => return Err(UNFIT),
    };
    if data_points.is_empty() {
        return Ok(());
    }
    let weight: usize =
        data_points.iter().map(|point| ENTRY + Val::Map((&point.attributes).into()).weight()).sum();
    let made = Metric {
        name: format!("{}{suffix}", metric.name),
        description: metric.description.clone(),
        unit: if counts { "1".into() } else { metric.unit.clone() },
        metadata: Vec::new(),
        data: Some(Data::Sum(Sum { data_points, aggregation_temporality, is_monotonic })),
    };
    e.frame.scratch.grow(0, weight + made.name.len() + made.description.len() + made.unit.len())?;
    e.frame.scratch.made.push(made);
    Ok(())
}
