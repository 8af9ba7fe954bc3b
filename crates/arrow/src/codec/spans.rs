//! The tables of a batch, to an OTLP export request. The numbers of its fields are those of OTLP's `trace.proto`.

use otel_arrow_dfe_pdata::{
    proto::opentelemetry::arrow::v1::ArrowPayloadType as Kind,
    schema::consts::{self as column, DROPPED_ATTRIBUTES_COUNT as DROPPED},
};
use prost::encoding;

use super::{
    Fault, Room,
    attributes::{Children, by_parent, put},
    columns::{Ints, Table, Texts},
    ipc::Tables,
};

pub(super) fn to_otlp(tables: &Tables, room: &mut Room) -> Result<Vec<u8>, Fault> {
    let table = |kind| tables.get(&kind).map(Table::of).unwrap_or_default();
    let (events, links) = (table(Kind::SpanEvents), table(Kind::SpanLinks));
    let event = Message::with(by_parent(table(Kind::SpanEventAttrs), 3, room)?, events)?
        .fixed64(1, events.ints(column::TIME_UNIX_NANO)?)
        .text(2, events.texts(column::NAME)?)
        .varint(4, events.ints(DROPPED)?);
    let link = Message::with(by_parent(table(Kind::SpanLinkAttrs), 4, room)?, links)?
        .id(1, links.texts(column::TRACE_ID)?)
        .id(2, links.texts(column::SPAN_ID)?)
        .text(3, links.texts(column::TRACE_STATE)?)
        .varint(5, links.ints(DROPPED)?)
        .fixed32(6, links.ints(column::FLAGS)?);
    let mut children = by_parent(table(Kind::SpanAttrs), 9, room)?;
    for (tag, table, message, sorted_by) in
        [(11, events, event, column::NAME), (13, links, link, column::TRACE_ID)]
    {
        let rows = (0..table.rows).map(|row| message.at(row, room)).collect::<Result<Vec<_>, _>>()?;
        let sorted_by = table.texts(sorted_by)?;
        let parents = table.ids(column::PARENT_ID, |row| sorted_by.at(row) == sorted_by.at(row - 1))?;
        for (parent, row) in parents.into_iter().zip(rows) {
            put(children.entry(parent.unwrap_or(0)).or_default(), tag, &row);
        }
    }

    let spans = table(Kind::Spans);
    let (resources, scopes) = (spans.nested(column::RESOURCE)?, spans.nested(column::SCOPE)?);
    let resource = Message::with(by_parent(table(Kind::ResourceAttrs), 1, room)?, resources)?
        .varint(2, resources.ints(DROPPED)?);
    let scope = Message::with(by_parent(table(Kind::ScopeAttrs), 3, room)?, scopes)?
        .text(1, scopes.texts(column::NAME)?)
        .text(2, scopes.texts(column::VERSION)?)
        .varint(4, scopes.ints(DROPPED)?);
    let span = span_message(children, spans)?;

    let (rows, mut request) = (Vec::from_iter(0..spans.rows), Vec::new());
    let (resource_urls, scope_urls) =
        (resources.texts(column::SCHEMA_URL)?, spans.texts(column::SCHEMA_URL)?);
    // Go gives one id to a scope that several resources share, so a scope ends where its resource does.
    for rows in rows.chunk_by(|a, b| resource.ids[*a] == resource.ids[*b]) {
        let mut of_resource = group(&resource, &resource_urls, rows[0], room)?;
        for rows in rows.chunk_by(|a, b| scope.ids[*a] == scope.ids[*b]) {
            let mut of_scope = group(&scope, &scope_urls, rows[0], room)?;
            for row in rows {
                put(&mut of_scope, 2, &span.at(*row, room)?);
            }
            put(&mut of_resource, 2, &of_scope);
        }
        put(&mut request, 1, &of_resource);
    }
    Ok(request)
}

fn span_message(children: Children, spans: Table<'_>) -> Result<Message, Fault> {
    let (starts, durations) =
        (spans.ints(column::START_TIME_UNIX_NANO)?, spans.ints(column::DURATION_TIME_UNIX_NANO)?);
    let status = spans.nested(column::STATUS)?;
    let (codes, words) = (status.ints(column::STATUS_CODE)?, status.texts(column::STATUS_MESSAGE)?);
    let times_and_status = move |row, out: &mut Vec<u8>| {
        encoding::sfixed64::encode(7, &starts.at(row), out);
        encoding::sfixed64::encode(8, &starts.at(row).wrapping_add(durations.at(row)), out);
        if codes.at(row) != 0 || !words.at(row).is_empty() {
            let mut status = Vec::new();
            put(&mut status, 2, words.at(row));
            encoding::int64::encode(3, &codes.at(row), &mut status);
            put(out, 15, &status);
        }
    };
    Ok(Message::with(children, spans)?
        .id(1, spans.texts(column::TRACE_ID)?)
        .id(2, spans.texts(column::SPAN_ID)?)
        .text(3, spans.texts(column::TRACE_STATE)?)
        .id(4, spans.texts(column::PARENT_SPAN_ID)?)
        .text(5, spans.texts(column::NAME)?)
        .varint(6, spans.ints(column::KIND)?)
        .varint(10, spans.ints(DROPPED)?)
        .varint(12, spans.ints(column::DROPPED_EVENTS_COUNT)?)
        .varint(14, spans.ints(column::DROPPED_LINKS_COUNT)?)
        .fixed32(16, spans.ints(column::FLAGS)?)
        .field(times_and_status))
}

/// The start of a `ResourceSpans` or a `ScopeSpans`, which are alike.
fn group(owner: &Message, schema_urls: &Texts, row: usize, room: &mut Room) -> Result<Vec<u8>, Fault> {
    let mut out = Vec::new();
    put(&mut out, 1, &owner.at(row, room)?);
    room.take(schema_urls.at(row).len())?;
    put(&mut out, 3, schema_urls.at(row));
    Ok(out)
}

type Field = Box<dyn Fn(usize, &mut Vec<u8>)>;

/// How each row of a table becomes a protobuf message.
struct Message {
    fields: Vec<Field>,
    ids: Vec<Option<u32>>,
    children: Children,
    /// The children's bytes that have room already. Rows that share an id need more.
    paid: std::cell::Cell<usize>,
}

impl Message {
    fn with(children: Children, table: Table<'_>) -> Result<Message, Fault> {
        let paid = children.values().map(Vec::len).sum::<usize>().into();
        Ok(Message { fields: Vec::new(), ids: table.ids(column::ID, |_| true)?, children, paid })
    }

    fn at(&self, row: usize, room: &mut Room) -> Result<Vec<u8>, Fault> {
        let children = self.ids[row].and_then(|id| self.children.get(&id)).map_or(&[][..], Vec::as_slice);
        let mut out = Vec::with_capacity(children.len() + 32);
        self.fields.iter().for_each(|field| field(row, &mut out));
        let paid = self.paid.get().min(children.len());
        self.paid.update(|all| all - paid);
        room.take(out.len() + children.len() - paid + 16)?;
        out.extend_from_slice(children);
        Ok(out)
    }

    fn field(mut self, write: impl Fn(usize, &mut Vec<u8>) + 'static) -> Message {
        self.fields.push(Box::new(write));
        self
    }

    fn text(self, tag: u32, column: Texts) -> Message {
        self.bytes_if(tag, column, |text| !text.is_empty())
    }

    /// An id of zeros stands for none.
    fn id(self, tag: u32, column: Texts) -> Message {
        self.bytes_if(tag, column, |id| id.iter().any(|byte| *byte != 0))
    }

    fn bytes_if(self, tag: u32, column: Texts, is_set: fn(&[u8]) -> bool) -> Message {
        self.field(move |row, out| {
            if is_set(column.at(row)) {
                put(out, tag, column.at(row));
            }
        })
    }

    fn varint(self, tag: u32, column: Ints) -> Message {
        self.number(column, move |number, out| encoding::int64::encode(tag, &number, out))
    }

    fn fixed32(self, tag: u32, column: Ints) -> Message {
        self.number(column, move |number, out| encoding::fixed32::encode(tag, &(number as u32), out))
    }

    fn fixed64(self, tag: u32, column: Ints) -> Message {
        self.number(column, move |number, out| encoding::sfixed64::encode(tag, &number, out))
    }

    fn number(self, column: Ints, write: impl Fn(i64, &mut Vec<u8>) + 'static) -> Message {
        self.field(move |row, out| match column.at(row) {
            0 => {}
            number => write(number, out),
        })
    }
}
