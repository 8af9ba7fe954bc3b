//! Converters of lists and maps.

use std::cmp::Ordering;

use pipespan_core::{proto::AnyValue, text::of_value};

use super::{
    Arguments, Function,
    Kind::{Any, List, Map, OneOf},
    pure,
};
use crate::{
    error::Outcome,
    operators::equal,
    value::{Val, any_text},
};

pub(super) static ALL: &[Function] = &[
    pure("Coalesce", &[("values", List)], |a| {
        a.each(0)?.find(|value| !matches!(value, Ok(Val::Nil))).unwrap_or(Ok(Val::Nil))
    }),
    pure("ContainsValue", &[("target", List), ("item", Any)], |a| {
        Ok(position(&a.get(0)?.list()?, &a.get(1)?).is_some().into())
    }),
    pure("Index", &[("target", Any), ("value", Any)], |a| {
        let found = match a.get(0)? {
            Val::Text(text) => text.find(&*a.text(1)?),
            other => position(&other.list()?, &a.get(1)?),
        };
        Ok(Val::Int(found.map_or(-1, |at| at as i64)))
    }),
    pure("Keys", &[("target", Map)], |a| {
        Ok(Val::List(a.get(0)?.map()?.iter().map(|pair| any_text(&pair.key)).collect()))
    }),
    pure("Values", &[("target", Map)], |a| {
        Ok(Val::List(a.get(0)?.map()?.iter().map(|pair| pair.value.clone().unwrap_or_default()).collect()))
    }),
    pure("Len", &[("target", Any)], |a| {
        let length = match a.get(0)? {
            Val::Text(text) => text.len(),
            Val::Bytes(bytes) => bytes.len(),
            Val::List(list) => list.len(),
            Val::Map(map) => map.len(),
            Val::Parts(count) => count,
            other => return Err(other.is_not("a string, a list or a map")),
        };
        Ok(Val::Int(length as i64))
    }),
    pure("Sort", &[("target", Any), ("order?", OneOf(&["asc", "desc"]))], sort),
];

fn position(list: &[AnyValue], wanted: &Val<'_>) -> Option<usize> {
    list.iter().position(|item| equal(&Val::of_any(item), wanted))
}

/// Numbers are sorted as numbers, a mixed list as text, and one that nests not at all.
fn sort(a: Arguments<'_>) -> Outcome<Val<'_>> {
    let (list, is_descending) = (a.get(0)?.list()?, a.or(1, "asc")?.text()? == "desc");
    let values = || list.iter().map(Val::of_any);
    let number = |value| match value {
        Val::Int(number) => Some(number as f64),
        other => other.float().ok(),
    };
    fn arranged<K>(
        list: &[AnyValue],
        keys: Vec<K>,
        is_descending: bool,
        order: fn(&K, &K) -> Ordering,
    ) -> Val<'static> {
        let mut keyed: Vec<_> = keys.into_iter().zip(list).collect();
        keyed.sort_by(|a, b| if is_descending { order(&b.0, &a.0) } else { order(&a.0, &b.0) });
        Val::List(keyed.into_iter().map(|(_, item)| item.clone()).collect())
    }
    Ok(if values().any(|value| matches!(value, Val::List(_) | Val::Map(_) | Val::Bytes(_))) {
        Val::List(list)
    } else if let Ok(keys) = values().map(Val::int).collect() {
        arranged(&list, keys, is_descending, i64::cmp)
    } else if let Some(keys) = values().map(number).collect() {
        // NaN is the least.
        arranged(&list, keys, is_descending, |a: &f64, b| {
            a.partial_cmp(b).unwrap_or(b.is_nan().cmp(&a.is_nan()))
        })
    } else {
        arranged(
            &list,
            list.iter().map(|item| of_value(item.value.as_ref())).collect(),
            is_descending,
            Ord::cmp,
        )
    })
}
