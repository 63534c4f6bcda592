//! The tables of history, whose rows each carry a checksum as their last column.

use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Result, Row, ToSql};

use super::corrupt;
use crate::text::sha256;

#[derive(PartialEq)]
pub(super) struct Table {
    pub name: &'static str,
    pub columns: usize,
    /// The columns that the checksum covers.
    covered: &'static [usize],
}

/// Its checksum is the chain's hash.
const AUDIT: Table = Table { name: "audit", columns: 3, covered: &[] };
pub(super) const REQUESTS: Table = Table { name: "requests", columns: 7, covered: &[1, 2, 3, 5] };
pub(super) const OUTPUTS: Table = Table { name: "outputs", columns: 5, covered: &[0, 1, 2, 3] };
pub(super) const KEYS: Table = Table { name: "idempotency", columns: 5, covered: &[0, 1, 2, 3] };
pub(super) const CONFIGS: Table = Table { name: "configs", columns: 8, covered: &[0, 1, 4, 5, 6] };
pub(super) const FACTS: Table = Table { name: "facts", columns: 3, covered: &[0, 1] };

pub(super) const TABLES: [Table; 6] = [AUDIT, REQUESTS, OUTPUTS, KEYS, CONFIGS, FACTS];

impl Table {
    /// The checksum of a row whose covered columns are `values`.
    pub fn sum(&self, values: &[&dyn ToSql]) -> Result<u32> {
        let values = values.iter().map(|value| value.to_sql()).collect::<Result<Vec<_>>>()?;
        Ok(self.crc(values.iter().map(|value| match value {
            ToSqlOutput::Borrowed(value) => *value,
            ToSqlOutput::Owned(value) => value.into(),
            _ => ValueRef::Null,
        })))
    }

    /// Whether `row` is an undamaged row of this table.
    pub fn owns(&self, row: &[ValueRef]) -> bool {
        match row {
            _ if row.len() != self.columns => false,
            [ValueRef::Integer(seq), ValueRef::Text(entry), ValueRef::Text(hash)] if *self == AUDIT => {
                entry.starts_with(format!("{{\"seq\":{seq},").as_bytes()) && sha256(entry).as_bytes() == *hash
            }
            [.., ValueRef::Integer(sum)] if *self != AUDIT => {
                i64::from(self.crc(self.covered.iter().map(|column| row[*column]))) == *sum
            }
            _ => false,
        }
    }

    /// Passes on a row from `SELECT *`, if it is undamaged.
    pub fn check<'a, 'b>(&self, row: &'a Row<'b>) -> Result<&'a Row<'b>> {
        let values = (0..self.columns).map(|column| row.get_ref(column)).collect::<Result<Vec<_>>>()?;
        if self.owns(&values) {
            return Ok(row);
        }
        Err(corrupt(&format!("a row of its table `{}` fails its checksum", self.name)))
    }

    fn crc<'a>(&self, values: impl Iterator<Item = ValueRef<'a>>) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        crc.update(self.name.as_bytes());
        for value in values {
            match value {
                ValueRef::Integer(number) => crc.update(&number.to_le_bytes()),
                ValueRef::Text(text) => crc.update(text),
                _ => crc.update(b"?"),
            }
            crc.update(b"\0");
        }
        crc.finalize()
    }
}
