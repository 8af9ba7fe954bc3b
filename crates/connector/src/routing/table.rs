//! The routing table, and what it makes of a batch.

use pipespan_core::{
    Batch, Data, Refusal,
    config::{ConfigError, Item, Pattern, REDACTED, Section, Setting, suggest},
};
use pipespan_ottl::{ErrorMode, Selection};

pub(super) struct Table {
    rows: Vec<Row>,
    default: Vec<usize>,
    /// Each pipeline that is named, once, and where it is first named. Rows hold positions in this.
    pipelines: Named,
}

type Named = Vec<(String, String)>;

struct Row {
    test: Test,
    copies: bool,
    pipelines: Vec<usize>,
}

enum Test {
    Ottl(Selection),
    Header(Header),
}

/// The older `request` context, which is not OTTL.
#[derive(PartialEq)]
struct Header {
    name: String,
    value: String,
    is_equal: bool,
}

impl Setting for Header {
    fn parse(item: &mut Item<'_>) -> Result<Header, ConfigError> {
        let form =
            Pattern::new(r#"^\s*request\["(.*)"\]\s*([=!]=)\s*"(.*)"\s*$"#).map_err(|why| item.error(why))?;
        let text = String::parse(item)?;
        let parts =
            form.captures(&text).filter(|_| text.matches("==").chain(text.matches("!=")).count() == 1);
        let parts = parts
            .ok_or_else(|| item.error(r#"expected `request["name"] == "value"`, or the same with `!=`"#))?;
        if item.node().expanded {
            item.show(REDACTED);
        }
        Ok(Header { name: parts[1].to_lowercase(), value: parts[3].into(), is_equal: &parts[2] == "==" })
    }
}

impl Header {
    /// A request that lacks the header matches neither `==` nor `!=`.
    fn matches(&self, batch: &Batch) -> bool {
        let holds =
            |(name, value): &(String, String)| *name == self.name && (*value == self.value) == self.is_equal;
        batch.origin().is_some_and(|origin| origin.metadata.iter().any(holds))
    }
}

impl Test {
    fn repeats(&self, other: &Test) -> bool {
        match (self, other) {
            (Test::Ottl(a), Test::Ottl(b)) => a.repeats(b),
            (Test::Header(a), Test::Header(b)) => a == b,
            _ => false,
        }
    }
}

fn read_pipelines(s: &mut Section<'_>, key: &str, named: &mut Named) -> Result<Vec<usize>, ConfigError> {
    let mut positions = Vec::new();
    for id in s.list::<String>(key)? {
        positions.push(named.iter().position(|(known, _)| *known == id).unwrap_or_else(|| {
            named.push((id, s.error(key, "").to_string()));
            named.len() - 1
        }));
    }
    positions.sort_unstable();
    positions.dedup();
    Ok(positions)
}

fn read_row(item: &mut Item<'_>, mode: ErrorMode, named: &mut Named) -> Result<Row, ConfigError> {
    let is_request = item.node().get("context").is_some_and(|node| node.text.eq_ignore_ascii_case("request"));
    item.section(|s| {
        let test = match is_request {
            true => s.get::<String>("context").and_then(|_| s.require("condition")).map(Test::Header)?,
            false => Test::Ottl(Selection::read(s, mode)?),
        };
        let copies = s.choice("action", &[("move", false), ("copy", true)])?;
        let pipelines = read_pipelines(s, "pipelines", named)?;
        if pipelines.is_empty() {
            return Err(s.fault("`pipelines` needs at least one pipeline"));
        }
        Ok(Row { test, copies, pipelines })
    })
}

impl Table {
    pub(super) fn read(s: &mut Section<'_>) -> Result<Table, ConfigError> {
        let (mode, mut pipelines, mut rows) = (ErrorMode::read(s)?, Named::new(), Vec::<Row>::new());
        let written = s.get_with("table", |list| list.each(|item| read_row(item, mode, &mut pipelines)))?;
        for (index, row) in written.into_iter().flatten().enumerate() {
            match rows.iter().any(|earlier| earlier.test.repeats(&row.test)) {
                true => s.warn(
                    "table",
                    format_args!("`table[{index}]` is ignored: an earlier row has its condition"),
                ),
                false => rows.push(row),
            }
        }
        let default = read_pipelines(s, "default_pipelines", &mut pipelines)?;
        if rows.is_empty() {
            return Err(s.fault("`table` needs at least one row"));
        }
        Ok(Table { rows, default, pipelines })
    }

    /// Where each of the table's pipelines is among those that the connector feeds with one signal.
    pub(super) fn positions_in(&self, fed: &[&str]) -> Result<Vec<usize>, ConfigError> {
        let position = |(id, place): &(String, String)| {
            fed.iter().position(|it| it == id).ok_or_else(|| {
                let advice = suggest(id, fed.iter().copied());
                let what = format!(
                    "`{id}` is not a pipeline that receives this signal from the connector; {advice}"
                );
                ConfigError::new(&Default::default(), place, what)
            })
        };
        self.pipelines.iter().map(position).collect()
    }

    /// What each of the table's pipelines gets.
    pub(super) fn divide(&self, batch: Batch) -> Result<Vec<Option<Batch>>, Refusal> {
        let (mut rest, mut parts) = (Some(batch), vec![None; self.pipelines.len()]);
        for row in &self.rows {
            let taken = match &row.test {
                Test::Ottl(selection) => selection.take(&mut rest, row.copies)?,
                Test::Header(header) if row.copies => rest.as_ref().filter(|it| header.matches(it)).cloned(),
                Test::Header(header) => rest.take_if(|batch| header.matches(batch)),
            };
            hand_out(taken, &row.pipelines, &mut parts);
        }
        hand_out(rest, &self.default, &mut parts);
        Ok(parts)
    }
}

fn hand_out(batch: Option<Batch>, pipelines: &[usize], parts: &mut [Option<Batch>]) {
    let Some(mut batch) = batch else { return };
    if pipelines.len() > 1 {
        // As bytes, the copies cost nothing.
        batch.protobuf();
    }
    for (&index, copy) in pipelines.iter().zip(std::iter::repeat_n(batch, pipelines.len())) {
        let Some(earlier) = &mut parts[index] else {
            parts[index] = Some(copy);
            continue;
        };
        match (earlier.data_mut(), copy.into_data()) {
            (Data::Traces(all), Data::Traces(more)) => all.extend(more),
            (Data::Metrics(all), Data::Metrics(more)) => all.extend(more),
            (Data::Logs(all), Data::Logs(more)) => all.extend(more),
            _ => unreachable!("the parts of a batch have its signal"),
        }
    }
}
