//! Compiled expressions, and their evaluation.

use std::borrow::Cow;

use crate::{
    data::{Frame, Path},
    error::{ENTRY, Fault, Outcome, fits},
    functions::{Argument, Arguments, Convert},
    operators::{Arithmetic, Comparison, negated},
    value::{Val, map_of},
};

pub(crate) enum Expr {
    Constant(Val<'static>),
    Path(Path),
    Call(Convert, Vec<Argument>, Keys),
    List(Vec<Expr>),
    Map(Vec<String>, Vec<Expr>),
    Negative(Box<Expr>),
    Math(Box<Expr>, Vec<(Arithmetic, Expr)>),
}

impl Expr {
    pub(crate) fn eval<'a>(&'a self, frame: &'a Frame<'a>) -> Outcome<Val<'a>> {
        match self {
            Expr::Constant(value) => Ok(value.borrowed()),
            Expr::Path(path) => path.get(frame),
            Expr::Call(convert, all, keys) => {
                let mut value = convert(Arguments { all, frame })?;
                if let Val::Text(Cow::Owned(text)) = &value {
                    fits(text.len())?;
                }
                for key in keys.eval(frame)?.iter() {
                    value =
                        value.child(key)?.ok_or(Fault::Invalid("the converter's result lacks the key"))?;
                }
                Ok(value)
            }
            Expr::List(items) => Ok(stored(items, frame)?.into()),
            Expr::Map(keys, values) => Ok(map_of(keys.iter().cloned().zip(stored(values, frame)?)).into()),
            Expr::Negative(inner) => negated(inner.eval(frame)?),
            Expr::Math(first, rest) => rest.iter().try_fold(first.eval(frame)?, |left, (operator, right)| {
                operator.apply(left, right.eval(frame)?)
            }),
        }
    }

    /// The value, without a hold on the data.
    pub(crate) fn detached(&self, frame: &Frame<'_>) -> Outcome<Val<'_>> {
        match self {
            Expr::Constant(value) => Ok(value.borrowed()),
            _ => Ok(self.eval(frame)?.into_owned()),
        }
    }

    pub(crate) fn constant(&self) -> Option<Val<'_>> {
        if let Expr::Constant(value) = self { Some(value.borrowed()) } else { None }
    }
}

fn stored(items: &[Expr], frame: &Frame<'_>) -> Outcome<Vec<pipespan_core::proto::AnyValue>> {
    let mut weight = 0;
    let store = |item: &Expr| {
        let value = item.eval(frame)?;
        weight += ENTRY + value.weight();
        fits(weight).and_then(|()| value.stored())
    };
    items.iter().map(store).collect()
}

/// What stands in square brackets after a path or a converter.
pub(crate) enum Keys {
    Constant(Vec<Val<'static>>),
    Computed(Vec<Expr>),
}

impl Keys {
    pub(crate) fn new(keys: Vec<Expr>) -> Keys {
        let constants: Option<_> = keys.iter().map(|key| key.constant().map(Val::into_owned)).collect();
        constants.map_or(Keys::Computed(keys), Keys::Constant)
    }

    pub(crate) fn count(&self) -> usize {
        match self {
            Keys::Constant(keys) => keys.len(),
            Keys::Computed(keys) => keys.len(),
        }
    }

    pub(crate) fn eval(&self, frame: &Frame<'_>) -> Outcome<Cow<'_, [Val<'static>]>> {
        match self {
            Keys::Constant(keys) => Ok(keys.into()),
            Keys::Computed(keys) => keys.iter().map(|key| key.eval(frame).map(Val::into_owned)).collect(),
        }
    }
}

/// A compiled condition.
pub(crate) enum Test {
    Is(Expr),
    Compare(Expr, Comparison, Expr),
    Not(Box<Test>),
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl Test {
    pub(crate) fn holds(&self, frame: &Frame<'_>) -> Outcome<bool> {
        // The first part that is `decisive`, or that fails, ends a chain.
        let chain = |parts: &[Test], decisive: bool| {
            let end = parts.iter().map(|part| part.holds(frame)).find(|result| *result != Ok(!decisive));
            end.unwrap_or(Ok(!decisive))
        };
        match self {
            Test::Is(value) => value.eval(frame)?.bool(),
            Test::Compare(a, comparison, b) => Ok(comparison.holds(&a.eval(frame)?, &b.eval(frame)?)),
            Test::Not(inner) => Ok(!inner.holds(frame)?),
            Test::All(parts) => chain(parts, false),
            Test::Any(parts) => chain(parts, true),
        }
    }
}
