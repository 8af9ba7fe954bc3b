//! From a tree of names to one of pointers, for one context.

use pipespan_core::config::suggest;

use crate::{
    data::{Frame, Path, Scratch, fields_of, is_lacking},
    error::Mistake,
    expr::{Expr, Keys, Test},
    functions::{self, Argument, Arguments, Body, Change, Function, Kind},
    level::{Level, enum_named},
    syntax::{Call, Form, Node},
    value::Val,
};

type Compiled<T> = Result<T, Mistake>;

#[derive(Clone, Copy)]
pub(crate) struct Compiler {
    pub(crate) level: Level,
    /// Whether the level was inferred, so that every path must name its own.
    pub(crate) needs_prefix: bool,
}

impl Compiler {
    pub(crate) fn editor(self, call: &Call) -> Compiled<(Change, Vec<Argument>)> {
        let function = self.function(call.at, &call.name)?;
        let Body::Editor(change) = function.body else {
            let what = format!(
                "`{}` only gives a value; a statement starts with an editor, such as `set`",
                function.name
            );
            return Err(Mistake::new(call.at, what));
        };
        Ok((change, self.arguments(function, call)?))
    }

    pub(crate) fn test(self, node: &Node) -> Compiled<Test> {
        let each = |parts: &[Node]| parts.iter().map(|part| self.test(part)).collect::<Compiled<_>>();
        Ok(match &node.form {
            Form::Literal(Val::Bool(_)) | Form::Call(..) => Test::Is(self.value(node)?),
            Form::Compare(a, comparison, b) => Test::Compare(self.value(a)?, *comparison, self.value(b)?),
            Form::Not(inner) => Test::Not(self.test(inner)?.into()),
            Form::All(parts) => Test::All(each(parts)?),
            Form::Any(parts) => Test::Any(each(parts)?),
            _ => {
                return Err(Mistake::new(
                    node.at,
                    "expected a condition; compare the value, as in `== true`",
                ));
            }
        })
    }

    fn value(self, node: &Node) -> Compiled<Expr> {
        let is_constant = |expr: &Expr| expr.constant().is_some();
        Ok(match &node.form {
            Form::Literal(value) => Expr::Constant(value.clone()),
            Form::Symbol(name) => Expr::Constant(self.symbol(node.at, name)?.into()),
            Form::Path(words, keys) => Expr::Path(self.path(node.at, words, keys)?),
            Form::Call(call, keys) => self.converter(call, keys)?,
            Form::List(items) => {
                let items = self.values(items)?;
                folded(items.iter().all(is_constant), Expr::List(items))
            }
            Form::Map(entries) => {
                let values = self.values(entries.iter().map(|(_, value)| value))?;
                let keys = entries.iter().map(|(key, _)| key.clone()).collect();
                folded(values.iter().all(is_constant), Expr::Map(keys, values))
            }
            Form::Negative(inner) => {
                let inner = self.operand(inner)?;
                folded(is_constant(&inner), Expr::Negative(inner.into()))
            }
            Form::Math(first, rest) => {
                let first = self.operand(first)?;
                let rest = rest.iter().map(|(operator, node)| Ok((*operator, self.operand(node)?)));
                let rest = rest.collect::<Compiled<Vec<_>>>()?;
                let is_known = is_constant(&first) && rest.iter().all(|(_, expr)| is_constant(expr));
                folded(is_known, Expr::Math(first.into(), rest))
            }
            Form::Compare(..) | Form::Not(_) | Form::All(_) | Form::Any(_) => {
                return Err(Mistake::new(node.at, "expected a value, found a condition"));
            }
        })
    }

    fn values<'n>(self, nodes: impl IntoIterator<Item = &'n Node>) -> Compiled<Vec<Expr>> {
        nodes.into_iter().map(|node| self.value(node)).collect()
    }

    fn operand(self, node: &Node) -> Compiled<Expr> {
        match node.form {
            Form::Literal(Val::Int(_) | Val::Float(_)) => self.value(node),
            Form::Literal(_) | Form::List(_) | Form::Map(_) => Err(Mistake::new(
                node.at,
                "arithmetic takes numbers, times and durations; `Concat` joins strings",
            )),
            _ => self.value(node),
        }
    }

    fn symbol(self, at: usize, name: &str) -> Compiled<i64> {
        match enum_named(name) {
            Some((value, home)) if self.level.sees(home) => Ok(value),
            Some((_, home)) => {
                Err(Mistake::new(at, format_args!("`{name}` needs the `{}` context", home.name())))
            }
            None => Err(Mistake::about(at, "unknown enum", name, "a string takes double quotes")),
        }
    }

    fn path(self, at: usize, words: &[String], keys: &[Node]) -> Compiled<Path> {
        let (context, written) = (self.level.name(), words.join("."));
        let unknown = |what: &str, advice: String| Err(Mistake::about(at, what, &written, advice));
        let (level, name) = match Level::of_prefix(&words[0]).filter(|_| words.len() > 1) {
            Some(level) if self.level.sees(level) => (level, words[1..].join(".")),
            Some(level) => {
                return unknown(
                    "unreachable path",
                    format!("the `{context}` context has no `{}`", level.name()),
                );
            }
            None if self.needs_prefix => {
                return unknown(
                    "no context in the path",
                    format!("start it with `{context}.`, or set `context`"),
                );
            }
            None => (self.level, written.clone()),
        };
        let Some(field) = fields_of(level).find(|field| field.name == name) else {
            if is_lacking(level, &name) {
                let what = format!("pipespan lacks the Go collector's path `{}.{name}`", level.name());
                return Err(Mistake::new(at, what));
            }
            return unknown("unknown path", suggest(&name, fields_of(level).map(|field| field.name)));
        };
        if name == "cache" && level != self.level {
            return unknown("unreachable path", format!("these statements have `{context}.cache`"));
        }
        if keys.len() > field.most_keys() {
            return Err(Mistake::new(keys[field.most_keys()].at, format_args!("too many keys for `{name}`")));
        }
        Ok(Path { field, keys: Keys::new(self.values(keys)?) })
    }

    fn function(self, at: usize, name: &str) -> Compiled<&'static Function> {
        let Some(function) = functions::named(name) else {
            return Err(match functions::is_lacking(name) {
                true => Mistake::new(at, format_args!("pipespan lacks the Go collector's function `{name}`")),
                false => Mistake::about(at, "unknown function", name, functions::advice(name)),
            });
        };
        match function.only.filter(|only| *only != self.level) {
            Some(only) => Err(Mistake::new(at, format_args!("`{name}` needs the `{}` context", only.name()))),
            None => Ok(function),
        }
    }

    fn converter(self, call: &Call, keys: &[Node]) -> Compiled<Expr> {
        let function = self.function(call.at, &call.name)?;
        let (Body::Pure(convert) | Body::Live(convert)) = function.body else {
            return Err(Mistake::new(
                call.at,
                format_args!("`{}` is an editor, and gives no value", function.name),
            ));
        };
        let (arguments, keys) = (self.arguments(function, call)?, Keys::new(self.values(keys)?));
        let is_known = matches!((&function.body, &keys), (Body::Pure(_), Keys::Constant(_)))
            && arguments.iter().all(Argument::is_constant);
        Ok(folded(is_known, Expr::Call(convert, arguments, keys)))
    }

    fn arguments(self, function: &Function, call: &Call) -> Compiled<Vec<Argument>> {
        let wrong =
            |at, what: &str| Mistake::new(at, format_args!("{what}; it is `{}`", function.signature()));
        let mut all: Vec<Argument> = function.parameters.iter().map(|_| Argument::Absent).collect();
        let mut has_named = false;
        for (position, (name, node)) in call.arguments.iter().enumerate() {
            let index = match name {
                Some(name) => {
                    function.position_of(name).ok_or_else(|| wrong(node.at, "no such parameter"))?
                }
                None if has_named => return Err(wrong(node.at, "named arguments come last")),
                None => position,
            };
            has_named |= name.is_some();
            match all.get(index) {
                Some(Argument::Absent) => all[index] = self.argument(function, index, node)?,
                Some(_) => return Err(wrong(node.at, "the argument is given twice")),
                None => return Err(wrong(node.at, "too many arguments")),
            }
        }
        if all[..function.required()].iter().any(|argument| matches!(argument, Argument::Absent)) {
            return Err(wrong(call.at, "too few arguments"));
        }
        let checked =
            (function.check)(Arguments { all: &all, frame: &Frame::new(None, &mut Scratch::new()) });
        checked.map_err(|fault| Mistake::new(call.at, format_args!("`{}`: {fault}", function.name)))?;
        Ok(all)
    }

    fn argument(self, function: &Function, index: usize, node: &Node) -> Compiled<Argument> {
        let (name, kind) = function.parameters[index];
        let name = name.trim_end_matches('?');
        let wrong =
            |what: String| Mistake::new(node.at, format_args!("`{name}` of `{}`: {what}", function.name));
        match (kind, &node.form) {
            (Kind::Target, Form::Path(words, keys)) => {
                let path = self.path(node.at, words, keys)?;
                if path.field.is_writable() {
                    Ok(Argument::Target(path))
                } else {
                    Err(wrong("the path is read-only".into()))
                }
            }
            (Kind::Target, _) => Err(wrong("expected a path".into())),
            (Kind::Converter, Form::Symbol(name)) => {
                match self.function(node.at, name)? {
                    given @ Function {
                        body: Body::Pure(convert), parameters: [(_, Kind::Text), ..], ..
                    } if given.required() == 1 => Ok(Argument::Converter(*convert)),
                    _ => Err(wrong("expected a converter of one string, such as `SHA256`".into())),
                }
            }
            (Kind::Converter, _) => Err(wrong("expected a converter's name, such as `SHA256`".into())),
            _ => kind.accept(self.value(node)?).map_err(wrong),
        }
    }
}

/// Works out now what does not depend on the data. What fails is left to fail for each item, as in Go.
fn folded(is_known: bool, expr: Expr) -> Expr {
    // Each constant stays in memory, and a short statement can make a large one.
    const LARGEST: usize = 1 << 20;
    let eval = || expr.eval(&Frame::new(None, &mut Scratch::new())).map(Val::into_owned).ok();
    is_known.then(eval).flatten().filter(|value| value.weight() <= LARGEST).map_or(expr, Expr::Constant)
}
