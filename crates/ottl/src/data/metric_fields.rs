//! The paths of metrics and data points, which differ with the metric's type.

use pipespan_core::{
    each_point_list,
    proto::{
        AnyValue, Metric, Value,
        metrics::{NumberDataPoint, metric::Data, number_data_point::Value as Number},
    },
};

use super::{
    Frame,
    codecs::{Codec, Parts, Plain, Time},
    fields::{Access, Field, field, write},
    frame::Part,
};
use crate::{error::Outcome, value::Val};

/// Evaluates an expression for the data of a metric of one of these types.
macro_rules! of_type {
    ($data:expr, $($kind:ident)|+, |$it:ident| $body:expr) => {
        match $data {
            $(Some(Data::$kind($it)) => Some($body),)+
            _ => None,
        }
    };
}

/// A field that the points of these types have.
macro_rules! point {
    ($name:literal, $($kind:ident)|+, $member:ident as $codec:ty) => {
        Field {
            name: $name,
            get: |f| of_type!(&f.metric.as_ref()?.data, $($kind)|+, |it| <$codec>::get(&it.data_points.get(f.index)?.$member)),
            access: Access::Set(|f, value| of_type!(&mut f.metric.as_mut()?.data, $($kind)|+, |it| {
                write::<$codec, _>(&mut it.data_points.get_mut(f.index)?.$member, value)
            })),
        }
    };
    ($name:literal, $member:ident as $codec:ty) => {
        point!($name, Gauge | Sum | Histogram | ExponentialHistogram | Summary, $member as $codec)
    };
}

pub(super) static METRIC: &[Field] = &[
    field!("name", Metric.name as Plain),
    field!("description", Metric.description as Plain),
    field!("unit", Metric.unit as Plain),
    field!("metadata", map Metric.metadata),
    Field {
        name: "type",
        get: |f| {
            Some(Val::Int(match Metric::of(f)?.data {
                None => 0,
                Some(Data::Gauge(_)) => 1,
                Some(Data::Sum(_)) => 2,
                Some(Data::Histogram(_)) => 3,
                Some(Data::ExponentialHistogram(_)) => 4,
                Some(Data::Summary(_)) => 5,
            }))
        },
        // Go takes any value, and changes nothing.
        access: Access::Set(|_, _| Some(Ok(()))),
    },
    Field {
        name: "aggregation_temporality",
        get: |f| {
            of_type!(&Metric::of(f)?.data, Sum | Histogram | ExponentialHistogram, |it| Plain::get(
                &it.aggregation_temporality
            ))
        },
        access: Access::Set(|f, value| {
            let data = &mut Metric::of_mut(f)?.data;
            let field =
                of_type!(data, Sum | Histogram | ExponentialHistogram, |it| &mut it.aggregation_temporality);
            Some(write::<Plain, i32>(field.unwrap_or(&mut 0), value))
        }),
    },
    Field {
        name: "is_monotonic",
        get: |f| of_type!(&Metric::of(f)?.data, Sum, |it| it.is_monotonic.into()),
        access: Access::Set(|f, value| {
            let field = of_type!(&mut Metric::of_mut(f)?.data, Sum, |it| &mut it.is_monotonic);
            Some(value.bool().map(|yes| *field.unwrap_or(&mut false) = yes))
        }),
    },
    Field {
        name: "data_points",
        get: |f| each_point_list!(&Metric::of(f)?.data, |it| Parts::get(&it.data_points)),
        access: Access::Set(|f, value| {
            each_point_list!(&mut Metric::of_mut(f)?.data, |it| write::<Parts, _>(&mut it.data_points, value))
        }),
    },
];

pub(super) static POINT: &[Field] = &[
    Field {
        name: "attributes",
        get: |f| {
            each_point_list!(&Metric::of(f)?.data, |it| Val::Map(
                (&it.data_points.get(f.index)?.attributes).into()
            ))
        },
        access: Access::Map(|f| {
            each_point_list!(&mut f.metric.as_mut()?.data, |it| &mut it
                .data_points
                .get_mut(f.index)?
                .attributes)
        }),
    },
    point!("time", time_unix_nano as Time),
    point!("time_unix_nano", time_unix_nano as Plain),
    point!("start_time", start_time_unix_nano as Time),
    point!("start_time_unix_nano", start_time_unix_nano as Plain),
    point!("flags", flags as Plain),
    point!("count", Histogram | ExponentialHistogram | Summary, count as Plain),
    point!("sum", Histogram | ExponentialHistogram | Summary, sum as Plain),
    point!("bucket_counts", Histogram, bucket_counts as Plain),
    point!("explicit_bounds", Histogram, explicit_bounds as Plain),
    point!("scale", ExponentialHistogram, scale as Plain),
    point!("zero_count", ExponentialHistogram, zero_count as Plain),
    Field {
        name: "value_int",
        get: |f| Some(Val::Int(if let Some(Number::AsInt(value)) = number(f)?.value { value } else { 0 })),
        access: Access::Set(|f, value| set_number(f, value.int().map(Number::AsInt))),
    },
    Field {
        name: "value_double",
        get: |f| {
            Some(Val::Float(if let Some(Number::AsDouble(value)) = number(f)?.value { value } else { 0.0 }))
        },
        access: Access::Set(|f, value| set_number(f, value.float().map(Number::AsDouble))),
    },
];

fn number<'a>(frame: &'a Frame<'_>) -> Option<&'a NumberDataPoint> {
    of_type!(&Metric::of(frame)?.data, Gauge | Sum, |it| it.data_points.get(frame.index)?)
}

fn set_number(frame: &mut Frame<'_>, value: Outcome<Number>) -> Option<Outcome<()>> {
    let point =
        of_type!(&mut frame.metric.as_mut()?.data, Gauge | Sum, |it| it.data_points.get_mut(frame.index)?)?;
    Some(value.map(|value| point.value = Some(value)))
}

impl Codec<f64> for Plain {
    fn get(field: &f64) -> Val<'_> {
        Val::Float(*field)
    }

    fn put(value: Val<'_>) -> Outcome<f64> {
        value.float()
    }
}

impl Codec<Option<f64>> for Plain {
    fn get(field: &Option<f64>) -> Val<'_> {
        Val::Float(field.unwrap_or(0.0))
    }

    fn put(value: Val<'_>) -> Outcome<Option<f64>> {
        value.float().map(Some)
    }
}

macro_rules! lists {
    ($($rust:ty => $variant:ident),*) => {$(
        impl Codec<Vec<$rust>> for Plain {
            fn get(field: &Vec<$rust>) -> Val<'_> {
                Val::List(field.iter().map(|it| AnyValue { value: Some(Value::$variant(*it as _)) }).collect())
            }

            fn put(value: Val<'_>) -> Outcome<Vec<$rust>> {
                let list = if let Val::Nil = value { Vec::new().into() } else { value.list()? };
                list.iter().map(|item| <Plain as Codec<$rust>>::put(Val::of_any(item))).collect()
            }
        }
    )*};
}

lists!(u64 => IntValue, f64 => DoubleValue);
