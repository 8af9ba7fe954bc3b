//! Reading a table's columns. As in Go, a null or a missing column is zero or empty.

use otel_arrow_dfe_pdata::{
    arrow::{
        array::{Array, ArrayRef, AsArray, BinaryArray, PrimitiveArray, RecordBatch},
        compute::cast,
        datatypes::{ArrowPrimitiveType, DataType, Fields, Int64Type},
    },
    schema::consts::metadata::{COLUMN_ENCODING, encodings},
};

use super::Fault;

/// A table, or a column that is a struct. The default has no rows.
#[derive(Clone, Copy, Default)]
pub(super) struct Table<'a> {
    pub(super) rows: usize,
    columns: Option<(&'a Fields, &'a [ArrayRef])>,
}

impl<'a> Table<'a> {
    pub(super) fn of(table: &'a RecordBatch) -> Table<'a> {
        Table { rows: table.num_rows(), columns: Some((table.schema_ref().fields(), table.columns())) }
    }

    fn column(&self, name: &str) -> Option<&'a ArrayRef> {
        let (fields, columns) = self.columns?;
        columns.get(fields.find(name)?.0)
    }

    /// How a column of ids says that it is encoded. Go does not always say.
    pub(super) fn encoding(&self, name: &str) -> &'a str {
        let named = self.columns.and_then(|(fields, _)| fields.find(name)?.1.metadata().get(COLUMN_ENCODING));
        named.map_or("", String::as_str)
    }

    pub(super) fn nested(&self, name: &str) -> Result<Table<'a>, Fault> {
        let as_struct =
            |column: &'a ArrayRef| column.as_struct_opt().ok_or(Fault::Malformed("a column is not a struct"));
        let found = self.column(name).map(as_struct).transpose()?;
        Ok(Table { rows: self.rows, columns: found.map(|it| (it.fields(), it.columns())) })
    }

    pub(super) fn numbers<T: ArrowPrimitiveType>(&self, name: &str) -> Result<Numbers<T>, Fault> {
        Numbers::of(self.column(name).map(|column| &**column))
    }

    /// Integers of any width, times, durations or booleans.
    pub(super) fn ints(&self, name: &str) -> Result<Ints, Fault> {
        self.numbers(name)
    }

    /// Text or bytes. A dictionary is not expanded, since that could take any amount of memory.
    pub(super) fn texts(&self, name: &str) -> Result<Texts, Fault> {
        let Some(column) = self.column(name) else { return Ok(Texts { keys: None, values: None }) };
        let dictionary = column.as_any_dictionary_opt();
        let keys = dictionary.map(|it| Numbers::of(Some(it.keys()))).transpose()?;
        let values = cast(dictionary.map_or(column, |it| it.values()), &DataType::Binary)?;
        Ok(Texts { keys, values: Some(values.as_binary().clone()) })
    }

    /// A column of ids, each of which is added to the one before where `continues` holds for its row.
    pub(super) fn ids(
        &self,
        name: &str,
        continues: impl Fn(usize) -> bool,
    ) -> Result<Vec<Option<u32>>, Fault> {
        let (column, is_plain, mut last) = (self.ints(name)?, self.encoding(name) == encodings::PLAIN, 0u32);
        // Go's differences wrap around at the width of the column.
        let is_narrow = self.column(name).is_some_and(|it| *it.data_type() == DataType::UInt16);
        let mask = if is_narrow { u16::MAX.into() } else { u32::MAX };
        let id = |row| {
            let base = if !is_plain && row > 0 && continues(row) { last } else { 0 };
            last = base.wrapping_add(column.get(row)? as u32) & mask;
            Some(last)
        };
        Ok((0..self.rows).map(id).collect())
    }
}

pub(super) struct Numbers<T: ArrowPrimitiveType>(Option<PrimitiveArray<T>>);

pub(super) type Ints = Numbers<Int64Type>;

impl<T: ArrowPrimitiveType> Numbers<T> {
    fn of(column: Option<&dyn Array>) -> Result<Numbers<T>, Fault> {
        let column = column.map(|column| cast(column, &T::DATA_TYPE)).transpose()?;
        Ok(Numbers(column.map(|column| column.as_primitive().clone())))
    }

    pub(super) fn get(&self, row: usize) -> Option<T::Native> {
        self.0.as_ref().filter(|column| column.is_valid(row)).map(|column| column.value(row))
    }

    pub(super) fn at(&self, row: usize) -> T::Native {
        self.get(row).unwrap_or_default()
    }
}

pub(super) struct Texts {
    keys: Option<Ints>,
    values: Option<BinaryArray>,
}

impl Texts {
    pub(super) fn get(&self, row: usize) -> Option<&[u8]> {
        let index = self.keys.as_ref().map_or(Some(row), |keys| Some(keys.get(row)? as usize))?;
        self.values.as_ref().filter(|values| values.is_valid(index)).map(|values| values.value(index))
    }

    pub(super) fn at(&self, row: usize) -> &[u8] {
        self.get(row).unwrap_or_default()
    }
}
