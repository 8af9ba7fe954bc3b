//! The grammar. It never backtracks: conditions and values share one ladder of precedence, and the compiler
//! tells them apart.

use super::{
    Call, Form, Node, Syntax,
    lexer::{Token, tokens},
};
use crate::{
    error::{MAX_NESTING, MAX_SOURCE, Mistake},
    operators::{Arithmetic, Comparison},
    value::Val,
};

type Parsed<T> = Result<T, Mistake>;

const COMPARISONS: [(&str, Comparison); 6] = [
    ("==", Comparison::Equal),
    ("!=", Comparison::Unequal),
    ("<", Comparison::Less),
    ("<=", Comparison::AtMost),
    (">", Comparison::Greater),
    (">=", Comparison::AtLeast),
];

pub(crate) fn parse(source: &str, is_statement: bool) -> Parsed<Syntax> {
    if source.len() > MAX_SOURCE {
        return Err(Mistake::new(
            MAX_SOURCE,
            format_args!("too long: the limit is {} KiB", MAX_SOURCE >> 10),
        ));
    }
    let mut parser = Parser { tokens: tokens(source)?, next: 0, depth: 0, syntax: Syntax::default() };
    if is_statement {
        let (at, name) = (parser.at(), parser.name("an editor, such as `set(...)`")?);
        parser.syntax.editor = Some(parser.call(at, name)?);
    }
    if !is_statement || parser.eat("where") {
        parser.syntax.condition = Some(parser.expression()?);
    }
    match parser.peek(0) {
        Token::End => Ok(parser.syntax),
        _ if parser.syntax.condition.is_none() => Err(parser.expected("`where` or the end")),
        _ => Err(parser.expected("`and`, `or`, a comparison such as `==`, or the end")),
    }
}

struct Parser<'s> {
    tokens: Vec<(usize, Token<'s>)>,
    next: usize,
    depth: usize,
    syntax: Syntax,
}

impl<'s> Parser<'s> {
    fn at(&self) -> usize {
        self.tokens[self.next].0
    }

    fn peek(&self, ahead: usize) -> &Token<'s> {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(_, token)| token)
    }

    fn sees(&self, ahead: usize, mark: &str) -> bool {
        matches!(self.peek(ahead), Token::Mark(found) if *found == mark)
    }

    fn eat(&mut self, mark: &str) -> bool {
        let is_there = self.sees(0, mark);
        self.next += usize::from(is_there);
        is_there
    }

    fn eat_one<T: Copy>(&mut self, marks: &[(&str, T)]) -> Option<T> {
        marks.iter().find(|(mark, _)| self.eat(mark)).map(|(_, meaning)| *meaning)
    }

    fn expected(&self, what: &str) -> Mistake {
        Mistake::new(self.at(), format_args!("expected {what}"))
    }

    fn expect(&mut self, mark: &str) -> Parsed<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn name(&mut self, what: &str) -> Parsed<&'s str> {
        let Token::Name(name) = *self.peek(0) else { return Err(self.expected(what)) };
        self.next += 1;
        Ok(name)
    }

    fn expression(&mut self) -> Parsed<Node> {
        if self.depth > MAX_NESTING {
            let what = format!("nested too deeply: the limit is {MAX_NESTING} brackets");
            return Err(Mistake::new(self.at(), what));
        }
        self.depth += 1;
        let node = self.joined("or", Form::Any, |parser| parser.joined("and", Form::All, Parser::negation));
        self.depth -= 1;
        node
    }

    fn joined(
        &mut self,
        mark: &str,
        form: fn(Vec<Node>) -> Form,
        part: fn(&mut Self) -> Parsed<Node>,
    ) -> Parsed<Node> {
        let mut parts = vec![part(self)?];
        while self.eat(mark) {
            parts.push(part(self)?);
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Node { at: parts[0].at, form: form(parts) } })
    }

    fn negation(&mut self) -> Parsed<Node> {
        let (at, is_negated) = (self.at(), self.eat("not"));
        let mut node = self.sum()?;
        if let Some(comparison) = self.eat_one(&COMPARISONS) {
            node = Node { at: node.at, form: Form::Compare(node.into(), comparison, self.sum()?.into()) };
        }
        Ok(if is_negated { Node { at, form: Form::Not(node.into()) } } else { node })
    }

    fn sum(&mut self) -> Parsed<Node> {
        self.math([("+", Arithmetic::Add), ("-", Arithmetic::Subtract)], |parser| {
            parser.math([("*", Arithmetic::Multiply), ("/", Arithmetic::Divide)], Parser::signed)
        })
    }

    fn math(&mut self, marks: [(&str, Arithmetic); 2], part: fn(&mut Self) -> Parsed<Node>) -> Parsed<Node> {
        let (first, mut rest) = (part(self)?, Vec::new());
        while let Some(operator) = self.eat_one(&marks) {
            rest.push((operator, part(self)?));
        }
        Ok(if rest.is_empty() { first } else { Node { at: first.at, form: Form::Math(first.into(), rest) } })
    }

    fn signed(&mut self) -> Parsed<Node> {
        let (at, sign) = (self.at(), self.eat_one(&[("-", true), ("+", false)]));
        let node = Node { at: self.at(), form: self.value()? };
        Ok(if sign == Some(true) { Node { at, form: Form::Negative(node.into()) } } else { node })
    }

    fn value(&mut self) -> Parsed<Form> {
        let (at, token) = self.tokens[self.next].clone();
        if !matches!(token, Token::Literal(_) | Token::Name(_) | Token::Mark("(" | "[" | "{")) {
            return Err(self.expected("a value"));
        }
        self.next += 1;
        match token {
            Token::Literal(value) => Ok(Form::Literal(value)),
            Token::Name(name) if self.sees(0, "(") => Ok(Form::Call(self.call(at, name)?, self.keys()?)),
            Token::Name(name) if name.starts_with(|c: char| c.is_ascii_uppercase()) => {
                self.syntax.names.push(name.into());
                Ok(Form::Symbol(name.into()))
            }
            Token::Name(name) => self.path(name),
            Token::Mark("[") => self.listed("]", Parser::expression).map(Form::List),
            Token::Mark("{") => self.map(),
            _ if self.sees_lambda() => Err(Mistake::new(at, "pipespan lacks the Go collector's lambdas")),
            _ => {
                let inner = self.expression()?;
                self.expect(")").map(|()| inner.form)
            }
        }
    }

    fn sees_lambda(&self) -> bool {
        let is_parameter = |ahead: &usize| matches!(self.peek(*ahead), Token::Name(_) | Token::Mark(","));
        let parameters = (0..).take_while(is_parameter).count();
        self.sees(parameters, ")") && self.sees(parameters + 1, "=>")
    }

    fn path(&mut self, root: &str) -> Parsed<Form> {
        self.syntax.roots.push(root.into());
        let mut words = vec![root.to_owned()];
        while self.eat(".") {
            words.push(self.name("the name of a field")?.into());
        }
        Ok(Form::Path(words, self.keys()?))
    }

    fn keys(&mut self) -> Parsed<Vec<Node>> {
        let mut keys = Vec::new();
        while self.eat("[") {
            keys.push(self.expression()?);
            self.expect("]")?;
        }
        Ok(keys)
    }

    fn call(&mut self, at: usize, name: &str) -> Parsed<Call> {
        self.syntax.names.push(name.into());
        self.expect("(")?;
        let arguments = self.listed(")", |parser| {
            let name =
                if parser.sees(1, "=") { Some(parser.name("a parameter's name")?.into()) } else { None };
            parser.next += usize::from(name.is_some());
            Ok((name, parser.expression()?))
        })?;
        Ok(Call { at, name: name.into(), arguments })
    }

    fn listed<T>(&mut self, close: &str, entry: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut entries = Vec::new();
        while !self.eat(close) {
            if !entries.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            entries.push(entry(self)?);
        }
        Ok(entries)
    }

    fn map(&mut self) -> Parsed<Form> {
        let mut entries = Vec::new();
        while !self.eat("}") {
            let Token::Literal(Val::Text(key)) = self.peek(0).clone() else {
                return Err(self.expected("a key in double quotes, or `}`"));
            };
            self.next += 1;
            self.expect(":")?;
            entries.push((key.into(), self.expression()?));
            self.eat(",");
        }
        Ok(Form::Map(entries))
    }
}
