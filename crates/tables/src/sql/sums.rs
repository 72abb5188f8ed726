//! `sum`, `total` and `avg` that fail on text. SQLite's own count it as 0, or as the digits that it starts with.

use rusqlite::functions::{Aggregate, Context, FunctionFlags, WindowAggregate};
use rusqlite::types::{Value, ValueRef};
use rusqlite::{Connection, Error, Result};
use sitrep_model::format::clip;

/// How the error's message ends.
pub const NOT_A_NUMBER: &str = "which is text and no number";

#[derive(Clone, Copy)]
enum Function {
    Sum,
    Total,
    Avg,
}

#[derive(Default)]
struct Tally {
    count: i64,
    integers: i128,
    has_floats: bool,
    floats: f64,
    /// What rounding has taken from `floats`, by Neumaier's method.
    lost: f64,
}

impl Tally {
    /// Adds a value, or with a `sign` of -1 takes it out again.
    fn add(&mut self, value: ValueRef, sign: i8) -> Result<()> {
        match number_of(value)? {
            Value::Integer(integer) => self.integers += i128::from(integer) * i128::from(sign),
            Value::Real(float) => self.add_float(float * f64::from(sign)),
            _ => return Ok(()),
        }
        self.count += i64::from(sign);
        Ok(())
    }

    fn add_float(&mut self, float: f64) {
        let sum = self.floats + float;
        if self.floats.abs() >= float.abs() {
            self.lost += (self.floats - sum) + float;
        } else {
            self.lost += (float - sum) + self.floats;
        }
        self.floats = sum;
        self.has_floats = true;
    }

    fn as_float(&self) -> f64 {
        let lost = if self.lost.is_finite() {
            self.lost
        } else {
            0.0
        };
        self.integers as f64 + self.floats + lost
    }
}

/// Returns a number or null. Text that is all one number counts, as an attribute's value is always text.
fn number_of(value: ValueRef) -> Result<Value> {
    let text = match value {
        ValueRef::Null => return Ok(Value::Null),
        ValueRef::Integer(integer) => return Ok(Value::Integer(integer)),
        ValueRef::Real(float) => return Ok(Value::Real(float)),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => String::from_utf8_lossy(bytes),
    };
    match (text.trim().parse::<i64>(), text.trim().parse::<f64>()) {
        (Ok(integer), _) => Ok(Value::Integer(integer)),
        (_, Ok(float)) if float.is_finite() => Ok(Value::Real(float)),
        _ => {
            let message = format!("Cannot add up {:?}, {NOT_A_NUMBER}", clip(&text, 40));
            Err(Error::UserFunctionError(message.into()))
        }
    }
}

impl Function {
    fn result(self, tally: Option<&Tally>) -> Result<Value> {
        let tally = tally.filter(|tally| tally.count > 0);
        Ok(match (self, tally) {
            (Function::Total, _) => Value::Real(tally.map_or(0.0, Tally::as_float)),
            (_, None) => Value::Null,
            (Function::Avg, Some(tally)) => Value::Real(tally.as_float() / tally.count as f64),
            (Function::Sum, Some(tally)) if tally.has_floats => Value::Real(tally.as_float()),
            (Function::Sum, Some(tally)) => {
                let sum = i64::try_from(tally.integers);
                Value::Integer(
                    sum.map_err(|_| Error::UserFunctionError("integer overflow".into()))?,
                )
            }
        })
    }
}

impl Aggregate<Tally, Value> for Function {
    fn init(&self, _: &mut Context) -> Result<Tally> {
        Ok(Tally::default())
    }

    fn step(&self, context: &mut Context, tally: &mut Tally) -> Result<()> {
        tally.add(context.get_raw(0), 1)
    }

    fn finalize(&self, _: &mut Context, tally: Option<Tally>) -> Result<Value> {
        self.result(tally.as_ref())
    }
}

impl WindowAggregate<Tally, Value> for Function {
    fn value(&self, tally: Option<&mut Tally>) -> Result<Value> {
        self.result(tally.as_deref())
    }

    fn inverse(&self, context: &mut Context, tally: &mut Tally) -> Result<()> {
        tally.add(context.get_raw(0), -1)
    }
}

pub fn register(db: &Connection) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    db.create_window_function("sum", 1, flags, Function::Sum)?;
    db.create_window_function("total", 1, flags, Function::Total)?;
    db.create_window_function("avg", 1, flags, Function::Avg)
}
