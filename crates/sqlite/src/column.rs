//! The model's types as SQLite columns. The model knows nothing of SQL, so they are bound through [`Sql`] and read
//! through [`RowExt`].

use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer};
use sitrep_model::alerting::RuleStatus;
use sitrep_model::{
    AlertSource, ApprovalId, ApprovalStatus, AuthMethod, ChangeKind, ChangeSetId, DeploymentId,
    EvidenceId, IncidentId, IncidentStatus, NoteId, Origin, PersonId, ReviewStatus, Role, RuleId,
    Severity, SloId, StreamKind, Time, TimeDelta,
};
use sqlx::encode::IsNull;
use sqlx::error::BoxDynError;
use sqlx::sqlite::{SqliteArgumentsBuffer, SqliteRow, SqliteTypeInfo, SqliteValueRef};
use sqlx::types::Json;
use sqlx::{Decode, Encode, Row, Sqlite, Type};

/// A value that can be bound to a statement: a [`Column`], a reference to one, or an option of either.
pub trait ToColumn {
    type Stored: Type<Sqlite> + for<'q> Encode<'q, Sqlite>;

    /// Returns `None` for NULL.
    fn to_stored(&self) -> Option<Self::Stored>;
}

/// A type that is stored in one column.
pub trait Column: ToColumn<Stored: for<'r> Decode<'r, Sqlite>> + Sized {
    fn from_stored(stored: Self::Stored) -> Result<Self, BoxDynError>;
}

impl<T: ToColumn> ToColumn for &T {
    type Stored = T::Stored;

    fn to_stored(&self) -> Option<T::Stored> {
        (*self).to_stored()
    }
}

impl<T: ToColumn> ToColumn for Option<T> {
    type Stored = T::Stored;

    fn to_stored(&self) -> Option<T::Stored> {
        self.as_ref()?.to_stored()
    }
}

/// Binds or decodes a [`Column`], as sqlx's `Json` does for JSON: `.bind(Sql(time))`, `.bind(Sql(&id))`.
#[derive(Clone, Copy, Debug)]
pub struct Sql<T>(pub T);

impl<T: ToColumn> Type<Sqlite> for Sql<T> {
    fn type_info() -> SqliteTypeInfo {
        T::Stored::type_info()
    }

    fn compatible(other: &SqliteTypeInfo) -> bool {
        T::Stored::compatible(other)
    }
}

impl<T: ToColumn> Encode<'_, Sqlite> for Sql<T> {
    fn encode_by_ref(&self, buffer: &mut SqliteArgumentsBuffer) -> Result<IsNull, BoxDynError> {
        self.0
            .to_stored()
            .map_or(Ok(IsNull::Yes), |stored| stored.encode(buffer))
    }
}

impl<T: Column> Decode<'_, Sqlite> for Sql<T> {
    fn decode(value: SqliteValueRef<'_>) -> Result<Self, BoxDynError> {
        T::from_stored(T::Stored::decode(value)?).map(Sql)
    }
}

/// Reads the model's types from a row, by column name.
pub trait RowExt {
    fn value<T: Column>(&self, name: &str) -> sqlx::Result<T>;

    fn optional<T: Column>(&self, name: &str) -> sqlx::Result<Option<T>>;

    fn json<T: DeserializeOwned>(&self, name: &str) -> sqlx::Result<T>;

    fn optional_json<T: DeserializeOwned>(&self, name: &str) -> sqlx::Result<Option<T>>;
}

impl RowExt for SqliteRow {
    fn value<T: Column>(&self, name: &str) -> sqlx::Result<T> {
        Ok(self.try_get::<Sql<T>, _>(name)?.0)
    }

    fn optional<T: Column>(&self, name: &str) -> sqlx::Result<Option<T>> {
        Ok(self
            .try_get::<Option<Sql<T>>, _>(name)?
            .map(|value| value.0))
    }

    fn json<T: DeserializeOwned>(&self, name: &str) -> sqlx::Result<T> {
        Ok(self.try_get::<Json<T>, _>(name)?.0)
    }

    fn optional_json<T: DeserializeOwned>(&self, name: &str) -> sqlx::Result<Option<T>> {
        Ok(self
            .try_get::<Option<Json<T>>, _>(name)?
            .map(|value| value.0))
    }
}

macro_rules! columns {
    ($($name:ty),+ => $stored:ty, $to:expr, $from:expr) => {$(
        impl ToColumn for $name {
            type Stored = $stored;

            fn to_stored(&self) -> Option<$stored> {
                let to: fn(&$name) -> $stored = $to;
                Some(to(self))
            }
        }

        impl Column for $name {
            fn from_stored(stored: $stored) -> Result<$name, BoxDynError> {
                let from: fn($stored) -> Result<$name, BoxDynError> = $from;
                from(stored)
            }
        }
    )+};
}

columns!(Time => i64, |time| time.nanos(), |nanos| Ok(Time::from_nanos(nanos)));
columns!(TimeDelta => i64, |length| length.nanos(), |nanos| Ok(TimeDelta::from_nanos(nanos)));
columns!(PersonId => i64, |id| id.0, |id| Ok(PersonId(id)));
columns!(Severity => i64, |severity| *severity as i64, severity_from_number);
columns!(ApprovalId, ChangeSetId, DeploymentId, EvidenceId, IncidentId, NoteId, RuleId, SloId => String, ToString::to_string, |text| Ok(text.into()));
columns!(
    AlertSource, ApprovalStatus, AuthMethod, ChangeKind, IncidentStatus, Origin, ReviewStatus, Role, RuleStatus, StreamKind
    => String, variant_name, variant_from_name
);

fn severity_from_number(number: i64) -> Result<Severity, BoxDynError> {
    let severity = Severity::ALL
        .into_iter()
        .find(|severity| *severity as i64 == number);
    severity.ok_or_else(|| format!("{number} is not a severity").into())
}

/// Returns a variant's serde name, so that an enum is spelt the same in a column as in stored JSON.
fn variant_name<T: Serialize>(variant: &T) -> String {
    serde_json::json!(variant)
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

fn variant_from_name<T: DeserializeOwned>(name: String) -> Result<T, BoxDynError> {
    T::deserialize(name.into_deserializer()).map_err(|error: serde::de::value::Error| error.into())
}
