//! From text to a tree. Names are not looked up yet, as what they mean depends on the context.

mod lexer;
mod parser;

pub(crate) use parser::parse;

use crate::{
    operators::{Arithmetic, Comparison},
    value::Val,
};

/// A part of a statement, and its byte offset.
pub(crate) struct Node {
    pub(crate) at: usize,
    pub(crate) form: Form,
}

/// Chains of operators are lists, so that the tree is only as deep as its brackets.
pub(crate) enum Form {
    Literal(Val<'static>),
    /// An enum, or a converter that is given as an argument.
    Symbol(String),
    Path(Vec<String>, Vec<Node>),
    Call(Call, Vec<Node>),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
    Negative(Box<Node>),
    Math(Box<Node>, Vec<(Arithmetic, Node)>),
    Compare(Box<Node>, Comparison, Box<Node>),
    Not(Box<Node>),
    All(Vec<Node>),
    Any(Vec<Node>),
}

pub(crate) struct Call {
    pub(crate) at: usize,
    pub(crate) name: String,
    pub(crate) arguments: Vec<(Option<String>, Node)>,
}

/// A statement, or a condition, which has no editor.
#[derive(Default)]
pub(crate) struct Syntax {
    pub(crate) editor: Option<Call>,
    pub(crate) condition: Option<Node>,
    /// The first word of each path.
    pub(crate) roots: Vec<String>,
    /// The functions and enums that it uses.
    pub(crate) names: Vec<String>,
}
